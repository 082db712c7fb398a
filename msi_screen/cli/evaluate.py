"""`msi-screen evaluate`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from msi_screen.cli.app import OutFolder, app
from msi_screen.cli.terminal import console, errors, print_table
from msi_screen.evaluation import defaults


def _column(text: str) -> Any:
    return typer.Option(metavar="COLUMN", help=text)


@app.command()
def evaluate(
    table: Annotated[
        Path, typer.Argument(metavar="TABLE", help="Scores and labels, such as RUN/cases.csv.")
    ],
    out: OutFolder,
    label: Annotated[str, _column("The true MSI status.")] = "label",
    score: Annotated[str, _column("The score; higher means MSI-H.")] = "score",
    patient: Annotated[
        str | None, _column("Patient IDs. Default: patient_id, patient or case_id.")
    ] = None,
    weight: Annotated[str | None, _column("How many cases each row stands for.")] = None,
    subgroup: Annotated[
        list[str] | None,
        _column("Analyse this besides the usual clinical columns. May be repeated."),
    ] = None,
    compare: Annotated[str | None, _column("A second score, to compare in pairs.")] = None,
    compare_table: Annotated[
        Path | None, typer.Option(metavar="TABLE", help="Take the second score from this table.")
    ] = None,
    sensitivity: Annotated[
        list[float], typer.Option(metavar="S", help="A target sensitivity. May be repeated.")
    ] = list(defaults.SENSITIVITIES),  # noqa: B006
    prevalence: Annotated[
        float, typer.Option(metavar="P", help="Also give predictive values at this prevalence.")
    ] = defaults.PREVALENCE,
    threshold: Annotated[
        float | None, typer.Option(metavar="T", help="Also report this threshold, set beforehand.")
    ] = None,
) -> None:
    """Measure scores against labels, and write a validation report."""
    from msi_screen.evaluation import command
    from msi_screen.pages.wording import interval, percent

    metrics = command.evaluate(
        table,
        out,
        label=label,
        score=score,
        patient=patient,
        weight=weight,
        compare=compare,
        compare_table=compare_table,
        subgroups=subgroup or (),
        sensitivities=sensitivity,
        prevalence=prevalence,
        threshold=threshold,
    )
    for warning in metrics.warnings:
        errors.print(f"{warning.heading}. {warning.text}", style="yellow")
    rows = metrics.accounting
    console.print(
        f"AUC {metrics.auc:.3f} (95% CI {interval(metrics.auc_ci)}) on {metrics.n:,} cases "
        f"({metrics.positives:,} MSI-H) of {metrics.patients:,} patients."
    )
    if metrics.n < rows.rows:
        console.print(
            f"Left out: {rows.no_label:,} without a label, {rows.equivocal:,} equivocal, "
            f"{rows.unscored_positives + rows.unscored_negatives:,} without a score."
        )
    print_table(
        ["Rule", "Threshold", "Sensitivity", "Specificity", "PPV", "NPV"],
        (
            [
                point.rule,
                point.threshold,
                percent(point.sensitivity.value),
                percent(point.specificity.value),
                percent(point.in_cohort.ppv.value),
                percent(point.in_cohort.npv.value),
            ]
            for point in metrics.operating_points
        ),
    )
    console.print(f"Report: {out / command.REPORT}")
