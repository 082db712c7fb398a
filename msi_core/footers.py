"""Tells a table's rules, footers and totals from its data."""

import re
from collections.abc import Iterator, Sequence

from msi_core.numerals import parse_number

# Markdown's fence, and what databases and printouts put below the rows.
_FOOTER = re.compile(
    r"`{3,}|\(?[\d,]+ rows?( affected| selected| in set.*)?[.)]?|page \d+ of \d+", re.IGNORECASE
)
_SUMMARY = re.compile(
    r"\**(?:(?P<plain>(grand |sub-? ?)?totals?|mean|average|avg|median|count)"
    r"|(?P<sum>sum|summe)|sd|se|sem|std|st\.? ?dev|min|max|n)"
    r"( (cases|slides|patients|samples|rows|score))?\** ?([:(].*)?",
    re.IGNORECASE,
)
_AFTER_A_FIGURE = re.compile(r" ([a-z]{4,}|[(±].*)$")


def is_decoration(cells: list[str]) -> bool:
    """Whether a row is blank, a rule, or a footer that holds no data."""
    text = "".join(cells)
    return not text.strip("-=_:+| ") or bool(_FOOTER.fullmatch(text))


def totals(rows: Iterator[tuple[int, Sequence[str]]], last_line: int) -> Iterator[tuple[int, str]]:
    """The number and label of each row that sums up others.

    Each row comes as its filled cells, IDs first, so that one with a real ID is never a total.
    `Sum` and `SD` may be a name and initials: they count below another total, and `Sum` if last.
    """
    below_a_total = False
    for line, (label, *others) in rows:
        word = _SUMMARY.fullmatch(label)
        if not word or not all(map(_is_figure, others)):
            continue
        if word["plain"] or below_a_total or (word["sum"] and line == last_line):
            below_a_total = True
            yield line, label


def may_label_a_total(cell: str) -> bool:
    return bool(_SUMMARY.fullmatch(cell))


def _is_figure(cell: str) -> bool:
    """Such as `1 800`, `2 slides` or `0.5 (0.1)`, but not the file `2 a.svs`."""
    return parse_number(_AFTER_A_FIGURE.sub("", cell)) is not None
