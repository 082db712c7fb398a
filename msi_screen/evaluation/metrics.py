"""Everything that `evaluate` measures. `Metrics` is the content of `metrics.json`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from msi_core.errors import InputError
from msi_core.operating_point import Interval
from msi_core.statistics.association import pearson_r
from msi_core.statistics.auc import FEW_PATIENTS, Difference, auc_interval, compare_aucs
from msi_core.statistics.binomial import share
from msi_core.statistics.cohort import Cohort, Estimate, Floats, Mask
from msi_core.statistics.logistic import fit_logistic
from msi_core.statistics.predictive import Performance, at_sensitivities, of_fixed_rule
from msi_core.statistics.ranking import Ranking, Tally
from msi_screen.evaluation import clinical
from msi_screen.evaluation.covariates import Covariate
from msi_screen.evaluation.inputs import Accounting, ScoredTable
from msi_screen.pages.content import SYNTHETIC, Banner
from msi_screen.triage import Triage


@dataclass(frozen=True)
class CalibrationBin:
    n: int
    mean_score: float
    rate: Estimate


@dataclass(frozen=True)
class Reliability:
    """How well the scores serve as probabilities."""

    mean_score: float
    brier: Estimate
    brier_of_prevalence: float
    slope: Estimate | None
    intercept: Estimate | None
    bins: list[CalibrationBin]


@dataclass(frozen=True)
class Comparison:
    """The score and a second one, on the cases that have both."""

    name: str
    n: int
    positives: int
    unpaired: int
    first_auc: Estimate
    second_auc: Estimate
    auc_difference: Difference
    pearson_r: Estimate | None


@dataclass(frozen=True)
class Undecided:
    """Scored cases that a run neither flagged nor cleared. Its flags are measured on the rest."""

    positives: int = 0
    negatives: int = 0

    @property
    def cases(self) -> int:
        return self.positives + self.negatives


@dataclass(frozen=True)
class Metrics:
    """`n` counts the analysed rows: those with a score and a label of MSI-H or MSS."""

    n: int
    positives: int
    auc: float
    auc_ci: Interval
    patients: int
    positive_patients: int
    prevalence: float
    average_precision: Estimate
    weighted: bool
    synthetic: bool
    warnings: list[Banner]
    accounting: Accounting
    operating_points: list[Performance]
    undecided: Undecided
    calibration: Reliability | None
    subgroups: dict[str, list[clinical.Subgroup]]
    cohort: dict[str, clinical.Characteristic]
    regression: clinical.Regression | None
    against_gleason: clinical.AgainstGrade | None
    comparison: Comparison | None


def measure(
    scored: ScoredTable,
    covariates: Sequence[Covariate],
    *,
    sensitivities: Sequence[float],
    prevalence: float,
    threshold: float | None,
    comparison: Comparison | None,
    synthetic: bool,
) -> Metrics:
    cohort = scored.cohort
    auc, ranking = auc_interval(cohort), Ranking(cohort)
    points = at_sensitivities(cohort, sensitivities, prevalence)
    flags, undecided = _flags(scored, threshold), Undecided()
    if flags:
        labels = cohort.labels[~flags.decided]
        undecided = Undecided(int(labels.sum()), int((~labels).sum()))
        cases, flagged = cohort.subset(flags.decided), flags.flagged[flags.decided]
        if cases.has_both_classes:
            rule = "Run’s flags" if threshold is None else "Set threshold"
            points.append(of_fixed_rule(cases, flagged, prevalence, rule=rule, threshold=threshold))
    return Metrics(
        n=len(cohort.scores),
        positives=int(cohort.labels.sum()),
        auc=auc.value,
        auc_ci=auc.ci,
        patients=cohort.count_patients(),
        positive_patients=cohort.count_patients(cohort.labels),
        prevalence=cohort.prevalence,
        average_precision=Estimate.from_resamples(
            ranking.observed.average_precision()[0], ranking.resample(Tally.average_precision)
        ),
        weighted=scored.weighting is not None,
        synthetic=synthetic,
        warnings=[SYNTHETIC] * synthetic + _warnings(scored, covariates, auc, undecided),
        accounting=scored.accounting,
        operating_points=points,
        undecided=undecided,
        calibration=_reliability(cohort) if clinical.is_probability(cohort.scores) else None,
        subgroups={
            covariate.column: [
                clinical.measure_subgroup(cohort, name, inside, flags)
                for name, inside in _with_unknown(covariate).items()
            ]
            for covariate in covariates
        },
        cohort={covariate.column: clinical.describe(cohort, covariate) for covariate in covariates},
        regression=clinical.regress(cohort, covariates),
        against_gleason=clinical.against_grade(cohort, covariates),
        comparison=comparison,
    )


def compare_in_pairs(cohort: Cohort, second_scores: Floats, name: str) -> Comparison:
    """`second_scores` has NaN for a case that lacks one."""
    paired = np.isfinite(second_scores)
    first, second = cohort.subset(paired), second_scores[paired]
    if not first.has_both_classes:
        raise InputError(
            f"cannot compare with {name}: the {paired.sum()} labelled cases that have both "
            "scores must hold both MSI-H and MSS"
        )
    first_auc, second_auc, difference = compare_aucs(first, second)
    return Comparison(
        name=name,
        n=len(second),
        positives=int(first.labels.sum()),
        unpaired=int((~paired).sum()),
        first_auc=first_auc,
        second_auc=second_auc,
        auc_difference=difference,
        pearson_r=pearson_r(first, second),
    )


def _with_unknown(covariate: Covariate) -> dict[str, Mask]:
    unknown = ~covariate.known
    return covariate.subgroups | ({"Unknown": unknown} if unknown.any() else {})


def _flags(scored: ScoredTable, threshold: float | None) -> clinical.Flags | None:
    """From the threshold that was given or, for a run's own table, as the run gave them."""
    if threshold is not None:
        return clinical.Flags(scored.cohort.scores >= threshold, np.ones_like(scored.cohort.labels))
    triage = np.array(scored.cells("triage"))
    decided = np.isin(triage, (Triage.FLAGGED, Triage.NOT_FLAGGED))
    if scored.columns.score == "score" and decided.any():
        return clinical.Flags(triage == Triage.FLAGGED, decided)
    return None


def _reliability(cohort: Cohort) -> Reliability:
    observed, resampled = cohort.totals(
        (cohort.scores - cohort.labels) ** 2, np.ones_like(cohort.scores)
    )
    logits = clinical.log_odds(cohort.scores)
    fit = fit_logistic([logits], cohort.labels, weights=cohort.weights, patients=cohort.patients)
    rarer_class = min(cohort.labels.sum(), (~cohort.labels).sum())
    levels = np.linspace(0, 1, np.clip(rarer_class // 5, 3, 10) + 1)[1:-1]
    bin_of_case = np.digitize(cohort.scores, cohort.score_quantiles(levels), right=True)
    return Reliability(
        mean_score=_mean_score(cohort),
        brier=Estimate.from_resamples(observed[0] / observed[1], resampled[0] / resampled[1]),
        brier_of_prevalence=cohort.prevalence * (1 - cohort.prevalence),
        slope=fit.estimate(1) if fit else None,
        intercept=fit.estimate(0) if fit else None,
        bins=[_bin(cohort.subset(bin_of_case == index)) for index in np.unique(bin_of_case)],
    )


def _bin(cases: Cohort) -> CalibrationBin:
    rate = share(cases, cases.labels, among=np.ones_like(cases.labels))
    return CalibrationBin(len(cases.scores), _mean_score(cases), rate)


def _mean_score(cohort: Cohort) -> float:
    return float(np.average(cohort.scores, weights=cohort.weights))


def _warnings(
    scored: ScoredTable, covariates: Sequence[Covariate], auc: Estimate, undecided: Undecided
) -> list[Banner]:
    """What a reader must know before believing the figures."""
    cohort, unscored = scored.cohort, scored.accounting.unscored_positives
    warnings = []
    if scored.lean_to_top:
        text = f"Sensitivities here may be far too high, as {scored.lean_to_top}."
        warnings.append(Banner("Labels favour high scores", text))
    if undecided.cases:
        text = (
            f"The run neither flagged nor cleared {undecided.positives:,} MSI-H and "
            f"{undecided.negatives:,} MSS cases that have a score. Its flags are measured on the "
            "other cases alone, if those hold both classes."
        )
        warnings.append(Banner("Unvalidated or incomplete cases", text))
    elif Triage.UNVALIDATED in scored.cells("triage"):
        text = "The run could not flag some or all of these cases. This report sets no threshold."
        warnings.append(Banner("Unvalidated model", text))
    positives, negatives = (cohort.count_patients(side) for side in (cohort.labels, ~cohort.labels))
    if min(positives, negatives) < FEW_PATIENTS:
        text = f"With {positives:,} MSI-H and {negatives:,} MSS, every figure is a rough one."
        warnings.append(Banner("Few patients", text))
    if auc.ci[1] < 0.5:
        text = "MSS cases score higher than MSI-H cases. Check the labels and the score column."
        warnings.append(Banner("Worse than chance", text))
    if unscored:
        total = unscored + int(cohort.labels.sum())
        text = f"No score for {unscored:,} of {total:,} MSI-H cases. No threshold finds those."
        warnings.append(Banner("MSI-H cases without a score", text))
    for covariate in covariates:
        if covariate.unreadable:
            examples = ", ".join(f"“{cell}”" for cell in covariate.unreadable[:3])
            text = f"Unclear or ambiguous values, such as {examples}, count as unknown."
            warnings.append(Banner(covariate.title, text))
    return warnings
