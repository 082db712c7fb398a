"""An allele-length test in the manner of MSIsensor, which shares nothing with the network.

Like MSIsensor it compares tumour and normal lengths at each locus by chi-square, controls the
false discovery rate, and reports the percentage of unstable loci. Unlike it, only lengths that
the patient did not inherit count, and only beyond what the tumour's own stutter would give.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from scipy.special import chdtrc

from ngs_msi.artefacts import duplicate_share, has_separate_peak
from ngs_msi.clipping import count_clipped_loci
from ngs_msi.pairing import PairedLocus
from ngs_msi.shortening import shortening_z
from ngs_msi.significance import discovery_limit
from ngs_msi.stutter import (
    STUTTER_MARGIN,
    Comparison,
    Lengths,
    Stutter,
    germline_alleles,
    measure_stutter,
)

MIN_READS = 20  # in each sample; MSIsensor's default
_MIN_EXCESS_SHARE = 0.01  # of the tumour's reads: at great depth, anything is significant
_MIN_EXCESS_READS = 3


@dataclass(frozen=True, slots=True)
class LocusTest:
    """One locus with enough reads."""

    paired: PairedLocus
    p_value: float
    excess_share: float  # of the tumour's reads, beyond what germline and stutter explain
    is_unstable: bool
    is_unstable_if_swapped: bool
    shift_bp: float  # the tumour's mean length less the normal's


@dataclass(frozen=True)
class LengthTest:
    """All tested loci."""

    loci: list[LocusTest]
    stutter: Stutter
    """Of the tumour, with the normal as its control."""
    shortening_z: float = 0.0
    """The evidence for dilute instability in the tumour, summed over the loci."""
    shortening_z_if_swapped: float = 0.0
    separate_peaks: int = 0
    """Unstable loci whose new length neither stutter nor duplicates could have made."""
    duplicate_share: float = 0.0
    """Of the tumour's reads off the inherited lengths, the unmarked duplicates."""
    clipped_loci: int = 0
    """Loci, tested or not, where clips inside the repeat pile up in the tumour alone."""
    clipped_loci_if_swapped: int = 0

    @property
    def unstable_percent(self) -> float | None:
        if not self.loci:
            return None
        return 100 * sum(locus.is_unstable for locus in self.loci) / len(self.loci)


class _Excess(NamedTuple):
    share: float
    p_value: float


def run_length_test(loci: Sequence[PairedLocus]) -> LengthTest:
    """Test every locus that has `MIN_READS` measurable molecules in each sample."""
    tested = [
        paired
        for paired in loci
        if min(sum(paired.tumor.lengths.values()), sum(paired.normal.lengths.values())) >= MIN_READS
    ]
    comparisons = [(p.tumor.lengths, p.normal.lengths, p.locus.unit_bp) for p in tested]
    forward, stutter = _compare(comparisons)
    backwards = [(normal, tumor, unit_bp) for tumor, normal, unit_bp in comparisons]
    swapped, swapped_stutter = _compare(backwards)
    forward_limit = discovery_limit([excess.p_value for excess in forward])
    swapped_limit = discovery_limit([excess.p_value for excess in swapped])
    results = [
        LocusTest(
            paired,
            excess.p_value,
            excess.share,
            is_unstable=excess.p_value <= forward_limit,
            is_unstable_if_swapped=if_swapped.p_value <= swapped_limit,
            shift_bp=_mean(paired.tumor.lengths) - _mean(paired.normal.lengths),
        )
        for paired, excess, if_swapped in zip(tested, forward, swapped, strict=True)
    ]
    return LengthTest(
        results,
        stutter,
        shortening_z(comparisons, stutter.pooled_ratio),
        shortening_z(backwards, swapped_stutter.pooled_ratio),
        separate_peaks=sum(has_separate_peak(r.paired) for r in results if r.is_unstable),
        duplicate_share=duplicate_share(tested),
        clipped_loci=count_clipped_loci((p.tumor, p.normal, p.locus.length) for p in loci),
        clipped_loci_if_swapped=count_clipped_loci(
            (p.normal, p.tumor, p.locus.length) for p in loci
        ),
    )


def _compare(comparisons: Sequence[Comparison]) -> tuple[list[_Excess], Stutter]:
    stutter = measure_stutter(comparisons)
    return [_excess(*comparison, stutter.ratio) for comparison in comparisons], stutter


def _excess(tumor: Lengths, normal: Lengths, unit_bp: int, stutter_ratio: float) -> _Excess:
    """Has the tumour more reads off the germline alleles than any mixture of them would give?"""
    alleles = germline_alleles(normal, unit_bp)
    tumor_on = sum(tumor.get(allele, 0) for allele in alleles)
    normal_on = min(normal[allele] for allele in alleles)
    mixture = {allele: (tumor.get(allele, 0) + 1) / (tumor_on + len(alleles)) for allele in alleles}
    others = (tumor.keys() | normal.keys()) - set(alleles)
    chi_square = excess_reads = 0.0
    for length in sorted(others & tumor.keys()):
        odds = _stutter_odds(length, normal, mixture)
        _, nearest = min((abs(length - allele), allele) for allele in alleles)
        repeats_off = min(math.ceil(abs(length - nearest) / unit_bp), 3)
        allowance = STUTTER_MARGIN**repeats_off
        if repeats_off == 1 or not _breaks_the_decay(length, nearest, unit_bp, tumor, normal):
            # More than in proportion, as odds grow faster at the loci that stutter most.
            allowance *= max(stutter_ratio, 1) ** (repeats_off + 0.5)
        expected = tumor_on * odds * allowance
        if tumor[length] > expected:
            excess_reads += tumor[length] - expected
            chi_square += _likelihood_ratio(
                tumor[length], tumor_on, odds * normal_on, normal_on / allowance
            )
    share = excess_reads / sum(tumor.values())
    if excess_reads < _MIN_EXCESS_READS or share < _MIN_EXCESS_SHARE:
        return _Excess(share, 1.0)
    return _Excess(share, float(chdtrc(len(others), chi_square)))


def _breaks_the_decay(
    length: int, allele: int, unit_bp: int, tumor: Lengths, normal: Lengths
) -> bool:
    """Stutter falls off steeply from the allele, however strong it is. A new allele does not."""
    nearer = length + (unit_bp if length < allele else -unit_bp)
    falls_in_normal = normal.get(length, 0) <= 0.3 * normal.get(nearer, 0)
    return falls_in_normal and tumor[length] >= 0.7 * tumor.get(nearer, 0)


def _stutter_odds(length: int, normal: Lengths, mixture: Mapping[int, float]) -> float:
    """Reads at `length` for each read on an allele, were the normal's alleles mixed as given.

    Stutter is read off the normal's outer sides, where the other allele adds little. The
    normal's own reads at `length`, scaled by the allele that gained most, set a floor.
    """
    shortest, longest = min(mixture), max(mixture)
    odds = 0.0
    for allele, share in mixture.items():
        outer = shortest if length < allele else longest
        odds += share * normal.get(outer + length - allele, 0) / normal[outer]
    if shortest < length < longest:
        scale = max(share / normal[allele] for allele, share in mixture.items())
        return max(odds, scale * normal.get(length, 0))
    return odds


def _likelihood_ratio(a: float, b: float, c: float, d: float) -> float:
    """The G statistic of the table [[a, b], [c, d]]: chi-square, but sound at small counts."""

    def entropy(*counts: float) -> float:
        return sum(count * math.log(count) for count in counts if count > 0)

    margins = entropy(a + b, c + d, a + c, b + d)
    return max(0.0, 2 * (entropy(a, b, c, d) - margins + entropy(a + b + c + d)))


def _mean(lengths: Lengths) -> float:
    return sum(length * count for length, count in lengths.items()) / sum(lengths.values())
