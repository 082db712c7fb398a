"""The validation report's sections on the score itself, and their order."""

from collections.abc import Sequence

from msi_core.statistics.auc import FEW_PATIENTS
from msi_core.statistics.cohort import RESAMPLES, Estimate, Floats
from msi_core.statistics.predictive import Performance, Predictive
from msi_screen.evaluation import clinical_report, figures
from msi_screen.evaluation.clinical_report import difference_verdict
from msi_screen.evaluation.covariates import Covariate
from msi_screen.evaluation.inputs import ScoredTable
from msi_screen.evaluation.metrics import Comparison, Metrics
from msi_screen.pages.content import Block, Cell, DataTable, KeyFigure, KeyFigures, Section
from msi_screen.pages.wording import decimal, estimate_cell, interval, p_value, percent, significant


def report_sections(
    scored: ScoredTable,
    covariates: Sequence[Covariate],
    metrics: Metrics,
    *,
    second_scores: Floats | None,
    notes: Sequence[str],
    extra: Sequence[Section],
) -> list[Section]:
    sections = [
        _summary(scored, metrics, notes),
        _operating_points(metrics),
        _calibration(scored, metrics),
    ]
    if metrics.comparison and second_scores is not None:
        sections.append(_comparison(scored, second_scores, metrics.comparison))
    return [
        *sections,
        *clinical_report.sections(scored.cohort, covariates, metrics),
        _accounting(scored, metrics),
        *extra,
        _methods(scored, metrics),
    ]


def _summary(scored: ScoredTable, metrics: Metrics, notes: Sequence[str]) -> Section:
    precision, rows = metrics.average_precision, metrics.accounting.rows
    key_figures = [
        KeyFigure("AUC", decimal(metrics.auc), f"95% CI {interval(metrics.auc_ci)}"),
        KeyFigure(
            "Average precision", decimal(precision.value), f"95% CI {interval(precision.ci)}"
        ),
        KeyFigure(
            "Cases analysed", f"{metrics.n:,}", f"of {rows:,} rows; {metrics.patients:,} patients"
        ),
        KeyFigure("MSI-H", f"{metrics.positives:,}", f"prevalence {percent(metrics.prevalence)}"),
    ]
    findings = [
        "The score ranks MSI-H cases above MSS cases better than chance."
        if metrics.auc_ci[0] > 0.5
        else "These cases do not show that the score ranks MSI-H above MSS better than chance."
    ]
    if scored.weighting:
        findings.append(f"Cases are weighted {scored.weighting}.")
    if metrics.against_gleason:
        findings.append(clinical_report.grade_verdict(metrics.against_gleason))
    if fixed := [point for point in metrics.operating_points if not point.target_sensitivity]:
        findings.append(_rule_sentence(fixed[0], metrics.undecided.cases))
    picture = figures.discrimination(scored.cohort, metrics)
    return Section("Summary", [KeyFigures(key_figures), " ".join(findings), *notes, picture])


def _rule_sentence(point: Performance, undecided: int) -> str:
    sensitivity, specificity = (
        f"{percent(rate.value)} ({interval(rate.ci, percent)})"
        for rate in (point.sensitivity, point.specificity)
    )
    rule = "As the run flagged" if point.threshold is None else f"At {point.threshold:g} and above"
    among = f", leaving out {undecided:,} cases that it neither flagged nor cleared"
    rates = f"sensitivity is {sensitivity} and specificity {specificity}"
    return f"{rule}, {rates}{among if undecided else ''}."


def _found_cell(point: Performance, all_positives: int) -> Cell:
    positives = point.true_positives + point.false_negatives
    in_all = f"of {all_positives:,} in all" if positives < all_positives else ""
    return Cell(f"{point.true_positives:,} of {positives:,}", in_all)


def _operating_points(metrics: Metrics) -> Section:
    points = metrics.operating_points
    unscored = metrics.accounting.unscored_positives
    given = points[0].at_prevalence.prevalence
    yields = ["PPV", "NPV", "Tests per case found"]
    footnote = (
        "Intervals are 95%. A case is flagged at or above the threshold. A target’s threshold is "
        "the highest that reaches it in these cases, so new cases may fall short of it."
    )
    if unscored:
        footnote += f" Only “in all” includes the {unscored:,} MSI-H without a score."
    if undecided := metrics.undecided.cases:
        footnote += (
            f" The run’s flags leave out {undecided:,} unvalidated or incomplete cases "
            f"({metrics.undecided.positives:,} MSI-H)."
        )
    in_cohort = DataTable(
        ["Rule", "Flagged", "Found", "Sensitivity", "Specificity", *yields],
        [
            [
                Cell(point.rule, "" if point.threshold is None else f"≥ {point.threshold:g}"),
                point.true_positives + point.false_positives,
                _found_cell(point, metrics.positives + unscored),
                estimate_cell(point.sensitivity, percent),
                estimate_cell(point.specificity, percent),
                *_yield_cells(point.in_cohort),
            ]
            for point in points
        ],
        f"Performance in these cases, of which {percent(metrics.prevalence)} are MSI-H.",
        footnote,
    )
    projected = DataTable(
        ["Rule", "Flagged per 1,000", "Found per 1,000", "Missed per 1,000", *yields],
        [[p.rule, *_per_thousand(p), *_yield_cells(p.at_prevalence)] for p in points],
        f"The same rules in a population with {percent(given)} MSI-H.",
        "This takes sensitivity and specificity to carry over to that population. Testing "
        f"everyone takes {1 / given:,.1f} tests per case found.",
    )
    return Section("Operating points", [in_cohort, projected])


def _yield_cells(values: Predictive) -> list[object]:
    return [
        estimate_cell(values.ppv, percent),
        estimate_cell(values.npv, percent),
        estimate_cell(values.tests_per_case_found, lambda tests: decimal(tests, 1)),
    ]


def _per_thousand(point: Performance) -> list[str]:
    positives = 1000 * point.at_prevalence.prevalence
    found = positives * point.sensitivity.value
    flagged = 1000 * point.at_prevalence.share_flagged
    return [decimal(flagged, 0), decimal(found, 1), decimal(positives - found, 1)]


def _calibration(scored: ScoredTable, metrics: Metrics) -> Section:
    result = metrics.calibration
    picture = figures.calibration(scored.cohort, result)
    if result is None:
        text = "The scores do not lie between 0 and 1, so they are not judged as probabilities."
        return Section("Calibration", [text, picture])
    rows: list[list[object]] = [
        ["Mean score", f"{decimal(metrics.prevalence)}, the prevalence", result.mean_score, None],
        [
            "Brier score",
            f"Below {significant(result.brier_of_prevalence)}, that of the prevalence alone",
            significant(result.brier.value),
            interval(result.brier.ci, significant),
        ],
        _row("Slope", "1; below it, the scores are too extreme", estimate=result.slope),
        _row("Intercept", "0", estimate=result.intercept),
    ]
    table = DataTable(
        ["Measure", "Ideal", "Value", "95% CI"],
        rows,
        "The scores as probabilities.",
        "Slope and intercept are those of a logistic regression of status on the score’s log-odds.",
        text_columns=2,
    )
    return Section("Calibration", [picture, table])


def _row(*names: str, estimate: Estimate | None) -> list[object]:
    return [*names, *([estimate.value, interval(estimate.ci)] if estimate else [None, None])]


def _comparison(scored: ScoredTable, second_scores: Floats, result: Comparison) -> Section:
    name = scored.columns.score
    unpaired = f", and {result.unpaired:,} lack the second" if result.unpaired else ""
    text = (
        f"{result.n:,} cases ({result.positives:,} MSI-H) have both scores{unpaired}. "
        f"The AUC of “{name}” is "
        f"{difference_verdict(result.auc_difference)} that of “{result.name}”."
    )
    rows = [
        [*_row(f"AUC of “{name}”", estimate=result.first_auc), ""],
        [*_row(f"AUC of “{result.name}”", estimate=result.second_auc), ""],
        [
            *_row("Difference", estimate=result.auc_difference),
            p_value(result.auc_difference.p_value),
        ],
        [*_row("Pearson R", estimate=result.pearson_r), ""],
    ]
    table = DataTable(["Measure", "Value", "95% CI", "p"], rows, "The two scores, in pairs.")
    picture = figures.comparison(scored.cohort, second_scores, name, result)
    return Section("Paired comparison", [text, picture, table])


def _accounting(scored: ScoredTable, metrics: Metrics) -> Section:
    counts = metrics.accounting
    parts = {
        "Analysed: MSI-H": metrics.positives,
        "Analysed: MSS": metrics.n - metrics.positives,
        "Left out: MSI-H without a score": counts.unscored_positives,
        "Left out: MSS without a score": counts.unscored_negatives,
        "Left out: equivocal or MSI-L": counts.equivocal,
        "Left out: no label": counts.no_label,
        "All rows": counts.rows,
    }
    rows = [[name, count, percent(count / counts.rows)] for name, count in parts.items()]
    caption = f"What became of each row of {scored.table.path.name}."
    return Section("Rows", [DataTable(["Outcome", "Rows", "Share"], rows, caption)])


def _methods(scored: ScoredTable, metrics: Metrics) -> Section:
    columns = scored.columns
    patients = (
        f"Patients are told apart by the column “{scored.patient_column}”."
        if scored.patient_column
        else "The table names no patients, so each row is taken to be a different patient."
    )
    blocks: list[Block] = [
        f"Scores are from the column “{columns.score}”, and labels from “{columns.label}”. "
        f"{patients} "
        f"Intervals are 95% percentile intervals of {RESAMPLES:,} seeded bootstrap resamples of "
        f"the {metrics.patients:,} patients, each drawn with all of their cases. With fewer than "
        f"{FEW_PATIENTS} patients in a class, or perfect separation, an AUC’s interval is widened "
        "to cover Newcombe’s score interval. A difference of AUCs is then widened to cover their "
        "two intervals, squared and added, and has no p-value.",
        "A sensitivity’s interval is exact (Clopper-Pearson), and counts a patient once. At a "
        "target, each resample chooses its own threshold. The intervals of specificity, PPV and "
        "NPV cover both that bootstrap and the exact intervals at the stated threshold.",
        "Mann-Whitney tests, the cohort table and regressions take one entry for each patient and "
        "status, with the mean of its scores. Tests are two-sided, and are not adjusted for "
        "multiple comparisons. A table cannot show whether a model was trained on its cases; if "
        "it was, every figure here is too good.",
    ]
    if scored.weighting:
        blocks.append(
            f"Cases are weighted {scored.weighting}. Counts, violins, Mann-Whitney "
            "tests, the cohort table and the regressions on clinical columns are unweighted."
        )
    return Section("Methods", blocks)
