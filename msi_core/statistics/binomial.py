"""95% intervals of a proportion."""

import numpy as np

from msi_core.operating_point import Interval
from msi_core.statistics.cohort import Cohort, Estimate, Floats, Mask

Z_95 = 1.959963984540054


def exact_interval(hits: int, trials: int) -> Interval:
    """Clopper and Pearson's interval, which never covers less than 95%."""
    found, missed = np.ones(hits), np.ones(trials - hits)
    return _lower_bound(found, missed, 1.0), 1 - _lower_bound(missed, found, 1.0)


def share(cohort: Cohort, hit: Mask, among: Mask) -> Estimate:
    """The weighted share of the cases `among` that are a `hit`, such as a sensitivity.

    With one unweighted case a patient, the interval is Clopper and Pearson's, whose bounds
    allow for one more miss, or hit, than was seen. Here a patient's cases count as one draw,
    and the case not seen is as heavy as any that could have been it. So an audit that found no
    missed case in a small sample does not prove that there is none.
    """
    found, missed = (_patient_weights(cohort, among & side) for side in (hit, ~hit))
    cases_a_patient = among.sum() / cohort.count_patients(among)
    unseen_hit, unseen_miss = (
        float(cases_a_patient * cohort.weights[side].max(initial=cohort.weights.min()))
        for side in (hit, ~hit)
    )
    return Estimate(
        float(found.sum() / (found.sum() + missed.sum())),
        (_lower_bound(found, missed, unseen_miss), 1 - _lower_bound(missed, found, unseen_hit)),
    )


def _patient_weights(cohort: Cohort, among: Mask) -> Floats:
    totals = np.bincount(cohort.patients[among], cohort.weights[among])
    return np.asarray(totals[totals > 0], dtype=np.float64)


def _lower_bound(hits: Floats, misses: Floats, unseen_miss: float) -> float:
    """Takes each side's total as a gamma variable with the mean and variance of its weights."""
    from scipy.special import betaincinv

    if hits.size == 0:
        return 0.0
    misses = np.append(misses, unseen_miss)
    hit_scale, miss_scale = ((side**2).sum() / side.sum() for side in (hits, misses))
    bound = betaincinv(hits.sum() / hit_scale, misses.sum() / miss_scale, 0.025)
    return float(hit_scale * bound / (hit_scale * bound + miss_scale * (1 - bound)))
