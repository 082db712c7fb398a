import pytest
from hypothesis import given
from hypothesis import strategies as st

from msi_screen.gleason import gleason_score, grade_group, grade_outside, least_score_of_grade_group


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


@pytest.mark.parametrize(
    ("gleason", "group", "outside"),
    [
        *[("3+3", "", True), ("GG1", "", True), ("", "1", True), ("Unknown", "GG1", True)],
        *[("3", "", True), ("grade 3", "", True), ("6 or less", "", True), ("", "low", True)],
        *[("3+4", "", False), ("ISUP 2", "", False), ("3+3; GG3", "", False), ("", "2", False)],
        *[("4", "4", False), ("", "", False), ("Unknown", "NA", False)],
    ],
)
def test_who_is_outside_a_model_for_gleason_7_and_up(gleason, group, outside):
    carried = {"gleason": gleason, "grade_group": group}
    assert bool(grade_outside(carried, 7)) is outside
    assert grade_outside(carried, None) is None


@given(st.text("0134567+=(); /.gs٣²\n"))
def test_any_text_gives_a_grade_or_none(text):
    assert gleason_score(text) in (None, *range(2, 11))
    assert grade_group(text) in (None, *range(1, 6))
