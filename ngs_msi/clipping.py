"""Finds loci where one sample's reads are clipped inside the repeat, and the other's are not.

An aligner that clips a read in place of opening a gap takes a changed repeat out of sight of
both the network and the length test. Clips can withhold MSS, but never call MSI.
"""

from collections.abc import Iterable

from scipy.special import bdtrc

from ngs_msi.cigar import NEARBY_BP
from ngs_msi.significance import discovery_limit
from ngs_msi.stacks import Stack

_MARGIN = 1.5  # real libraries are clipped at long repeats, each at a rate of its own
_MIN_EXCESS_SHARE = 0.03
_MIN_CONTROL_READS = 20


def count_clipped_loci(loci: Iterable[tuple[Stack, Stack, int]]) -> int:
    """At how many of the loci (sample, control, length) clips pile up in the sample alone."""
    p_values = [
        _p_value(sample, control, locus_bp)
        for sample, control, locus_bp in loci
        if (sample.clips_inside or control.clips_inside) and control.depth >= _MIN_CONTROL_READS
    ]
    limit = discovery_limit(p_values)
    return sum(p_value <= limit for p_value in p_values)


def _p_value(sample: Stack, control: Stack, locus_bp: int) -> float:
    """Has the sample more clips in the repeat than the control, and than its own flanks give?"""
    clips, depth, control_depth = sample.clips_inside, sample.depth, control.depth
    if not clips:
        return 1.0
    allowance = _MARGIN * max(depth, 1) / control_depth
    # Adapters and bad cycles clip reads anywhere, and so the flanks as much as the repeat.
    extra_nearby = max(0, sample.clips_nearby - control.clips_nearby * depth / control_depth)
    scattered = _MARGIN * extra_nearby * locus_bp / NEARBY_BP
    unexplained = round(clips - scattered)
    if unexplained - allowance * control.clips_inside < _MIN_EXCESS_SHARE * (depth + clips):
        return 1.0
    due_share = allowance / (1 + allowance)
    return float(bdtrc(unexplained - 1, unexplained + control.clips_inside, due_share))
