"""Tells inherited repeat lengths from PCR stutter, and measures one sample's against another's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

STUTTER_MARGIN = 1.15  # libraries differ by locus even when their overall stutter is equal

_SECOND_PEAK_SHARE = 0.2  # of the commonest length's reads, for a second allele
_NEIGHBOUR_SHARE = 0.45  # the same, where stutter could have put them there
_MIN_LOCI, _MIN_SLIPPED_READS = 10, 100  # before a ratio means anything
_MAX_LOCI = 1500  # more would add time, and little precision
_CANDIDATE_RATIOS = 25
_MIN_LOG_LIKELIHOOD_GAIN = 5  # for the mixture over stutter alone
_SOMATIC_SHARES = np.array([0, 0.02, 0.035, 0.06, 0.1, 0.2, 0.35, 0.5, 0.7, 0.95])
_MIN_UNAFFECTED = 0.15  # of loci; even in MSI, short repeats mostly stay as they are
_FITTING_ROUNDS = 15
_MAX_DISCOUNT = 1.4

Lengths = Mapping[int, int]  # molecules by bases gained
Comparison = tuple[Lengths, Lengths, int]  # a sample, its control, and the repeat's unit length
Counts = NDArray[np.float64]


@dataclass(frozen=True)
class Stutter:
    """The reads that PCR has put off the allele, at loci where the control has only one."""

    percent: float | None = None
    control_percent: float | None = None
    ratio: float = 1.0
    """The sample's odds over its control's."""
    pooled_ratio: float = 1.0
    """The same, were none of it instability."""
    any_length_ratio: float = 1.0
    """The same over all other lengths. It falls first when the control is the unstable one."""

    @property
    def cautious_ratio(self) -> float:
        """With few loci the mixture can take real stutter for instability; this cannot, much."""
        return max(self.ratio, self.pooled_ratio / _MAX_DISCOUNT)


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
    """Pool the odds ratio over the loci, less what is better explained as instability."""
    counts, units_bp = [], []
    for sample, control, unit_bp in comparisons:
        allele, *others = germline_alleles(control, unit_bp)
        if not others:
            counts.append([_tally(lengths, allele, unit_bp) for lengths in (sample, control)])
            units_bp.append(unit_bp)
    reads, on, next_to = np.array(counts, dtype=float).reshape(-1, 2, 3).transpose(2, 1, 0)
    off = reads - on  # all have axes (sample or control, locus)
    if len(counts) < _MIN_LOCI or next_to.sum() < _MIN_SLIPPED_READS:
        return Stutter()
    ratio = pooled_ratio = _odds_ratio(next_to, on)  # single slips are stutter's usual kind
    if ratio > 1:
        step = 1 + len(counts) // _MAX_LOCI
        is_homopolymer = np.array(units_bp[::step]) == 1
        ratio = _without_instability(ratio, off[:, ::step], reads[:, ::step], is_homopolymer)
    control_shares = off[1] / reads[1]
    percent, control_percent = 100 * np.average(
        [_with_odds(control_shares, ratio), control_shares], axis=1, weights=reads[1]
    )
    return Stutter(
        float(percent), float(control_percent), ratio, pooled_ratio, _odds_ratio(off, on)
    )


def _odds_ratio(off: Counts, on: Counts) -> float:
    """Mantel and Haenszel's, kept finite."""
    more_in_sample, more_in_control = 0.5 + (off * on[::-1]) @ (1 / (on + off).sum(axis=0).clip(1))
    return float(more_in_sample / more_in_control)


def _tally(lengths: Lengths, allele: int, unit_bp: int) -> tuple[int, int, int]:
    """All reads, those on the allele, and those one repeat to either side."""
    next_to = lengths.get(allele - unit_bp, 0) + lengths.get(allele + unit_bp, 0)
    return sum(lengths.values()), lengths.get(allele, 0), next_to


def _without_instability(
    pooled_ratio: float, off: Counts, reads: Counts, is_homopolymer: NDArray[np.bool_]
) -> float:
    """Stutter multiplies the odds at every locus; instability adds reads at only some.

    If a mixture of the two fits clearly better than stutter alone, take the mixture's ratio.
    MSI strikes homopolymers far more often, so they get mixture weights of their own.
    """
    ratios = np.geomspace(1, pooled_ratio, _CANDIDATE_RATIOS)
    alone, mixed = np.zeros((2, len(ratios)))
    for index, ratio in enumerate(ratios):
        densities = _densities(ratio, off, reads)
        alone[index] = np.log(densities[:, 0]).sum()
        mixed[index] = _fit_mixture(densities[is_homopolymer])
        mixed[index] += _fit_mixture(densities[~is_homopolymer])
    if mixed.max() - alone.max() < _MIN_LOG_LIKELIHOOD_GAIN:
        return pooled_ratio
    return float(ratios[mixed.argmax()])


def _with_odds(shares: Counts, ratio: float) -> Counts:
    return ratio * shares / (1 + (ratio - 1) * shares)


def _densities(ratio: float, off: Counts, reads: Counts) -> Counts:
    """How likely each locus is (first axis) under each of the somatic shares (second axis)."""
    # On Anscombe's arcsine scale, a share's variance depends on the number of reads alone.
    sample_share, control_share = (off + 3 / 8)[..., None] / (reads + 3 / 4)[..., None]
    stutter = _with_odds(control_share, ratio)
    expected = stutter + (1 - stutter) * _SOMATIC_SHARES
    misses = np.arcsin(np.sqrt(sample_share)) - np.arcsin(np.sqrt(expected))
    variance = (1 / reads[0] + ratio / reads[1])[:, None] / 4
    floor = 1e-4  # keeps one odd locus from deciding
    densities: Counts = (np.exp(-(misses**2) / (2 * variance)) + floor) / np.sqrt(variance)
    return densities


def _fit_mixture(densities: Counts) -> float:
    """The log-likelihood, with the shares' weights found by expectation maximisation."""
    if not len(densities):
        return 0.0
    weights = np.full(len(_SOMATIC_SHARES), 1 / len(_SOMATIC_SHARES))
    for _ in range(_FITTING_ROUNDS):
        weights *= (1 / (densities @ weights)) @ densities / len(densities)
        if weights[0] < _MIN_UNAFFECTED:
            weights *= (1 - _MIN_UNAFFECTED) / weights[1:].sum()
            weights[0] = _MIN_UNAFFECTED
    return float(np.log(densities @ weights).sum())
