"""Reads a Gleason score or an ISUP grade group as pathologists write it."""

import re

_PATTERNS = re.compile(r"(?<!\d)([1-5]) ?\+ ?([1-5])(?!\d)")
_STATED_TOTAL = re.compile(r"(?<![\d/])([6-9]|10)(?= ?[(=])|(?<==) ?([6-9]|10)(?!\d)")
# A lone number up to 5 may be a grade group, so it is not taken for a score.
_TOTAL = re.compile(r"(?:gleason|gs)? ?(?:score)?:? ?([6-9]|10)(?:[.,]0+|[ab]|/10)?")
_GROUP = re.compile(r"(?:isup)? ?(?:grade|gg)? ?(?:group)?:? ?([1-5])(?:[.,]0+|/5)?(?: ?\(.*\))?")
_LEAST_SCORE_OF_GROUP = {1: 6, 2: 7, 3: 7, 4: 8, 5: 9}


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


def _parts(text: str) -> list[str]:
    """A case's slides may each have a grade, and then semicolons part them."""
    return [" ".join(part.split()) for part in text.lower().split(";")]
