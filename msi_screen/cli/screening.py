"""`run` and `segment`."""

from pathlib import Path
from typing import Annotated

import typer

from msi_screen.cli.app import Config, OutFolder, Precision, Scheduler, Workers, app
from msi_screen.cli.statuses import SOME_INPUT_FAILED
from msi_screen.cli.terminal import console, print_table, progress_bars

Inputs = Annotated[
    list[Path],
    typer.Argument(metavar="INPUT...", help="Slides, folders of slides, or case sheets."),
]
Mpp = Annotated[
    float | None,
    typer.Option(metavar="X", help="Microns per pixel, for files that state no plausible value."),
]


@app.command()
def run(
    inputs: Inputs,
    out: Annotated[Path, typer.Option(metavar="RUN", help="The run folder: new, or to resume.")],
    model: Annotated[
        str | None,
        typer.Option(metavar="MODEL", help="A slide model's folder or name. Default: starter."),
    ] = None,
    mpp: Mpp = None,
    loci: Annotated[
        Path | None, typer.Option(metavar="LIST", help="Microsatellites, for cases with reads.")
    ] = None,
    reference: Annotated[
        Path | None, typer.Option(metavar="FASTA", help="The genome, for CRAM files.")
    ] = None,
    capacity: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="Pick at most N cases for sequencing.")
    ] = None,
    audit: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="Also pick this random share of unflagged cases."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only check the inputs, and estimate time and disk.")
    ] = False,
    precision: Precision = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    config: Config = None,
) -> None:
    """Score slides, call any reads, and write the worklist. Run it again to do only what is new."""
    from msi_core.settings import load_settings
    from msi_screen.cli import run_report
    from msi_screen.settings import RunSettings

    settings = load_settings(
        RunSettings,
        config,
        model=Path(model) if model and Path(model).is_dir() else model,
        mpp=mpp,
        loci=loci,
        reference=reference,
        capacity=capacity,
        audit_share=audit,
        workers=workers,
        precision=precision and precision.value,
        scheduler=scheduler,
    )
    if dry_run:
        from msi_screen import rehearsal

        with progress_bars() as progress:
            estimate = rehearsal.dry_run(inputs, out, settings, progress=progress)
        run_report.print_estimate(estimate)
        raise typer.Exit(SOME_INPUT_FAILED if estimate.faults else 0)
    from msi_screen import orchestrator

    with progress_bars() as progress:
        report = orchestrator.run(inputs, out, settings, progress=progress)
    run_report.print_report(report, out)
    raise typer.Exit(SOME_INPUT_FAILED if report.failures else 0)


@app.command()
def segment(
    inputs: Inputs,
    out: OutFolder,
    mpp: Mpp = None,
    precision: Precision = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    config: Config = None,
) -> None:
    """Write tissue and marker masks for slides, or for PNG and JPEG overviews."""
    from msi_core.settings import load_settings
    from msi_screen import segmentation
    from msi_screen.settings import RunSettings

    settings = load_settings(
        RunSettings,
        config,
        mpp=mpp,
        workers=workers,
        precision=precision and precision.value,
        scheduler=scheduler,
    )
    with progress_bars() as progress:
        rows = segmentation.segment(inputs, out, settings, progress=progress)
    others = [(row.slide_id, row.status, row.reason) for row in rows if row.status != "segmented"]
    if others:
        print_table(("file", "status", "reason"), others)
    console.print(
        f"Masks written to {out}: {len(rows) - len(others)}, listed in {segmentation.TABLE}"
    )
    raise typer.Exit(SOME_INPUT_FAILED if any(row.status == "failed" for row in rows) else 0)
