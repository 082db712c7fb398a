"""A test for instability that is too dilute to show at any one locus.

MSI takes several repeats at once from a large share of the loci. Stutter takes one at a time, so
its single slips predict how many longer ones it makes. This test adds up, over all loci, the
tumour's reads that are shorter than that. It can withhold MSS, but never calls MSI.
"""

import math
from collections.abc import Sequence

from ngs_msi.stutter import STUTTER_MARGIN, Comparison, Lengths, germline_alleles

CLONAL_SHARE = 0.12  # of the tumour's reads; one allele at a purity of about a quarter

_MIN_REPEATS_LOST = 2
_MAX_SLIPS = 4  # longer losses are single events, which more PCR does not compound
_MAX_LOCUS_Z = 2.0  # so that a stable tumour's few changed loci cannot add up to significance


def shortening_z(comparisons: Sequence[Comparison], stutter_ratio: float) -> float:
    """Stouffer's sum of the loci's z-scores. Stutter alone keeps it around or below zero."""
    scores = [_locus_z(*comparison, max(stutter_ratio, 1)) for comparison in comparisons]
    capped = [min(score, _MAX_LOCUS_Z) for score in scores if score is not None]
    return sum(capped) / math.sqrt(len(capped) or 1)


def _locus_z(tumor: Lengths, normal: Lengths, unit_bp: int, stutter_ratio: float) -> float | None:
    """Of both samples' short reads, has the tumour more than its due? None if it cannot tell."""
    allele, *others = germline_alleles(normal, unit_bp)
    if others or not tumor.get(allele):
        return None  # between two alleles, lost heterozygosity moves reads too
    surplus = variance = 0.0
    for length in sorted(tumor.keys() | normal.keys()):
        repeats_lost = (allele - length) // unit_bp
        if repeats_lost >= _MIN_REPEATS_LOST:
            allowance = STUTTER_MARGIN * stutter_ratio ** min(repeats_lost, _MAX_SLIPS)
            odds = allowance * tumor[allele] / normal[allele]
            due_share = odds / (1 + odds)
            reads = tumor.get(length, 0) + normal.get(length, 0)
            surplus += tumor.get(length, 0) - reads * due_share
            variance += reads * due_share * (1 - due_share)
    if not variance or surplus >= CLONAL_SHARE * sum(tumor.values()):
        return None  # a clonal change is not dilute, and the test of single loci counts it
    return surplus / math.sqrt(variance)
