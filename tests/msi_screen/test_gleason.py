import pytest
from hypothesis import given
from hypothesis import strategies as st

from msi_screen.gleason import gleason_score, grade_group, least_score_of_grade_group


@pytest.mark.parametrize(
    "text",
    [
        *("7", "7.0", "7b", "3+4", "4 + 3", "3+4=7", "7 (4+3)", "7=3+4", "Gleason score: 7"),
        *("3+3; 4+3", "3+3, 3+4", "3+4=7/10", "3+4=7 (grade group 2)", "4+3 with tertiary 5"),
    ],
)
def test_spellings_of_gleason_7(text):
    assert gleason_score(text) == 7


@pytest.mark.parametrize("text", ["", "benign", "34", "4", "7-8", "3+", "GG2", "3+3=7", "9 (3+4)"])
def test_what_is_not_a_gleason_score(text):
    assert gleason_score(text) is None


def test_grade_groups():
    written = {"1": 6, "GG2": 7, "3.0": 7, "ISUP 4": 8, "1; 5": 9, "Grade group 1 (3+3)": 6}
    written |= {"3+3": None, "7": None, "high": None}
    assert {text: least_score_of_grade_group(text) for text in written} == written


@given(st.text("0134567+=(); /.gs٣²\n"))
def test_any_text_gives_a_grade_or_none(text):
    assert gleason_score(text) in (None, *range(2, 11))
    assert grade_group(text) in (None, *range(1, 6))
