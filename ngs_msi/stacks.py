"""One sample's reads at one locus, reduced to what the network and the length test need."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pysam
from numpy.typing import NDArray

from ngs_msi.alignments import LocusReads
from ngs_msi.cigar import SKIP, read_window
from ngs_msi.copies import unmarked_duplicates
from ngs_msi.loci import Locus

_PAIRED, _REVERSE = 0x1, 0x10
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
    """Reads that have no row, because they are clipped inside the repeat."""
    clips_nearby: int = 0
    """Clips of the spanning reads, within `NEARBY_BP` of either anchor."""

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

    Reads that give the network no row are counted in `dropped`. MiMSI's encoding drops none,
    but the length test never counts them.
    """
    start, locus_bp = locus.start, locus.length
    rows: list[tuple[bytes, int, int]] = []
    gains: list[int] = []
    measured = []
    pairs_seen = set()
    clips_nearby = 0
    for read in reads.spanning:
        flag = read.flag
        is_left_out = flag & _LEFT_OUT_FLAGS
        if is_left_out and not like_mimsi:
            dropped[next(cause for bit, cause in _LEFT_OUT.items() if flag & bit)] += 1
            continue
        operations, gained_bp, clips = read_window(
            read.cigarstring, start - read.reference_start, locus_bp, like_mimsi
        )
        if gained_bp is None and not like_mimsi and SKIP in operations:
            dropped["spliced"] += 1
            continue
        rows.append((operations, read.mapping_quality, flag & _REVERSE))
        clips_nearby += clips
        if gained_bp is None or is_left_out:
            continue
        if flag & _PAIRED:  # overlapping mates are one molecule, with one PCR history
            name = read.query_name
            if name in pairs_seen:
                continue
            pairs_seen.add(name)
        gains.append(gained_bp)
        measured.append(read)

    distinct = sorted(Counter(rows).items())
    cells = b"".join(ops + bytes([mapq, bool(reverse)]) for (ops, mapq, reverse), _ in distinct)
    stack = Stack(
        rows=np.frombuffer(cells, np.uint8).reshape(len(distinct), locus_bp + 2),
        counts=np.array([count for _, count in distinct], dtype=np.int64),
        lengths=dict(sorted(Counter(gains).items())),
        duplicates=unmarked_duplicates(measured, gains) if is_tumor else {},
        clips_inside=sum(like_mimsi or not read.flag & _LEFT_OUT_FLAGS for read in reads.clipped),
        clips_nearby=clips_nearby,
    )
    return stack, measured
