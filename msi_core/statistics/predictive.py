"""What a threshold does: sensitivity, specificity, and the predictive values that follow."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from msi_core.statistics.binomial import share
from msi_core.statistics.cohort import Cohort, Estimate, Floats, Mask
from msi_core.statistics.ranking import Ranking, Tally


@dataclass(frozen=True)
class Predictive:
    """What flagging yields at one prevalence. A value is NaN if no case is on its side."""

    prevalence: float
    ppv: Estimate
    npv: Estimate
    tests_per_case_found: Estimate
    share_flagged: float


@dataclass(frozen=True)
class Performance:
    """Of one rule for flagging cases. The counts are unweighted."""

    rule: str
    target_sensitivity: float | None
    threshold: float | None
    true_positives: int
    false_negatives: int
    false_positives: int
    true_negatives: int
    sensitivity: Estimate
    specificity: Estimate
    in_cohort: Predictive
    at_prevalence: Predictive


def predictive_values(
    sensitivity: ArrayLike, specificity: ArrayLike, prevalence: ArrayLike
) -> tuple[Floats, Floats]:
    """PPV and NPV, by Bayes' rule."""
    sens, spec, prev = (np.asarray(x, np.float64) for x in (sensitivity, specificity, prevalence))
    found, cleared = sens * prev, spec * (1 - prev)
    with np.errstate(invalid="ignore"):
        return found / (found + (1 - spec) * (1 - prev)), cleared / (cleared + (1 - sens) * prev)


def at_sensitivities(
    cohort: Cohort, targets: Sequence[float], prevalence: float
) -> list[Performance]:
    """At the highest threshold that reaches each target. Each resample chooses its own."""

    def rates(tally: Tally) -> Floats:
        sensitivity, specificity = tally.rates(tally.reaching(targets))
        in_resample = tally.positives / (tally.positives + tally.negatives)
        return np.stack(np.broadcast_arrays(sensitivity, specificity, in_resample), axis=1)

    ranking = Ranking(cohort)
    thresholds = ranking.thresholds[ranking.observed.reaching(targets)[:, 0]].tolist()
    return [
        _performance(
            cohort,
            cohort.scores >= threshold,
            resampled,
            prevalence,
            rule=f"Target {100 * target:g}%",
            target=target,
            threshold=threshold,
        )
        for target, threshold, resampled in zip(
            targets, thresholds, ranking.resample(rates), strict=True
        )
    ]


def of_fixed_rule(
    cohort: Cohort, flagged: Mask, prevalence: float, *, rule: str, threshold: float | None = None
) -> Performance:
    """Of flags that were not chosen by looking at these labels."""
    labels = cohort.labels
    _, (found, positives, cleared, negatives) = cohort.totals(
        labels & flagged, labels, ~labels & ~flagged, ~labels
    )
    with np.errstate(invalid="ignore"):
        rates = [found / positives, cleared / negatives, positives / (positives + negatives)]
    return _performance(
        cohort, flagged, np.array(rates), prevalence, rule=rule, target=None, threshold=threshold
    )


def _performance(
    cohort: Cohort,
    flagged: Mask,
    resampled: Floats,
    prevalence: float,
    *,
    rule: str,
    target: float | None,
    threshold: float | None,
) -> Performance:
    """`resampled` has a row each for sensitivity, specificity and prevalence.

    A bootstrap cannot draw a miss that was never seen, and at a target it holds the sensitivity
    still. So every interval also covers what the exact intervals at this threshold allow.
    """
    labels = cohort.labels
    sensitivity = share(cohort, flagged, among=labels)
    specificity = share(cohort, ~flagged, among=~labels)
    sens, spec = sensitivity.value, specificity.value

    def predictive(at: float, resampled_at: ArrayLike) -> Predictive:
        observed = predictive_values(sens, spec, at)
        bootstrap = predictive_values(resampled[0], resampled[1], resampled_at)
        exact = predictive_values([*sensitivity.ci, sens, sens], [spec, spec, *specificity.ci], at)
        ppv, npv = (
            Estimate.from_resamples(float(value), draws).widened((np.nanmin(ends), np.nanmax(ends)))
            for value, draws, ends in zip(observed, bootstrap, exact, strict=True)
        )
        with np.errstate(divide="ignore"):
            tests, fewest, most = (1 / np.array([ppv.value, ppv.ci[1], ppv.ci[0]])).tolist()
        share_flagged = sens * at + (1 - spec) * (1 - at)
        return Predictive(at, ppv, npv, Estimate(tests, (fewest, most)), share_flagged)

    return Performance(
        rule=rule,
        target_sensitivity=target,
        threshold=threshold,
        true_positives=int(np.sum(labels & flagged)),
        false_negatives=int(np.sum(labels & ~flagged)),
        false_positives=int(np.sum(~labels & flagged)),
        true_negatives=int(np.sum(~labels & ~flagged)),
        sensitivity=sensitivity,
        specificity=specificity.widened(Estimate.from_resamples(spec, resampled[1]).ci),
        in_cohort=predictive(cohort.prevalence, resampled[2]),
        at_prevalence=predictive(prevalence, prevalence),
    )
