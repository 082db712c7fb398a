"""Whether the labelled cases of a run can speak for all of it.

A programme sequences the top of its list, so its labels hold few of the cases that the model
misses. Taken as they are, they show a sensitivity near 100% for any model.
"""

import numpy as np
import scipy  # It loads scipy.stats, which takes a second, only when that is used.
from numpy.typing import ArrayLike

from msi_core.operating_point import NoThreshold
from msi_core.statistics.cohort import Floats, Mask

MIN_AUDITED_CASES = 10

_CUT_QUANTILES = (0.5, 0.75, 0.9, 0.95, 0.25)
_MAX_RATE_RATIO = 1.5
_BY_CHANCE = 0.002


def sampling_weights(
    scores: ArrayLike, labelled: ArrayLike, audited: ArrayLike | None = None
) -> Floats | NoThreshold:
    """How many of a run's cases each one stands for: 0 without a label, and otherwise 1 or more.

    Args:
        scores: Of every scored case of the run, labelled or not.
        labelled: Which of them have a label.
        audited: Which were drawn at random from the unflagged, whether or not a label came back.
    """
    values, known = np.asarray(scores, dtype=np.float64), np.asarray(labelled, dtype=bool)
    audit = known & (False if audited is None else np.asarray(audited, dtype=bool))
    if audit.sum() >= MIN_AUDITED_CASES:
        return _audit_weights(values, known, audit)
    if lean := _lean_to_top(values, known):
        return _refusal(
            f"{lean}, so the cases that the model misses are unseen; label a random audit sample "
            f"of at least {MIN_AUDITED_CASES} unflagged cases, or a consecutive series"
        )
    return known.astype(np.float64)


def _lean_to_top(scores: Floats, labelled: Mask) -> str | None:
    """In words, how labels favour high scores, if they do so by much and beyond chance."""
    if labelled.all() or not labelled.any():
        return None
    for cut in np.quantile(scores, _CUT_QUANTILES):
        for top in (scores > cut, scores >= cut):  # These differ where many scores tie.
            if top.all() or not top.any():
                continue
            top_rate, other_rate = labelled[top].mean(), labelled[~top].mean()
            if top_rate <= _MAX_RATE_RATIO * other_rate:
                continue
            drawn = top.size, top.sum(), labelled.sum()
            if scipy.stats.hypergeom.sf(labelled[top].sum() - 1, *drawn) < _BY_CHANCE:
                return (
                    f"{top_rate:.0%} of the {top.sum():,} top-ranked cases have a label, "
                    f"against {other_rate:.0%} of the other {(~top).sum():,}"
                )
    return None


def _audit_weights(scores: Floats, labelled: Mask, audit: Mask) -> Floats | NoThreshold:
    """The audit stands for the unlabelled cases below the top of the list; the top for itself."""
    chosen = labelled & ~audit
    highest_audited = scores[audit].max()
    top = scores >= scores[chosen & (scores > highest_audited)].min(initial=np.inf)
    pool = ~top & ~chosen
    beyond_audit = pool & (scores > highest_audited)
    if scipy.stats.hypergeom.pmf(0, pool.sum(), beyond_audit.sum(), audit.sum()) < _BY_CHANCE:
        return _refusal(
            f"{beyond_audit.sum():,} cases rank above the whole audit sample but have no label; "
            "label the flagged cases that are still open"
        )
    if lean := _lean_to_top(scores[top], labelled[top]):
        return _refusal(f"among the flagged, {lean}; label the flagged cases that are still open")
    if lean := _lean_to_top(scores[pool], audit[pool]):
        return _refusal(f"among the unflagged, {lean}; label the rest of the audit sample")
    weights = labelled.astype(np.float64)
    weights[audit] = pool.sum() / audit.sum()
    if top.any():
        weights[top & labelled] = top.sum() / (top & labelled).sum()
    return weights


def _refusal(detail: str) -> NoThreshold:
    return NoThreshold(
        code="labels_favour_top_ranks",
        reason=f"the labels are mostly for top-ranked cases: {detail}",
    )
