"""`export`."""

from typing import Annotated

import typer

from msi_screen.cli.app import OutFolder, RunArgument, app
from msi_screen.cli.statuses import SOME_INPUT_FAILED
from msi_screen.cli.terminal import console, errors, progress_bars
from msi_screen.exports.formats import Format
from msi_screen.triage import Triage


@app.command()
def export(
    run: RunArgument,
    form: Annotated[Format, typer.Option("--format", help="What to write.")],
    out: OutFolder,
    case: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Only this case. May be repeated.")
    ] = None,
    triage: Annotated[
        list[Triage] | None, typer.Option(help="Only cases with this triage. May be repeated.")
    ] = None,
    crop: Annotated[
        bool, typer.Option(help="--no-crop is for images that QuPath imported with --no-crop.")
    ] = True,
) -> None:
    """Write printable case reports, GeoJSON for QuPath, or FHIR R4 bundles."""
    from msi_screen.exports.export import export_run

    with progress_bars() as progress:
        exported = export_run(
            run, form, out, cases=case or (), triages=triage or (), cropped=crop, progress=progress
        )
    for name, reason in exported.left_out.items():
        errors.print(f"No {name}: {reason}")
    for name, reason in exported.failed.items():
        errors.print(f"Could not make {name}: {reason}", style="red")
    count = len(exported.written)
    console.print(f"Wrote {count:,} {'file' if count == 1 else 'files'} to {out}")
    if exported.failed:
        raise typer.Exit(SOME_INPUT_FAILED)
