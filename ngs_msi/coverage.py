"""Which loci are deep enough for the network, and whether there are enough of them."""

from collections import Counter
from dataclasses import dataclass
from statistics import median

from msi_core.outcomes import NotAssessable
from ngs_msi.pairing import PairedLocus, PairReads


@dataclass(frozen=True)
class Coverage:
    """The loci with `reads` spanning reads in each sample, and the rest counted by cause."""

    reads: int
    loci: list[PairedLocus]
    lost: Counter[str]
    tumor_depth: float
    normal_depth: float


def measure_coverage(pair: PairReads, reads: int) -> Coverage:
    """Apply the depth filter. Depths are medians over the loci that have any read."""
    deep = []
    lost = pair.loci_lost.copy()
    for paired in pair.loci:
        tumor_is_thin, normal_is_thin = paired.tumor.depth < reads, paired.normal.depth < reads
        if tumor_is_thin and normal_is_thin:
            lost["too shallow in both"] += 1
        elif tumor_is_thin or normal_is_thin:
            lost[f"too shallow in the {'tumour' if tumor_is_thin else 'normal'}"] += 1
        else:
            deep.append(paired)
    tumor_depth = median([paired.tumor.depth for paired in pair.loci] or [0])
    normal_depth = median([paired.normal.depth for paired in pair.loci] or [0])
    return Coverage(reads, deep, +lost, tumor_depth, normal_depth)


def check_coverage(coverage: Coverage, min_loci: int) -> NotAssessable | None:
    """Say exactly what is lacking, if there are too few loci for a call."""
    usable, reads = len(coverage.loci), coverage.reads
    if usable >= min_loci:
        return None
    losses = ", ".join(f"{count} {cause}" for cause, count in sorted(coverage.lost.items()))
    is_shallow = min(coverage.tumor_depth, coverage.normal_depth) < reads
    return NotAssessable(
        "too_few_loci",
        f"Too few loci: a call needs {min_loci}, and {usable} of {usable + coverage.lost.total()} "
        f"are usable. The {2 * reads}X weights need {reads} spanning reads in each sample; the "
        f"median depth is {coverage.tumor_depth:.0f} in the tumour and "
        f"{coverage.normal_depth:.0f} in the normal. Loci lost: {losses or 'none'}. "
        f"{'Sequence deeper' if is_shallow else 'Use more loci'}, or test by MMR IHC.",
    )
