"""Fits calibrated scores and a threshold, on cases that the model never trained on."""

import itertools

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize

from msi_core.errors import InputError
from msi_core.operating_point import NoThreshold, OperatingPoint, ScoreBand
from msi_core.pooling import Calibration, sigmoid
from msi_core.statistics.auc import auc_interval
from msi_core.statistics.binomial import share
from msi_core.statistics.cohort import Cohort, Estimate, Floats
from msi_core.statistics.ranking import ROUNDING, Ranking

MIN_POSITIVE_PATIENTS = 20
MIN_NEGATIVE_PATIENTS = 20

_MAX_SHORTFALL = 0.05
_MIN_SLOPE_PER_SD = 0.05
_BAND_QUANTILES = (0.9, 0.5, 0.75, 0.97)
_MIN_CASES_A_BAND = 10


def fit_operating_point(
    mean_logits: ArrayLike,
    labels: ArrayLike,
    patient_ids: ArrayLike,
    *,
    target_sensitivity: float,
    weights: ArrayLike | None = None,
) -> tuple[Calibration, OperatingPoint] | NoThreshold:
    """A calibration and a threshold, or the reason why these cases cannot support one.

    Args:
        mean_logits: The final ensemble's mean member logit for each case, before calibration.
        labels: True for MSI-H.
        weights: How many cases each stands for, from `verification.sampling_weights`.
    """
    if not 0 < target_sensitivity <= 1:
        raise InputError(
            f"the sensitivity must be above 0 and at most 1, such as 0.9, not {target_sensitivity}"
        )
    logits = Cohort.of(mean_logits, labels, patient_ids, weights)
    if refusal := _too_few(logits):
        return refusal
    auc = _cautious_auc(logits)
    if auc.ci[0] <= 0.5:
        return NoThreshold(
            code="no_better_than_chance",
            reason=f"the AUC is {auc.value:.2f} (95% interval {auc.ci[0]:.2f} to {auc.ci[1]:.2f}), "
            "so the model is not shown to beat chance; label more cases, or train a better model",
        )
    assured = _assured_sensitivity(logits)
    if assured < target_sensitivity - _MAX_SHORTFALL:
        return NoThreshold(
            code="audit_too_small",
            reason=f"an audited case stands for up to {logits.weights.max():.0f} others, so one "
            f"more missed case would cut the sensitivity to {assured:.0%}; audit more unflagged "
            f"cases, or ask for less than {target_sensitivity:.0%}",
        )
    calibration = _platt(logits)
    cohort = logits.rescored(sigmoid(calibration.a * logits.scores + calibration.b))
    threshold = calibration.score(_threshold_logit(logits, target_sensitivity))
    flagged = cohort.scores >= threshold
    sensitivity = share(cohort, flagged, among=cohort.labels)
    specificity = share(cohort, ~flagged, among=~cohort.labels)
    return calibration, OperatingPoint(
        threshold=threshold,
        target_sensitivity=target_sensitivity,
        sensitivity=sensitivity.value,
        sensitivity_ci=sensitivity.ci,
        specificity=specificity.value,
        specificity_ci=specificity.ci,
        auc=auc.value,
        auc_ci=auc.ci,
        cases=len(cohort.scores),
        positives=int(cohort.labels.sum()),
        prevalence=cohort.prevalence,
        logit_sd=_mean_and_sd(logits)[1],
        score_quantiles=tuple(cohort.score_quantiles(np.linspace(0, 1, 101)).tolist()),
        bands=_bands(cohort, threshold),
    )


def _too_few(cohort: Cohort) -> NoThreshold | None:
    positives = cohort.count_patients(cohort.labels)
    if positives < MIN_POSITIVE_PATIENTS:
        return NoThreshold(
            code="too_few_positives",
            reason=f"a threshold needs at least {MIN_POSITIVE_PATIENTS} MSI-H patients that the "
            f"model never trained on, and these cases hold {positives}; label more cases",
        )
    negatives = cohort.count_patients(~cohort.labels)
    if negatives < MIN_NEGATIVE_PATIENTS:
        return NoThreshold(
            code="too_few_negatives",
            reason=f"a threshold needs at least {MIN_NEGATIVE_PATIENTS} MSS patients that the "
            f"model never trained on, and these cases hold {negatives}; label more cases",
        )
    return None


def _cautious_auc(cohort: Cohort) -> Estimate:
    """In a weighted sample, allow for one more positive among the thinly sampled cases.

    A small audit often holds no positive even under a useless model. No resample of it holds
    one either, so the plain interval would be high and narrow.
    """
    auc = auc_interval(cohort)
    heaviest = cohort.weights.max()
    if heaviest == cohort.weights.min():
        return auc
    with_unseen = Cohort.of(
        np.append(cohort.scores, np.median(cohort.scores[cohort.weights == heaviest])),
        np.append(cohort.labels, True),
        np.append(cohort.patients, -1),
        np.append(cohort.weights, heaviest),
    )
    return auc.widened(auc_interval(with_unseen).ci)


def _mean_and_sd(cohort: Cohort) -> tuple[float, float]:
    mean = np.average(cohort.scores, weights=cohort.weights)
    variance = np.average((cohort.scores - mean) ** 2, weights=cohort.weights)
    return float(mean), float(np.sqrt(variance))


def _platt(cohort: Cohort) -> Calibration:
    """Platt's scaling. Its targets stop short of 0 and 1, so separated classes fit finitely."""
    # Sums are taken in one order, so that the same cases always give the same bundle.
    cohort = cohort.subset(np.lexsort((cohort.weights, cohort.labels, cohort.scores)))
    weights = cohort.weights / cohort.weights.min()
    positives, negatives = weights[cohort.labels].sum(), weights[~cohort.labels].sum()
    targets = np.where(cohort.labels, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    mean, sd = _mean_and_sd(cohort)
    standard = (cohort.scores - mean) / sd

    def loss_and_gradient(line: Floats) -> tuple[float, Floats]:
        fitted = line[0] * standard + line[1]
        loss = weights * (np.logaddexp(0, fitted) - targets * fitted)
        errors = weights * (sigmoid(fitted) - targets)
        return loss.sum(), np.array([(errors * standard).sum(), errors.sum()])

    slope, intercept = minimize(
        loss_and_gradient,
        x0=(1.0, np.log(positives / negatives)),
        jac=True,
        bounds=((_MIN_SLOPE_PER_SD, None), (None, None)),
        tol=1e-12,
    ).x
    return Calibration(a=slope / sd, b=intercept - slope * mean / sd)


def _assured_sensitivity(cohort: Cohort) -> float:
    """What is left of 100% if the next positive patient, as heavy as any case, is missed."""
    cases_a_patient = cohort.labels.sum() / cohort.count_patients(cohort.labels)
    found = cohort.weights[cohort.labels].sum()
    return float(found / (found + cases_a_patient * cohort.weights.max()))


def _threshold_logit(cohort: Cohort, target_sensitivity: float) -> float:
    """The logit at which new cases, not just these, are expected to reach the target.

    A new positive lands above the k-th of n with chance k / (n + 1), not k / n. The threshold
    then drops as far as it can without flagging another negative, to the middle of that gap.
    """
    ranking = Ranking(cohort)
    found = ranking.observed.true_positives[:, 0]
    needed = target_sensitivity / _assured_sensitivity(cohort) * found[-1] - ROUNDING
    last_needed = ranking.thresholds[min(int(np.searchsorted(found, needed)), len(found) - 1)]
    spared = cohort.scores[~cohort.labels & (cohort.scores < last_needed)]
    highest_spared = spared.max() if spared.size else cohort.scores.min() - cohort.scores.std()
    lowest_flagged = cohort.scores[cohort.scores > highest_spared].min()
    return float(highest_spared + lowest_flagged) / 2


def _bands(cohort: Cohort, threshold: float) -> tuple[ScoreBand, ...]:
    """Bands from 0 to 1 that meet at the threshold, and are finer among the high scores."""
    cuts = [threshold]
    for candidate in cohort.score_quantiles(_BAND_QUANTILES).tolist():
        trial = sorted([*cuts, candidate])
        sizes = np.bincount(np.digitize(cohort.scores, trial), minlength=len(trial) + 1)
        place = trial.index(candidate)
        if sizes[place : place + 2].min() >= _MIN_CASES_A_BAND:
            cuts = trial
    band_of_case = np.digitize(cohort.scores, cuts)
    bands = []
    for index, (low, high) in enumerate(itertools.pairwise([0.0, *cuts, 1.0])):
        inside = cohort.subset(band_of_case == index)
        if inside.scores.size:
            rate = share(inside, inside.labels, among=np.ones_like(inside.labels))
            bands.append(
                ScoreBand(
                    low=low,
                    high=high,
                    cases=len(inside.scores),
                    positives=int(inside.labels.sum()),
                    rate=rate.value,
                    rate_ci=rate.ci,
                )
            )
    return tuple(bands)
