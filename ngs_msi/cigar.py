"""What one alignment says about one locus, from its CIGAR alone."""

import re
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

MATCH, INSERTION, DELETION, SKIP, SOFT_CLIP, HARD_CLIP, PADDING, EQUAL, DIFFERENT = range(9)
ANCHOR_BP = 5  # aligned bases beyond each end of a repeat before its length is believed
NEARBY_BP = 20  # beyond each anchor, where clips show how often a library has them anyway
_GAP_SLACK_BP = 2  # aligners place a repeat's gap up to this far outside the listed bounds

_LETTERS = "MIDNSHP=X"
_OPERATION = re.compile(r"(\d+)([MIDNSHP=X])")
_MATCHES = (MATCH, EQUAL, DIFFERENT)
_CLIPS = (SOFT_CLIP, HARD_CLIP)


class Window(NamedTuple):
    """One read at one locus."""

    operations: bytes  # the network's first channel: a BAM operation number for each column
    gained_bp: int | None  # repeat length less the reference's; None if a flank is too short
    clips_nearby: int


@lru_cache(maxsize=1 << 16)
def read_window(cigar: str, lead_bp: int, locus_bp: int, like_mimsi: bool) -> Window:
    """The window of a spanning read whose alignment begins `lead_bp` ahead of the locus."""
    operations = _parse(cigar)
    gained_bp, aligned_bp = _gaps_in_repeat(operations, lead_bp, locus_bp)
    flanks_bp = lead_bp, aligned_bp - lead_bp - locus_bp
    clips_nearby = sum(
        is_clipped and ANCHOR_BP <= flank_bp < ANCHOR_BP + NEARBY_BP
        for is_clipped, flank_bp in zip(clipped_ends(cigar), flanks_bp, strict=True)
    )
    if like_mimsi:
        columns = _sliding_columns(operations, lead_bp, locus_bp)
    else:
        columns = _left_aligned_columns(gained_bp, locus_bp)
    return Window(columns, gained_bp if min(flanks_bp) >= ANCHOR_BP else None, clips_nearby)


@lru_cache(maxsize=1 << 14)
def clipped_ends(cigar: str) -> tuple[bool, bool]:
    """Whether the left and the right end have a clip, soft or hard, that could hold an anchor."""
    operations = _parse(cigar)
    left, right = (
        sum(length for operation, length in takewhile(lambda pair: pair[0] in _CLIPS, inwards))
        for inwards in (operations, operations[::-1])
    )
    return left >= ANCHOR_BP, right >= ANCHOR_BP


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


def _left_aligned_columns(gained_bp: int | None, locus_bp: int) -> bytes:
    """One gap at the repeat's start, where BWA puts it and the network has learnt to expect it.

    Anywhere else in a repeat it would spell the same bases, so its place is the aligner's whim.
    """
    if gained_bp is None:
        return bytes([SKIP]) * locus_bp
    gap = bytes([INSERTION if gained_bp > 0 else DELETION]) * min(abs(gained_bp), locus_bp)
    return gap.ljust(locus_bp, bytes([MATCH]))


def _gaps_in_repeat(
    operations: list[tuple[int, int]], lead_bp: int, locus_bp: int
) -> tuple[int | None, int]:
    """The bases that the repeat gains (None if it is spliced), and the reference bases aligned."""
    first, last = lead_bp - _GAP_SLACK_BP, lead_bp + locus_bp + _GAP_SLACK_BP
    gained = reference = 0
    is_spliced = False
    for operation, length in operations:
        if operation == INSERTION and first <= reference <= last:
            gained += length
        elif operation in (DELETION, SKIP) and reference < last and reference + length > first:
            is_spliced |= operation == SKIP
            gained -= length
        if operation in (*_MATCHES, DELETION, SKIP):
            reference += length
    return None if is_spliced else gained, reference
