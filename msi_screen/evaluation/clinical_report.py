"""The validation report's sections on the clinical columns."""

from collections.abc import Sequence

from msi_core.statistics.auc import Difference
from msi_core.statistics.cohort import Cohort
from msi_screen.columns import CLINICAL
from msi_screen.evaluation import figures
from msi_screen.evaluation.clinical import (
    MIN_PATIENTS_A_TERM,
    AgainstGrade,
    Characteristic,
    Regression,
    Subgroup,
)
from msi_screen.evaluation.covariates import Covariate
from msi_screen.evaluation.metrics import Metrics
from msi_screen.pages.content import Block, DataTable, Section, Subheading
from msi_screen.pages.wording import decimal, estimate_cell, interval, p_value, percent, significant

_Rows = list[Sequence[object] | Subheading]


def sections(cohort: Cohort, covariates: Sequence[Covariate], metrics: Metrics) -> list[Section]:
    if not covariates:
        text = (
            "There is no subgroup analysis, cohort table or regression, as no case has a value "
            f"for any of: {', '.join(CLINICAL)}. Name other columns with --subgroup."
        )
        return [Section("Subgroups", [text])]
    return [
        _subgroups(cohort, covariates, metrics),
        _cohort(cohort, metrics),
        Section("Added value", [*_grade(metrics.against_gleason), _regression(metrics.regression)]),
    ]


def difference_verdict(difference: Difference) -> str:
    if difference.ci[0] > 0:
        return "higher than"
    return "lower than" if difference.ci[1] < 0 else "not shown to differ from"


def grade_verdict(result: AgainstGrade) -> str:
    grade = result.title.replace("Grade", "grade")
    text = f"Its AUC is {difference_verdict(result.auc_difference)} that of the {grade} alone."
    if result.added_value_p is None:
        return text
    adds = "adds" if result.added_value_p < 0.05 else "is not shown to add"
    return f"{text} In a logistic model, it {adds} information to the {grade}."


def _subgroups(cohort: Cohort, covariates: Sequence[Covariate], metrics: Metrics) -> Section:
    columns = ["Subgroup", "Cases", "MSI-H", "AUC", "Mann-Whitney p"]
    footnote = (
        "Intervals are 95%. The test compares the scores of MSI-H and MSS patients. A subgroup "
        "with only one class has no AUC. Some differences among subgroups will arise by chance."
    )
    last_point = metrics.operating_points[-1]
    if last_point.target_sensitivity is None:
        columns += ["Sensitivity", "Specificity"]
        footnote += f" Sensitivity and specificity are for the rule “{last_point.rule}”."
        if metrics.undecided.cases:
            columns.append("Undecided")
            footnote += " They leave out the undecided: cases that it neither flagged nor cleared."
    rows: _Rows = []
    pictures = []
    for covariate in covariates:
        results = metrics.subgroups[covariate.column]
        rows.append(Subheading([covariate.title, *[""] * (len(columns) - 1)]))
        rows += [_subgroup_row(group)[: len(columns)] for group in results]
        if picture := figures.subgroups(cohort, covariate, results):
            pictures.append(picture)
    table = DataTable(columns, rows, "Performance within each subgroup.", footnote)
    return Section("Subgroups", [table, *pictures])


def _subgroup_row(group: Subgroup) -> list[object]:
    return [
        group.name,
        group.n,
        f"{group.positives:,} ({percent(group.positives / group.n)})",
        estimate_cell(group.auc),
        p_value(group.mann_whitney_p),
        estimate_cell(group.sensitivity, percent),
        estimate_cell(group.specificity, percent),
        group.undecided,
    ]


def _cohort(cohort: Cohort, metrics: Metrics) -> Section:
    negatives = cohort.count_patients(~cohort.labels)
    table = DataTable(
        [
            "Characteristic",
            f"MSI-H (N = {metrics.positive_patients:,})",
            f"MSS (N = {negatives:,})",
            "p",
            "Test",
        ],
        [row for part in metrics.cohort.values() for row in _characteristic_rows(part)],
        "The patients, by MSI status.",
        "Median (interquartile range), or patients (share of those with a known value).",
    )
    return Section("Cohort", [table])


def _characteristic_rows(part: Characteristic) -> _Rows:
    test = part.significance
    outcome = [p_value(test.p_value), test.test] if test else [None, ""]
    medians = [_median(side) for side in part.quartiles] if part.quartiles else ["", ""]
    rows: _Rows = [Subheading([part.title, *medians, *outcome])]
    totals = [sum(side) for side in zip(*part.counts.values(), strict=True)]
    for level, counts in part.counts.items():
        cells = [
            f"{count:,} ({percent(count / total)})" if total else None
            for count, total in zip(counts, totals, strict=True)
        ]
        rows.append([level, *cells, "", ""])
    if any(part.unknown):
        rows.append(["Unknown", *part.unknown, "", ""])
    return rows


def _median(quartiles: Sequence[float]) -> str | None:
    if not quartiles:
        return None
    low, median, high = map(significant, quartiles)
    return f"{median} ({low} to {high})"


def _grade(result: AgainstGrade | None) -> list[Block]:
    if result is None:
        return ["The score is not compared with Gleason, which is not known for both classes."]
    difference = result.auc_difference
    rows: _Rows = [
        ["AUC of the score", result.score_auc.value, interval(result.score_auc.ci), ""],
        [f"AUC of {result.title} alone", result.grade_auc.value, interval(result.grade_auc.ci), ""],
        ["Difference", difference.value, interval(difference.ci), p_value(difference.p_value)],
        [
            f"Score added to {result.title} (likelihood ratio)",
            "",
            "",
            p_value(result.added_value_p),
        ],
    ]
    caption = (
        f"The score against {result.title} alone, in the {result.n:,} cases "
        f"({result.positives:,} MSI-H) that have both."
    )
    return [DataTable(["Measure", "Value", "95% CI", "p"], rows, caption)]


def _odds(ratio: float) -> str:
    return decimal(ratio, 2) if 0.01 <= ratio < 100 else significant(ratio)


def _regression(result: Regression | None) -> Block:
    if result is None:
        return (
            "No multivariable model could be fitted. It needs a clinical column that varies and "
            f"is mostly known, and {MIN_PATIENTS_A_TERM} patients of each class for every term."
        )
    footnote = (
        "Wald intervals. Each odds ratio is adjusted for all the other terms. A score between 0 "
        "and 1 enters as its log-odds."
    )
    if result.firth:
        footnote += " A term separates the classes, so Firth’s penalised likelihood is used."
    if result.left_out:
        reasons = "; ".join(f"{title} ({reason})" for title, reason in result.left_out.items())
        footnote += f" Left out: {reasons}."
    return DataTable(
        ["Term", "Odds ratio", "95% CI", "p"],
        [
            [
                term.name,
                _odds(term.odds_ratio.value),
                interval(term.odds_ratio.ci, _odds),
                p_value(term.p_value),
            ]
            for term in result.terms
        ],
        f"Multivariable logistic regression for MSI-H, in the {result.patients:,} patients "
        f"({result.positives:,} MSI-H) with every term known.",
        footnote,
    )
