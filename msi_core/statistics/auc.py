"""The area under the ROC curve, its interval, and the difference between two scores."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from msi_core.operating_point import Interval
from msi_core.statistics.binomial import Z_95
from msi_core.statistics.cohort import Cohort, Estimate, Floats
from msi_core.statistics.ranking import ROUNDING, Ranking, Tally

FEW_PATIENTS = 10
"""With fewer in a class, resampling them says too little about the patients not seen."""


@dataclass(frozen=True)
class Difference(Estimate):
    """One statistic less another, measured on the same resamples."""

    p_value: float


def auc(scores: ArrayLike, labels: ArrayLike, weights: ArrayLike | None = None) -> float:
    """The AUC alone. Raises `InputError` unless both classes are present."""
    return float(Ranking(Cohort.of(scores, labels, weights=weights)).observed.auc()[0])


def auc_interval(cohort: Cohort) -> Estimate:
    """The AUC with its patient-bootstrap interval.

    >>> auc_interval(Cohort.of([0.1, 0.4, 0.35, 0.8], [0, 0, 1, 1], ["a", "b", "c", "d"])).value
    0.75
    """
    return _auc_and_resamples(cohort)[0]


def _auc_and_resamples(cohort: Cohort) -> tuple[Estimate, Floats]:
    """The percentile interval, widened where the bootstrap is known to be too sure.

    That is with few patients in a class, and under perfect separation, where every resample
    gives the same answer.
    """
    ranking = Ranking(cohort)
    value, resampled = ranking.observed.auc()[0], ranking.resample(Tally.auc)
    estimate = Estimate.from_resamples(value, resampled)
    sizes = cohort.count_patients(cohort.labels), cohort.count_patients(~cohort.labels)
    if min(sizes) < FEW_PATIENTS or min(value, 1 - value) < ROUNDING:
        estimate = estimate.widened(_score_interval(value, *sizes))
    return estimate, resampled


def compare_aucs(cohort: Cohort, other_scores: ArrayLike) -> tuple[Estimate, Estimate, Difference]:
    """The cohort's AUC, that of `other_scores` on the same cases, and the first less the second."""
    first, first_resampled = _auc_and_resamples(cohort)
    second, second_resampled = _auc_and_resamples(cohort.rescored(other_scores))
    resampled = first_resampled - second_resampled
    estimate = Estimate.from_resamples(first.value - second.value, resampled)
    rarer_side = min(np.sum(resampled <= ROUNDING), np.sum(resampled >= -ROUNDING))
    p_value = 2 * (rarer_side + 1) / (np.isfinite(resampled).sum() + 1)
    return first, second, Difference(estimate.value, estimate.ci, min(1.0, float(p_value)))


def auc_difference(cohort: Cohort, other_scores: ArrayLike) -> Difference:
    """The last of what `compare_aucs` gives."""
    return compare_aucs(cohort, other_scores)[2]


def _score_interval(value: float, positives: int, negatives: int) -> Interval:
    """Newcombe's interval: every true AUC within 1.96 of its own standard errors of `value`."""
    true = np.append(np.linspace(0, 1, 10_001), value)
    spread = (1 - true) / (2 - true) + true / (1 + true)
    pairs = positives * negatives
    variance = true * (1 - true) * (1 + ((positives + negatives) / 2 - 1) * spread) / pairs
    plausible = true[(true - value) ** 2 <= Z_95**2 * np.maximum(variance, 0)]
    return float(plausible.min()), float(plausible.max())
