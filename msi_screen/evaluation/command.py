"""The function behind `msi-screen evaluate`."""

import math
from collections.abc import Sequence
from pathlib import Path

from pydantic_core import to_json

from msi_core import atomic
from msi_core.errors import InputError
from msi_core.headers import column_key
from msi_screen.columns import CLINICAL
from msi_screen.evaluation import defaults
from msi_screen.evaluation.covariates import Covariate, read_covariate
from msi_screen.evaluation.inputs import Columns, ScoredTable, read_scored_table, read_second_scores
from msi_screen.evaluation.metrics import Metrics, compare_in_pairs, measure
from msi_screen.evaluation.report import report_sections
from msi_screen.pages.content import Section
from msi_screen.pages.render import render_sections

REPORT = "report.html"
METRICS = "metrics.json"


def evaluate(
    table: Path | str,
    out: Path | str,
    *,
    label: str = "label",
    score: str = "score",
    patient: str | None = None,
    weight: str | None = None,
    compare: str | None = None,
    compare_table: Path | str | None = None,
    subgroups: Sequence[str] = (),
    sensitivities: Sequence[float] = defaults.SENSITIVITIES,
    prevalence: float = defaults.PREVALENCE,
    threshold: float | None = None,
    synthetic: bool = False,
    title: str = "Validation report",
    notes: Sequence[str] = (),
    sections: Sequence[Section] = (),
) -> Metrics:
    """Measure a table's scores against its labels, and write `report.html` and `metrics.json`.

    Args:
        table: CSV, TSV or xlsx, with a row for each case. A higher score means MSI-H.
        out: The folder to write to. An earlier report in it is replaced.
        patient: The column of patient IDs. By default `patient_id`, `patient` or `case_id`.
        weight: A column of how many cases each row stands for.
        compare: A second score's column, in `compare_table` if that is given.
        compare_table: Other scores of the same cases; by default in the same column as `score`.
        subgroups: Columns to analyse besides those of `columns.CLINICAL`.
        prevalence: Of the population for which predictive values are also given.
        threshold: One that was set beforehand, to report beside the target sensitivities.
        synthetic: Mark the results as such, even if the table has no `synthetic` column.
        notes: Paragraphs for the summary.
        sections: More sections, which stand before the methods.
    """
    table, out = Path(table), Path(out)
    other = Path(compare_table) if compare_table else None
    atomic.require_writable(out)
    _check_request(sensitivities, prevalence, threshold)
    asked = [column_key(column) for column in subgroups]
    second = column_key(compare or score)
    columns = Columns(
        label=column_key(label),
        score=column_key(score),
        patient=column_key(patient) if patient else None,
        weight=column_key(weight) if weight else None,
        others=[*asked, second] if other is None else asked,
    )
    scored = read_scored_table(table, columns)
    second_scores = comparison = None
    if compare or other:
        second_scores = read_second_scores(scored, second, other)
        name = f"{second} in {_told_apart(other, table)}" if other else second
        comparison = compare_in_pairs(scored.cohort, second_scores, name)
    covariates = _covariates(scored, asked)
    metrics = measure(
        scored,
        covariates,
        sensitivities=sorted(set(sensitivities)),
        prevalence=prevalence,
        threshold=threshold,
        comparison=comparison,
        synthetic=synthetic or scored.synthetic,
    )
    page = render_sections(
        report_sections(
            scored, covariates, metrics, second_scores=second_scores, notes=notes, extra=sections
        ),
        title=title,
        subtitle=f"How well “{columns.score}” finds MSI-H cases in {table.name}",
        banners=metrics.warnings,
    )
    atomic.write_text(out / REPORT, page)
    atomic.write_text(
        out / METRICS, to_json(metrics, indent=1, inf_nan_mode="null").decode() + "\n"
    )
    return metrics


def _check_request(
    sensitivities: Sequence[float], prevalence: float, threshold: float | None
) -> None:
    if not sensitivities or not all(0 < target <= 1 for target in sensitivities):
        raise InputError("each sensitivity must be above 0 and at most 1: write 0.9 for 90%")
    if not 0 < prevalence < 1:
        raise InputError("the prevalence must be between 0 and 1: write 0.023 for 2.3%")
    if threshold is not None and not math.isfinite(threshold):
        raise InputError("the threshold must be a finite number")


def _covariates(scored: ScoredTable, asked: Sequence[str]) -> list[Covariate]:
    """Gleason comes first and the columns asked for next, as a regression may not fit them all."""
    taken = (scored.columns.label, scored.columns.score)
    clinical = [c for c in CLINICAL if c in scored.table.columns and c not in taken]
    columns = dict.fromkeys([*(c for c in clinical if c == "gleason"), *asked, *clinical])
    found = {c: read_covariate(scored.table, c, scored.cells(c)) for c in columns}
    if empty := [column for column in asked if found[column] is None]:
        raise InputError(f"no case with a score and a label has a value for {', '.join(empty)}")
    return [covariate for covariate in found.values() if covariate]


def _told_apart(path: Path, other: Path) -> str:
    """A file's name, with its folder's where two runs' tables have the same name."""
    return f"{path.absolute().parent.name}/{path.name}" if path.name == other.name else path.name
