"""Tells inherited repeat lengths from PCR stutter, and measures one sample's against another's."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

_SECOND_PEAK_SHARE = 0.2  # of the commonest length's reads, for a second allele
_NEIGHBOUR_SHARE = 0.45  # the same, where stutter could have put them there
_MIN_SLIPPED_READS = 100  # over all loci, before a ratio means anything
_OUTLIER_Z = 2.0
_MAX_RATIO_FROM_MSI = 1.3  # at the purity where single losses are most easily taken for stutter

Lengths = Mapping[int, int]  # molecules by bases gained
Comparison = tuple[Lengths, Lengths, int]  # a sample, its control, and the repeat's unit length
Counts = NDArray[np.float64]  # (locus, sample): the sample, then its control


@dataclass(frozen=True)
class Stutter:
    """Reads one repeat off the allele, at loci with one allele and no sign of instability."""

    percent: float | None = None
    control_percent: float | None = None
    ratio: float = 1.0
    """The sample's odds over its control's."""


def germline_alleles(lengths: Lengths, unit_bp: int) -> list[int]:
    """The one or two inherited lengths, shortest first."""
    first = max(lengths, key=lambda length: lengths[length])
    peaks = [
        length
        for length, count in lengths.items()
        if abs(length - first) not in (0, unit_bp)
        and count >= _SECOND_PEAK_SHARE * lengths[first]
        and count >= max(lengths.get(length - unit_bp, 0), lengths.get(length + unit_bp, 0))
    ]
    neighbours = [
        length
        for length in (first - unit_bp, first + unit_bp)
        if lengths.get(length, 0) >= _NEIGHBOUR_SHARE * lengths[first]
    ]
    second = max(peaks or neighbours, key=lambda length: lengths[length], default=first)
    return sorted({first, second})


def measure_stutter(comparisons: Sequence[Comparison]) -> Stutter:
    """Measure stutter so that instability does not pass for it.

    Stutter rises at every locus in proportion and instability at only some, so the ratio starts
    from the loci's lower quartile and pools those that agree with it. Stutter also adds
    repeats, which MSI seldom does, so a rise in losses alone is partly discounted.
    """
    cells = []
    for sample, control, unit_bp in comparisons:
        allele, *others = germline_alleles(control, unit_bp)
        if not others:
            around = (allele - unit_bp, allele, allele + unit_bp)
            cells.append([[counts.get(at, 0) for counts in (sample, control)] for at in around])
    lost, on, gained = np.array(cells, dtype=float).reshape(-1, 3, 2).transpose(1, 0, 2)
    off = lost + gained
    if off.sum() < _MIN_SLIPPED_READS:
        return Stutter()

    log_ratios = np.log((off + 0.5) / (on + 0.5)) @ [1, -1]
    errors = np.sqrt((1 / (off + 0.5) + 1 / (on + 0.5)).sum(axis=1))
    ratio = math.exp(np.quantile(log_ratios, 0.25, weights=errors**-2, method="inverted_cdf"))
    for _ in range(10):
        agree = np.abs(log_ratios - math.log(ratio)) <= _OUTLIER_Z * errors
        ratio = _pooled_ratio(off[agree], on[agree])
    error_in_gains = math.sqrt((1 / (gained[agree].sum(axis=0) + 0.5)).sum())
    by_gains = _pooled_ratio(gained[agree], on[agree]) * math.exp(error_in_gains)
    ratio = min(ratio, max(by_gains, ratio / _MAX_RATIO_FROM_MSI, 1))

    percent, control_percent = 100 * off[agree].sum(axis=0) / (off + on)[agree].sum(axis=0).clip(1)
    return Stutter(float(percent), float(control_percent), ratio)


def _pooled_ratio(off: Counts, on: Counts) -> float:
    """Mantel and Haenszel's odds ratio, kept finite."""
    more_in_sample, more_in_control = 1 + (off * on[:, ::-1]).T @ (1 / (off + on).sum(axis=1))
    return float(more_in_sample / more_in_control)
