"""The one table of spellings for a case's MSI status."""

import functools
import re
from enum import StrEnum

from msi_core.numerals import parse_number
from msi_core.tables import Row, is_missing


class Label(StrEnum):
    """A known MSI status. Only the first two are trained on or evaluated."""

    MSI_H = "MSI-H"
    MSS = "MSS"
    EQUIVOCAL = "equivocal"


def is_definite(label: Label | None) -> bool:
    """Whether a case counts as labelled. An equivocal result cannot show a miss, so it does not."""
    return label in (Label.MSI_H, Label.MSS)


_SPELLINGS = {
    Label.MSI_H: "msih msi msihigh high unstable dmmr mmrd deficient",
    Label.MSS: "mss nonmsih nonmsi stable msistable pmmr mmrp proficient intact",
    Label.EQUIVOCAL: "msil msilow low equivocal indeterminate msiind inconclusive undetermined",
}
_YES_OR_NO = {
    Label.MSI_H: "positive pos true yes 1",
    Label.MSS: "negative neg false no 0 -1",
}


def read_label(row: Row, column: str = "label") -> Label | None:
    """A cell as a label, or None if it is missing. An unknown spelling is an error."""
    return _read(row, column, _SPELLINGS, _YES_OR_NO)


def read_test_result(row: Row, column: str) -> Label | None:
    """The same, less yes and no: a "negative" stain for a repair protein means MSI-high."""
    return _read(row, column, _SPELLINGS)


def _read(row: Row, column: str, *tables: dict[Label, str]) -> Label | None:
    text = row[column]
    if is_missing(text):
        return None
    word = _word(text)
    for table in tables:
        for label, words in table.items():
            if word in words.split():
                return label
    raise row.fault(
        column,
        "is not a known status; write MSI-H (or dMMR), MSS (or pMMR) or equivocal, "
        "or leave it blank",
    )


@functools.lru_cache(maxsize=256)  # an archive has the same few spellings again and again
def _word(text: str) -> str:
    # Separators go only between letters: "MSI-" and "-1" do not mean "MSI" and "1".
    word = re.sub(r"(?<=[a-z])[\s_\-\u2010-\u2015]+(?=[a-z])", "", text.lower())
    if (number := parse_number(word)) in (-1, 0, 1) and "%" not in word:
        return f"{number:z.0f}"
    return word
