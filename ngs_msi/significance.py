"""Controls the false discovery rate over the loci."""

from collections.abc import Sequence

_FALSE_DISCOVERY_RATE = 0.05


def discovery_limit(p_values: Sequence[float]) -> float:
    """The largest p-value that Benjamini and Hochberg's procedure accepts, or -1."""
    ranked = enumerate(sorted(p_values), start=1)
    step = _FALSE_DISCOVERY_RATE / max(len(p_values), 1)
    return max((p_value for rank, p_value in ranked if p_value <= rank * step), default=-1.0)
