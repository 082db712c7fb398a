"""What one alignment says about one locus, from its CIGAR alone."""

import re
from functools import lru_cache
from typing import NamedTuple

MATCH, INSERTION, DELETION, SKIP, SOFT_CLIP, HARD_CLIP, PADDING, EQUAL, DIFFERENT = range(9)
ANCHOR_BP = 5  # aligned bases beyond each end of a repeat before its length is believed
_GAP_SLACK_BP = 2  # aligners place a repeat's gap up to this far outside the listed bounds

_LETTERS = "MIDNSHP=X"
_OPERATION = re.compile(r"(\d+)([MIDNSHP=X])")
_MATCHES = (MATCH, EQUAL, DIFFERENT)


class Window(NamedTuple):
    """One read at one locus."""

    operations: bytes  # the network's first channel: a BAM operation number for each column
    gained_bp: int | None  # repeat length less the reference's; None if a flank is too short


@lru_cache(maxsize=1 << 16)
def read_window(cigar: str, lead_bp: int, locus_bp: int, like_mimsi: bool) -> Window:
    """The window of a spanning read whose alignment begins `lead_bp` ahead of the locus."""
    operations = _parse(cigar)
    columns = _sliding_columns if like_mimsi else _anchored_columns
    return Window(columns(operations, lead_bp, locus_bp), _gained_bp(operations, lead_bp, locus_bp))


@lru_cache(maxsize=1 << 14)
def aligned_blocks(cigar: str) -> tuple[tuple[int, int, int], ...]:
    """Reference offset, read offset and length of each stretch of aligned bases."""
    blocks = []
    reference = query = 0
    for operation, length in _parse(cigar):
        if operation in _MATCHES:
            blocks.append((reference, query, length))
        if operation in (*_MATCHES, DELETION, SKIP):
            reference += length
        if operation in (*_MATCHES, INSERTION, SOFT_CLIP):
            query += length
    return tuple(blocks)


def _parse(cigar: str) -> list[tuple[int, int]]:
    return [(_LETTERS.index(letter), int(length)) for length, letter in _OPERATION.findall(cigar)]


def _sliding_columns(operations: list[tuple[int, int]], lead_bp: int, locus_bp: int) -> bytes:
    """MiMSI's window. Clips and insertions ahead of the locus push it off the repeat."""
    columns = b""
    for operation, length in operations:
        skipped = min(length, lead_bp)
        lead_bp -= skipped
        columns += bytes([operation]) * min(length - skipped, locus_bp - len(columns))
    return columns


def _anchored_columns(operations: list[tuple[int, int]], lead_bp: int, locus_bp: int) -> bytes:
    """MiMSI's window as it would be without anything ahead of the locus to push it."""
    kept = []
    reference = 0
    for operation, length in operations:
        if operation in (*_MATCHES, DELETION, SKIP):
            kept.append((MATCH if operation in _MATCHES else operation, length))
            reference += length
        elif operation == INSERTION and reference >= lead_bp:
            kept.append((operation, length))
    return _sliding_columns(kept, lead_bp, locus_bp)


def _gained_bp(operations: list[tuple[int, int]], lead_bp: int, locus_bp: int) -> int | None:
    first, last = lead_bp - _GAP_SLACK_BP, lead_bp + locus_bp + _GAP_SLACK_BP
    gained = reference = 0
    for operation, length in operations:
        if operation == INSERTION and first <= reference <= last:
            gained += length
        elif operation in (DELETION, SKIP) and reference < last and reference + length > first:
            if operation == SKIP:
                return None
            gained -= length
        if operation in (*_MATCHES, DELETION, SKIP):
            reference += length
    is_anchored = lead_bp >= ANCHOR_BP and reference >= lead_bp + locus_bp + ANCHOR_BP
    return gained if is_anchored else None
