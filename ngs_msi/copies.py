"""Tells copied reads from independent ones by their content, whatever their names and flags."""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence
from operator import attrgetter

import pysam

_COMPARED_READS = 24  # of the deeper sample at each locus, when looking for reads in both
_CONTROL_READS = 48  # of the commonest length, to learn how often two molecules start alike
_MIN_READS = 4  # of one length; fewer can hide no pile of copies
_MAX_CHANCE = 0.05  # that two molecules start alike; amplicons are far above it
_MAX_SATURATION = 0.5  # the share of start positions taken, past which counting them says little

Reads = Sequence[pysam.AlignedSegment]


def match_rare_reads(*samples: Reads) -> Counter[bool]:
    """Count the shallower sample's rare reads by whether the deeper sample has them too.

    Any two amplicon libraries share their common reads, and deep ones share most sequencing
    errors. So a read is rare if the deeper sample has it once at most: chance gives none about
    as often as one, where a copy, or a part of one, always gives one.
    """
    last = min(reads[:_COMPARED_READS][-1].reference_start for reads in samples if reads)
    leftmost = [
        reads[: bisect_right(reads, last, key=attrgetter("reference_start"))] for reads in samples
    ]
    fewer, more = (
        Counter((read.reference_start, read.query_sequence) for read in reads)
        for reads in sorted(leftmost, key=len)
    )
    return Counter(more[read] == 1 for read in fewer if more[read] <= 1)


def unmarked_duplicates(reads: Reads, gains: Sequence[int]) -> dict[int, int]:
    """For each repeat length but the commonest, the reads that only repeat another's molecule.

    Those share their start and strand more often than reads of different lengths do, which
    cannot be copies. Where most reads start alike, as in amplicons, none can be found.
    """
    lengths = Counter(gains)
    ranked = sorted(lengths, key=lambda gained_bp: (-lengths[gained_bp], gained_bp))
    if len(ranked) < 2 or lengths[ranked[1]] < _MIN_READS:
        return {}
    commonest = ranked[0]
    others = defaultdict(list)
    for at in [at for at, gained_bp in enumerate(gains) if gained_bp != commonest]:
        others[gains[at]].append(reads[at])
    sample = range(0, len(reads), -(-lengths[commonest] // _CONTROL_READS))
    control = _starts([reads[at] for at in sample if gains[at] == commonest])
    copies = {
        gained_bp: _surplus_reads(_starts(group), control)
        for gained_bp, group in others.items()
        if len(group) >= _MIN_READS
    }
    return {gained_bp: count for gained_bp, count in sorted(copies.items()) if count}


def _starts(reads: Reads) -> Counter[int]:
    """Reads by where sequencing began, which is negative on the reverse strand."""
    return Counter(
        [-(read.reference_end or 0) if read.is_reverse else read.reference_start for read in reads]
    )


def _surplus_reads(starts: Counter[int], control: Counter[int]) -> int:
    """The reads beyond the number of molecules that would take up so many starts."""
    reads = starts.total()
    matches = sum(starts[start] * control[start] for start in starts.keys() & control.keys())
    chance = (matches + 1) / (reads * control.total() + 1)
    saturation = len(starts) * chance
    if chance > _MAX_CHANCE or saturation > _MAX_SATURATION:
        return 0
    molecules = math.log1p(-saturation) / math.log1p(-chance)
    return max(0, reads - round(molecules))
