"""Tells a tumour's new repeat lengths from those that its library could have made."""

import math
from collections import Counter
from collections.abc import Sequence

from ngs_msi.pairing import PairedLocus
from ngs_msi.stutter import germline_alleles

_PEAK_RATIO = 2  # over the dip, and over the normal's share at that length
_MIN_PEAK_Z = 2.5


def has_separate_peak(paired: PairedLocus) -> bool:
    """Whether a dip parts one of the tumour's lengths from the nearest inherited one.

    Stutter of any strength and shape slopes away from the allele, so this needs no estimate of it.
    """
    molecules = Counter(paired.tumor.lengths) - Counter(paired.tumor.duplicates)
    normal, unit_bp = paired.normal.lengths, paired.locus.unit_bp
    alleles = germline_alleles(normal, unit_bp)
    depth_ratio = molecules.total() / sum(normal.values())
    for length, peak in molecules.items():
        _, nearest = min((abs(length - allele), allele) for allele in alleles)
        step = unit_bp if length < nearest else -unit_bp
        dip = min((molecules[at] for at in range(length + step, nearest, step)), default=peak)
        floor = _PEAK_RATIO * max(dip, depth_ratio * normal.get(length, 0))
        if peak >= floor and peak - dip >= _MIN_PEAK_Z * math.sqrt(peak + dip):
            return True
    return False


def duplicate_share(loci: Sequence[PairedLocus]) -> float:
    """Of the tumour's reads off the inherited lengths, the share that are unmarked duplicates."""
    reads = duplicates = 0
    for paired in loci:
        alleles = germline_alleles(paired.normal.lengths, paired.locus.unit_bp)
        for length in paired.tumor.lengths.keys() - alleles:
            reads += paired.tumor.lengths[length]
            duplicates += paired.tumor.duplicates.get(length, 0)
    return duplicates / max(reads, 1)
