"""The area under the ROC curve, its interval, and the difference between two scores."""

import math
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

    p_value: float | None
    """None where the bootstrap is too sure to give one."""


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
    """The percentile interval, widened where the bootstrap is known to be too sure."""
    ranking = Ranking(cohort)
    value, resampled = ranking.observed.auc()[0], ranking.resample(Tally.auc)
    estimate = Estimate.from_resamples(value, resampled)
    if _is_too_sure(cohort, value):
        estimate = estimate.widened(_score_interval(value, *_class_sizes(cohort)))
    return estimate, resampled


def _class_sizes(cohort: Cohort) -> tuple[int, int]:
    return cohort.count_patients(cohort.labels), cohort.count_patients(~cohort.labels)


def _is_too_sure(cohort: Cohort, area: float) -> bool:
    """With few patients in a class; or perfect separation, where all resamples agree."""
    return min(_class_sizes(cohort)) < FEW_PATIENTS or min(area, 1 - area) < ROUNDING


def compare_aucs(cohort: Cohort, other_scores: ArrayLike) -> tuple[Estimate, Estimate, Difference]:
    """The cohort's AUC, that of `other_scores` on the same cases, and the first less the second."""
    first, first_resampled = _auc_and_resamples(cohort)
    second, second_resampled = _auc_and_resamples(cohort.rescored(other_scores))
    resampled = first_resampled - second_resampled
    estimate = Estimate.from_resamples(first.value - second.value, resampled)
    if _is_too_sure(cohort, first.value) or _is_too_sure(cohort, second.value):
        estimate = estimate.widened(_unpaired_interval(first, second))
        return first, second, Difference(estimate.value, estimate.ci, None)
    rarer_side = min(np.sum(resampled <= ROUNDING), np.sum(resampled >= -ROUNDING))
    p_value = 2 * (rarer_side + 1) / (np.isfinite(resampled).sum() + 1)
    return first, second, Difference(estimate.value, estimate.ci, min(1.0, float(p_value)))


def auc_difference(cohort: Cohort, other_scores: ArrayLike) -> Difference:
    """The last of what `compare_aucs` gives."""
    return compare_aucs(cohort, other_scores)[2]


def _unpaired_interval(first: Estimate, second: Estimate) -> Interval:
    """Of a difference, by squaring and adding the arms of the two intervals (Newcombe).

    It takes no credit for the pairing, as too few patients say how alike the scores are.
    """
    down = math.hypot(first.value - first.ci[0], second.ci[1] - second.value)
    up = math.hypot(first.ci[1] - first.value, second.value - second.ci[0])
    difference = first.value - second.value
    return difference - down, difference + up


def _score_interval(value: float, positives: int, negatives: int) -> Interval:
    """Newcombe's interval: every true AUC within 1.96 of its own standard errors of `value`."""
    true = np.append(np.linspace(0, 1, 10_001), value)
    spread = (1 - true) / (2 - true) + true / (1 + true)
    pairs = positives * negatives
    variance = true * (1 - true) * (1 + ((positives + negatives) / 2 - 1) * spread) / pairs
    plausible = true[(true - value) ** 2 <= Z_95**2 * np.maximum(variance, 0)]
    return float(plausible.min()), float(plausible.max())
