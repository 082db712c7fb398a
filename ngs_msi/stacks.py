"""One sample's reads at one locus, reduced to what the network and the length test need."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pysam
from numpy.typing import NDArray

from ngs_msi.alignments import LocusReads
from ngs_msi.cigar import SKIP, read_window
from ngs_msi.copies import unmarked_duplicates
from ngs_msi.fragments import (
    BOTH_STRANDS,
    FORWARD,
    REVERSE,
    Sighting,
    count_other_fragments,
    one_per_fragment,
)
from ngs_msi.loci import Locus

_REVERSE_FLAG = 0x10
_LEFT_OUT = {0x400: "duplicate", 0x100: "secondary", 0x800: "supplementary", 0x200: "failed QC"}
_LEFT_OUT_FLAGS = sum(_LEFT_OUT)


@dataclass(frozen=True, slots=True)
class Stack:
    """Distinct rows with their counts, sorted, so neither depth nor file order shapes it."""

    rows: NDArray[np.uint8]
    """(row, column): a BAM operation for each base of the locus, then MAPQ, then strand."""
    counts: NDArray[np.int64]
    lengths: dict[int, int]
    """Molecules by the bases that their repeat has gained (or, if negative, lost)."""
    duplicates: dict[int, int] = field(default_factory=dict)
    """How many of each of those `lengths` look like unmarked duplicates. Only for a tumour."""
    clips_inside: int = 0
    """Fragments of unknown length that are clipped inside the repeat. MiMSI's encoding: reads."""
    clips_nearby: int = 0
    """Clips of the reads behind the rows, within `NEARBY_BP` of either anchor."""

    @property
    def depth(self) -> int:
        return int(self.counts.sum())

    @property
    def operations(self) -> NDArray[np.uint8]:
        return self.rows[:, :-2]

    @property
    def mapq(self) -> NDArray[np.uint8]:
        return self.rows[:, -2]

    @property
    def reverse(self) -> NDArray[np.uint8]:
        return self.rows[:, -1]


def stack_reads(
    reads: LocusReads,
    locus: Locus,
    dropped: Counter[str],
    *,
    like_mimsi: bool,
    is_tumor: bool = False,
) -> tuple[Stack, list[pysam.AlignedSegment]]:
    """The stack of the spanning `reads`, and the reads whose repeat length it counts.

    Each sound fragment gives the network a row, and the other reads are counted in `dropped`.
    MiMSI's encoding gives every read a row, but the length test counts only those fragments.
    """
    sound, flagged = _sight(reads.spanning, locus, dropped, like_mimsi=like_mimsi)
    fragments = one_per_fragment(sound)
    measured = [read for read, window, _ in fragments if window.gained_bp is not None]
    gains = [window.gained_bp for _, window, _ in fragments if window.gained_bp is not None]
    if like_mimsi:
        shown, clips_inside = sound + flagged, len(reads.clipped)
    else:
        clipped = [read for read in reads.clipped if not read.flag & _LEFT_OUT_FLAGS]
        shown, clips_inside = fragments, count_other_fragments(clipped, measured)
        if mates := len(sound) - len(fragments):
            dropped["overlapping mate"] += mates

    distinct = sorted(_count_rows(shown).items())
    cells = b"".join(ops + bytes([mapq, strand]) for (ops, mapq, strand), _ in distinct)
    stack = Stack(
        rows=np.frombuffer(cells, np.uint8).reshape(len(distinct), locus.length + 2),
        counts=np.array([count for _, count in distinct], dtype=np.int64),
        lengths=dict(sorted(Counter(gains).items())),
        duplicates=unmarked_duplicates(measured, gains) if is_tumor else {},
        clips_inside=clips_inside,
        clips_nearby=sum([window.clips_nearby for _, window, _ in shown]),
    )
    return stack, measured


def _sight(
    reads: list[pysam.AlignedSegment], locus: Locus, dropped: Counter[str], *, like_mimsi: bool
) -> tuple[list[Sighting], list[Sighting]]:
    """What the sound reads show, and the flagged ones that only MiMSI's encoding keeps."""
    start, locus_bp = locus.start, locus.length
    sound: list[Sighting] = []
    flagged: list[Sighting] = []
    for read in reads:
        flag = read.flag
        is_flagged = flag & _LEFT_OUT_FLAGS
        if is_flagged and not like_mimsi:
            dropped[next(cause for bit, cause in _LEFT_OUT.items() if flag & bit)] += 1
            continue
        window = read_window(read.cigarstring, start - read.reference_start, locus_bp, like_mimsi)
        if window.gained_bp is None and not like_mimsi and SKIP in window.operations:
            dropped["spliced"] += 1
            continue
        strand = REVERSE if flag & _REVERSE_FLAG else FORWARD
        (flagged if is_flagged else sound).append((read, window, strand))
    return sound, flagged


def _count_rows(sightings: list[Sighting]) -> Counter[tuple[bytes, int, int]]:
    """By operations, MAPQ and strand. Fragments that were read on both take the two in turn."""
    rows = Counter(
        [(window.operations, read.mapping_quality, strand) for read, window, strand in sightings]
    )
    turn = 0
    for operations, mapq, both in sorted(row for row in rows if row[2] == BOTH_STRANDS):
        count = rows.pop((operations, mapq, both))
        reverse = (turn + count) // 2 - turn // 2
        rows[operations, mapq, FORWARD] += count - reverse
        rows[operations, mapq, REVERSE] += reverse
        turn += count
    return +rows
