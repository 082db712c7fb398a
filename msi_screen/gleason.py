"""Reads a Gleason score or an ISUP grade group as pathologists write it."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from msi_core.tables import is_missing

_PATTERNS = re.compile(r"(?<!\d)([1-5]) ?\+ ?([1-5])(?!\d)")
_STATED_TOTAL = re.compile(r"(?<![\d/])([6-9]|10)(?= ?[(=])|(?<==) ?([6-9]|10)(?!\d)")
# A lone number up to 5 may be a grade group, so it is not taken for a score.
_TOTAL = re.compile(r"(?:gleason|gs)? ?(?:score)?:? ?([6-9]|10)(?:[.,]0+|[ab]|/10)?")
_GROUP = re.compile(r"(?:isup)? ?(?:grade|gg)? ?(?:group)?:? ?([1-5])(?:[.,]0+|/5)?(?: ?\(.*\))?")
_LEAST_SCORE_OF_GROUP = {1: 6, 2: 7, 3: 7, 4: 8, 5: 9}
_SAYS_GROUP = re.compile(r"isup|gg|group")


class Grade(NamedTuple):
    """A case's grade, and the cell that it is from."""

    column: str
    written: str
    score: int | None
    """The Gleason score, or the lowest of its grade group. None if it cannot be read."""


def case_grade(carried: Mapping[str, str]) -> Grade | None:
    """From `gleason` or, failing that, `grade_group`. None if the case has neither."""
    return _grade(carried.get("gleason", ""), carried.get("grade_group", ""))


def grade_outside(carried: Mapping[str, str], least: int | None) -> Grade | None:
    """The case's grade, if it puts the case outside a model for Gleason `least` and up.

    Training, calibration and triage share this rule. A grade that cannot be read may be a low
    one, so it is outside. A case with no grade is inside, as Hu et al. kept those.
    """
    grade = case_grade(carried)
    return grade if least and grade and (grade.score or 0) < least else None


def gleason_score(text: str) -> int | None:
    """The total of `7`, `3+4` or `3+4=7`; the highest of several. None if unclear."""
    scores: list[int] = []
    for part in _parts(text):
        if sums := {int(first) + int(second) for first, second in _PATTERNS.findall(part)}:
            if any(int(match[0]) not in sums for match in _STATED_TOTAL.finditer(part)):
                return None
            scores += sums
        elif total := _TOTAL.fullmatch(part):
            scores.append(int(total[1]))
    return max(scores, default=None)


def grade_group(text: str) -> int | None:
    """The group of `2`, `GG2` or `ISUP 2 (3+4)`; the highest of several. None if unclear."""
    groups = [int(match[1]) for match in map(_GROUP.fullmatch, _parts(text)) if match]
    return max(groups, default=None)


def least_score_of_grade_group(text: str) -> int | None:
    """The lowest Gleason score that the grade group in `text` can stand for."""
    return _LEAST_SCORE_OF_GROUP.get(grade_group(text) or 0)


@lru_cache(maxsize=1024)  # an archive has the same few spellings again and again
def _grade(gleason: str, group: str) -> Grade | None:
    # Under `gleason`, a bare 3 may be a pattern, so a group counts only if it says that it is one.
    named_groups = ";".join(filter(_SAYS_GROUP.search, _parts(gleason)))
    scores = gleason_score(gleason), least_score_of_grade_group(named_groups)
    grades = [
        Grade("gleason", gleason, max(filter(None, scores), default=None)),
        Grade("grade_group", group, least_score_of_grade_group(group)),
    ]
    given = [grade for grade in grades if not is_missing(grade.written)]
    readable = [grade for grade in given if grade.score]
    return next(iter(readable or given), None)


def _parts(text: str) -> list[str]:
    """A case's slides may each have a grade, and then semicolons part them."""
    return [" ".join(part.split()) for part in text.lower().split(";")]
