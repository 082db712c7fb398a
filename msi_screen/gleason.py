"""Reads a Gleason score as pathologists write it."""

import re

_PATTERNS = re.compile(r"(?<!\d)([1-5])\s*\+\s*([1-5])(?!\d)")
# A lone number up to 5 may be a grade group, so it is not taken for a score.
_TOTAL = re.compile(r"(?:gleason|gs|score|\s)*([6-9]|10)(?:[.,]0|[ab])?", re.IGNORECASE)


def gleason_score(text: str) -> int | None:
    """The total of `7`, `3+4` or `3+4=7`; the highest, if `;` parts several. None if unclear."""
    scores = []
    for part in text.split(";"):
        if patterns := _PATTERNS.search(part):
            scores.append(int(patterns[1]) + int(patterns[2]))
        elif total := _TOTAL.fullmatch(part.strip()):
            scores.append(int(total[1]))
    return max(scores, default=None)


def least_score_of_grade_group(text: str) -> int | None:
    """The lowest Gleason score that the highest ISUP grade group in `text` can stand for."""
    groups = re.findall(r"(?<![\d.,])[1-5](?!\d)", text)
    return {"1": 6, "2": 7, "3": 7, "4": 8, "5": 9}[max(groups)] if groups else None
