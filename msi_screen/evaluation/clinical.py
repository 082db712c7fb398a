"""The score beside the clinical columns: subgroups, the cohort table and regression."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from msi_core.statistics.association import Significance, contingency_test, rank_sum_test
from msi_core.statistics.auc import Difference, auc_interval, compare_aucs
from msi_core.statistics.binomial import share
from msi_core.statistics.cohort import Cohort, Estimate, Floats, Mask
from msi_core.statistics.logistic import fit_logistic, independent
from msi_screen.evaluation.covariates import Covariate

MIN_PATIENTS_A_TERM = 5
"""Of the rarer class. With fewer, a regression's odds ratios mostly describe noise."""


@dataclass(frozen=True)
class Flags:
    """What a fixed rule said of each case. A run may neither flag a case nor clear it."""

    flagged: Mask
    decided: Mask


@dataclass(frozen=True)
class Subgroup:
    name: str
    n: int
    positives: int
    auc: Estimate | None
    mann_whitney_p: float | None
    sensitivity: Estimate | None
    """Under a set threshold or a run's flags, like `specificity`."""
    specificity: Estimate | None
    undecided: int
    """The cases that those two leave out, as the run neither flagged nor cleared them."""


@dataclass(frozen=True)
class Characteristic:
    """A part of the cohort table. Each pair is for MSI-H and then MSS patients."""

    title: str
    counts: dict[str, tuple[int, int]]
    quartiles: tuple[list[float], list[float]] | None
    unknown: tuple[int, int]
    significance: Significance | None


@dataclass(frozen=True)
class Term:
    name: str
    odds_ratio: Estimate
    p_value: float


@dataclass(frozen=True)
class Regression:
    patients: int
    positives: int
    firth: bool
    terms: list[Term]
    left_out: dict[str, str]
    """The reason, for each covariate that is not in the model."""


@dataclass(frozen=True)
class AgainstGrade:
    """The score beside Gleason, on the cases that have both."""

    title: str
    n: int
    positives: int
    score_auc: Estimate
    grade_auc: Estimate
    auc_difference: Difference
    added_value_p: float | None
    """The likelihood-ratio test of grade and score against grade alone, given enough patients."""


@dataclass(frozen=True)
class Patients:
    """One entry for each patient and label, since tests take their entries to be independent."""

    cases: NDArray[np.intp]
    """The case whose clinical values are used: the patient's first that has them."""
    labels: Mask
    mean_scores: Floats

    @classmethod
    def of(cls, cohort: Cohort, among: Mask, scores: Floats | None = None) -> Patients:
        cases = np.flatnonzero(among)
        keys = 2 * cohort.patients[cases] + cohort.labels[cases]
        _, first, entry = np.unique(keys, return_index=True, return_inverse=True)
        sums = np.bincount(entry, (cohort.scores if scores is None else scores)[cases])
        return cls(cases[first], cohort.labels[cases[first]], sums / np.bincount(entry))

    @property
    def counts(self) -> tuple[int, int]:
        return int(self.labels.sum()), int((~self.labels).sum())


def is_probability(scores: Floats) -> bool:
    return bool(scores.min() >= 0 and scores.max() <= 1)


def log_odds(scores: Floats) -> Floats:
    """A probability on the scale of a logistic model. Other scores are left as they are."""
    return np.asarray(logit(np.clip(scores, 1e-6, 1 - 1e-6))) if is_probability(scores) else scores


def measure_subgroup(cohort: Cohort, name: str, inside: Mask, flags: Flags | None) -> Subgroup:
    cases, patients = cohort.subset(inside), Patients.of(cohort, inside)
    scores = patients.mean_scores
    test = rank_sum_test(scores[patients.labels], scores[~patients.labels])
    sensitivity = specificity = None
    if flags:
        decided = flags.decided[inside]
        is_right = flags.flagged[inside] == cases.labels
        sensitivity, specificity = (
            share(cases, is_right, among=side) if side.any() else None
            for side in (decided & cases.labels, decided & ~cases.labels)
        )
    return Subgroup(
        name=name,
        n=len(cases.scores),
        positives=int(cases.labels.sum()),
        auc=auc_interval(cases) if cases.has_both_classes else None,
        mann_whitney_p=test.p_value if test else None,
        sensitivity=sensitivity,
        specificity=specificity,
        undecided=int(np.sum(inside & ~flags.decided)) if flags else 0,
    )


def describe(cohort: Cohort, covariate: Covariate) -> Characteristic:
    everyone = Patients.of(cohort, np.ones_like(cohort.labels)).counts
    known = Patients.of(cohort, covariate.known)
    positives, negatives = known.cases[known.labels], known.cases[~known.labels]
    unknown = everyone[0] - len(positives), everyone[1] - len(negatives)
    if covariate.levels is None and covariate.numbers is not None:
        first, second = covariate.numbers[positives], covariate.numbers[negatives]
        quartiles = _quartiles(first), _quartiles(second)
        return Characteristic(covariate.title, {}, quartiles, unknown, rank_sum_test(first, second))
    counts = {
        name: (int(inside[positives].sum()), int(inside[negatives].sum()))
        for name, inside in (covariate.levels or {}).items()
    }
    test = contingency_test(*zip(*counts.values(), strict=True))
    return Characteristic(covariate.title, counts, None, unknown, test)


def regress(cohort: Cohort, covariates: Sequence[Covariate]) -> Regression | None:
    """The score and as many covariates, in order, as the cases can support."""
    scores = log_odds(cohort.scores)
    used: list[Covariate] = []
    left_out = {}
    complete = np.ones_like(cohort.labels)
    for covariate in covariates:
        patients = Patients.of(cohort, complete & covariate.known, scores)
        if len(patients.cases) < cohort.count_patients() / 2:
            left_out[covariate.title] = "unknown for too many patients"
            continue
        terms = _terms(patients, [*used, covariate])
        if min(patients.counts) < MIN_PATIENTS_A_TERM * len(terms):
            left_out[covariate.title] = "too few patients of a class for so many terms"
        elif not _terms_of(covariate, patients) or not independent(list(terms.values())):
            left_out[covariate.title] = "does not vary, or repeats other terms"
        else:
            used.append(covariate)
            complete &= covariate.known
    patients = Patients.of(cohort, complete, scores)
    terms = _terms(patients, used)
    fit = fit_logistic(list(terms.values()), patients.labels) if used else None
    if fit is None:
        return None
    return Regression(
        patients=len(patients.cases),
        positives=patients.counts[0],
        firth=fit.firth,
        terms=[Term(name, fit.odds_ratio(i), fit.p_value(i)) for i, name in enumerate(terms, 1)],
        left_out=left_out,
    )


def against_grade(cohort: Cohort, covariates: Sequence[Covariate]) -> AgainstGrade | None:
    grade = next((covariate for covariate in covariates if covariate.is_grade), None)
    if grade is None or grade.numbers is None:
        return None
    graded, grades = cohort.subset(grade.known), grade.numbers[grade.known]
    if not graded.has_both_classes:
        return None
    patients = Patients.of(cohort, grade.known, log_odds(cohort.scores))
    score_term, grade_term = _terms(patients, [grade]).values()
    alone = fit_logistic([grade_term], patients.labels)
    together = fit_logistic([grade_term, score_term], patients.labels)
    enough = min(patients.counts) >= 2 * MIN_PATIENTS_A_TERM
    score_auc, grade_auc, difference = compare_aucs(graded, grades)
    return AgainstGrade(
        title=grade.title,
        n=len(grades),
        positives=int(graded.labels.sum()),
        score_auc=score_auc,
        grade_auc=grade_auc,
        auc_difference=difference,
        added_value_p=together.p_value_against(alone) if enough and together and alone else None,
    )


def _quartiles(values: Floats) -> list[float]:
    return list(np.quantile(values, (0.25, 0.5, 0.75)).tolist()) if values.size else []


def _terms(patients: Patients, covariates: Sequence[Covariate]) -> dict[str, Floats]:
    terms = {"Score, per SD": _standard(patients.mean_scores)}
    for covariate in covariates:
        terms |= _terms_of(covariate, patients)
    return terms


def _terms_of(covariate: Covariate, patients: Patients) -> dict[str, Floats]:
    if covariate.numbers is not None:
        values = covariate.numbers[patients.cases]
        if covariate.is_grade:
            return {f"{covariate.title}, per point": values - values.mean()}
        return {f"{covariate.title}, per SD of {values.std():.3g}": _standard(values)}
    levels = {name: inside[patients.cases] for name, inside in covariate.subgroups.items()}
    commonest = max(levels, key=lambda name: levels[name].sum())
    return {
        f"{covariate.title}: {name}, against {commonest}": inside.astype(np.float64)
        for name, inside in levels.items()
        if name != commonest and inside.any()
    }


def _standard(values: Floats) -> Floats:
    return np.asarray((values - values.mean()) / (values.std() or 1.0))
