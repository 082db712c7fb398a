"""The `study` commands of the sequencing assay. They differ only in the study's name."""

from pathlib import Path
from typing import Annotated

import typer

from msi_core.errors import InputError
from msi_screen.cli.app import Config, Cores, OutFolder, Precision, study_app
from msi_screen.cli.confirm import (
    LOCI_OPTION,
    ReadsEncoding,
    ReadsModel,
    Reference,
    confirm_settings,
)
from msi_screen.cli.terminal import console, errors, print_table, progress_bars

_HELP = {
    "dilution": "Reads: dilute each tumour with its own normal.",
    "loci": "Reads: call from fewer and fewer loci.",
    "depth": "Reads: thin both samples to lower depths.",
    "normals": "Reads: compare matched, unmatched and pooled normals.",
    "concordance": "Reads: tabulate the network against the length test.",
}
_SIMULATED = "Without a sheet: the simulated cohort"


def study_reads(
    context: typer.Context,
    out: OutFolder,
    sheet: Annotated[
        Path | None,
        typer.Argument(metavar="[SHEET]", help="Your own pairs. Without it, they are simulated."),
    ] = None,
    loci: Annotated[Path | None, LOCI_OPTION] = None,
    reference: Reference = None,
    level: Annotated[
        list[float] | None,
        typer.Option(help="What this study varies, if not its default levels; repeat it."),
    ] = None,
    cases: Annotated[
        int | None, typer.Option(help="Half MSI, half stable.", rich_help_panel=_SIMULATED)
    ] = None,
    panel_loci: Annotated[
        int | None, typer.Option(help="Loci on the panel.", rich_help_panel=_SIMULATED)
    ] = None,
    depth: Annotated[
        int | None, typer.Option(help="Reads over each base.", rich_help_panel=_SIMULATED)
    ] = None,
    purity: Annotated[
        list[float] | None,
        typer.Option(help="Of the MSI tumours, 0 to 1; repeat it.", rich_help_panel=_SIMULATED),
    ] = None,
    seed: Annotated[
        int | None, typer.Option(help="Another gives other patients.", rich_help_panel=_SIMULATED)
    ] = None,
    model: ReadsModel = None,
    encoding: ReadsEncoding = None,
    precision: Precision = None,
    workers: Cores = None,
    config: Config = None,
) -> None:
    from msi_core.settings import load_settings
    from msi_screen.read_cohorts import read_pairs
    from ngs_msi.caller import Caller
    from ngs_msi.studies.run import OwnCases, Simulated, run_study
    from ngs_msi.weights import find_model

    settings = confirm_settings(config, encoding, precision, workers)
    wishes = {"cases": cases, "loci": panel_loci, "depth": depth, "purities": purity, "seed": seed}
    source: Simulated | OwnCases
    if sheet is None and loci is None:
        source = load_settings(Simulated, None, **wishes)
    elif sheet and loci and all(wish is None for wish in wishes.values()):
        pairs, left_out = read_pairs(sheet, settings)
        source = OwnCases(pairs, loci, reference)
        for case_id, reason in left_out.items():
            errors.print(f"Left out {case_id}: {reason}")
    else:
        raise InputError("give a sheet with --loci, or the options of a simulated cohort, not both")
    caller = Caller(find_model(model), settings.reads, settings.compute)
    with progress_bars() as progress:
        summary = run_study(
            str(context.info_name), source, caller, out, levels=level or (), progress=progress
        )
    shown = [column for column in summary[0] if not column.startswith(("network_", "synthetic"))]
    print_table(shown, ([row[column] for column in shown] for row in summary))
    if any(row["synthetic"] for row in summary):
        console.print("These figures rest on synthetic data, and are no measure of accuracy.")
    console.print(f"Wrote {out}")


for _name, _help in _HELP.items():
    study_app.command(_name, help=_help)(study_reads)
