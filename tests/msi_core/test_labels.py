from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from msi_core.errors import InputError
from msi_core.labels import Label, read_label, read_test_result
from msi_core.tables import Row


def read(text, reader=read_label):
    return reader(Row(9, {"label": text}), "label")


@pytest.mark.parametrize(
    ("spellings", "label"),
    [
        ("MSI-H|MSIH|msi|MSI High|MSI\u2011H|high|unstable|dMMR|MMRd|deficient", Label.MSI_H),
        ("MSS|nonMSIH|non-MSI|Stable|MSI-stable|pMMR|MMRp|proficient|intact", Label.MSS),
        ("MSI-L|MSI-low|low|Equivocal|indeterminate|MSI-Ind|inconclusive", Label.EQUIVOCAL),
        ("|NA|Unknown|[Not Available]", None),
    ],
)
def test_statuses(spellings, label):
    texts = spellings.split("|")
    assert {read(text) for text in texts} == {label}
    assert {read(text, read_test_result) for text in texts} == {label}


@pytest.mark.parametrize(
    ("spellings", "label"),
    [
        ("1 1.0 1,0 1E+00 +1 positive pos yes TRUE", Label.MSI_H),
        ("0 0.0 -0 -1 negative neg no FALSE", Label.MSS),
    ],
)
def test_yes_and_no_are_labels_but_not_test_results(spellings, label):
    for text in spellings.split():
        assert read(text) is label
        with pytest.raises(InputError):
            read(text, read_test_result)


@pytest.mark.parametrize("text", ["MSI-", "2", "0.5", "100%", "not MSI-H", "MSI?"])
def test_an_unknown_label_names_its_row(text):
    with pytest.raises(InputError, match="row 9"):
        read(text)


@given(st.text("MSIHLnoe01-+.,% _İ٣²\0\n"))
def test_any_text_is_a_label_or_is_refused(text):
    with suppress(InputError):
        assert read(text) in (*Label, None)
