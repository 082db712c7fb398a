"""`confirm` and `loci`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from msi_core.errors import InputError
from msi_screen.cli.app import Config, OutFolder, Precision, Scheduler, Workers, app
from msi_screen.cli.statuses import SOME_INPUT_FAILED
from msi_screen.cli.terminal import console, print_table, progress_bars

if TYPE_CHECKING:
    from msi_screen.settings import ConfirmSettings


class Encoding(StrEnum):
    DEFAULT = "default"
    MIMSI = "mimsi"


LOCI_OPTION = typer.Option(
    "--loci", metavar="LIST", help="Loci from MSIsensor, MSIsensor-pro, MiMSI or `loci`, or BED."
)
Reference = Annotated[
    Path | None, typer.Option("--reference", metavar="FASTA", help="Needed for CRAM.")
]
ReadsModel = Annotated[
    str | None,
    typer.Option(
        "--model", metavar="MODEL", help="A reads model's name or folder. Default: mimsi."
    ),
]
ReadsEncoding = Annotated[
    Encoding | None,
    typer.Option("--encoding", help="mimsi reproduces MiMSI 0.4.1, faults included."),
]


def confirm_settings(
    config: Config,
    encoding: ReadsEncoding,
    precision: Precision,
    workers: Workers,
    scheduler: Scheduler = None,
) -> ConfirmSettings:
    """The settings file, overruled by the options that `confirm` and the studies of reads share."""
    from msi_core.settings import load_settings
    from msi_screen.settings import ConfirmSettings

    return load_settings(
        ConfirmSettings,
        config,
        encoding=encoding and encoding.value,
        precision=precision and precision.value,
        workers=workers,
        scheduler=scheduler,
    )


@app.command()
def confirm(
    loci: Annotated[Path, LOCI_OPTION],
    out: OutFolder,
    sheet: Annotated[
        Path | None,
        typer.Argument(metavar="[SHEET]", help="A case sheet or MiMSI case list, for many pairs."),
    ] = None,
    tumor: Annotated[Path | None, typer.Option(metavar="BAM", help="BAM or CRAM.")] = None,
    normal: Annotated[
        Path | None, typer.Option(metavar="BAM", help="The same patient's normal.")
    ] = None,
    case_id: Annotated[str | None, typer.Option(help="Default: the tumour's file name.")] = None,
    tumor_percent: Annotated[
        float | None, typer.Option(min=0, max=100, help="The tumour content, if it is known.")
    ] = None,
    reference: Reference = None,
    model: ReadsModel = None,
    encoding: ReadsEncoding = None,
    precision: Precision = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    config: Config = None,
) -> None:
    """Call MSI-H or MSS from tumour and normal reads."""
    from msi_screen import confirmation

    settings = confirm_settings(config, encoding, precision, workers, scheduler)
    if tumor and not sheet:
        if scheduler:
            raise InputError("one pair is called on this machine; --scheduler is for a sheet")
        result = confirmation.confirm(
            tumor,
            normal,
            loci,
            out,
            case_id=case_id,
            tumor_percent=tumor_percent,
            reference=reference,
            model=model,
            settings=settings.reads,
            compute=settings.compute,
            timeout_s=settings.timeout_s,
        )
        results = {case_id or tumor.stem: result}
    elif sheet and all(option is None for option in (tumor, normal, case_id, tumor_percent)):
        with progress_bars() as progress:
            results = confirmation.confirm_cases(
                settings.read_cases(sheet, slides=False),
                loci,
                out,
                reference=reference,
                model=model,
                settings=settings.reads,
                work=settings,
                progress=progress,
            )
    else:
        raise InputError("give either a sheet, or one pair with --tumor and --normal")
    print_table(
        ("case", "call", "score", "loci", "reason"),
        ((name, r.call, r.score, r.loci_used, r.reason) for name, r in results.items()),
    )
    first = next(iter(results.values()))
    console.print(f"Model {first.model}, trained on {first.panel}. For research use.")
    console.print(f"Wrote {out / confirmation.TABLE}")
    if (history := out / confirmation.HISTORY).exists():
        console.print(f"Earlier calls under the same case IDs are kept in {history}")
    if any(result.call == "failed" for result in results.values()):
        raise typer.Exit(SOME_INPUT_FAILED)


@app.command("loci")
def find_loci(
    fasta: Annotated[Path, typer.Argument(metavar="FASTA", help="The reference genome.")],
    out: Annotated[Path, typer.Option("--out", metavar="LIST", help="The list to write.")],
    targets: Annotated[
        Path | None, typer.Option(metavar="BED", help="Keep the loci in a panel's targets.")
    ] = None,
) -> None:
    """Find the microsatellites of a genome or panel."""
    from ngs_msi import scan

    console.print(f"Wrote {scan.find_loci(fasta, out, targets):,} loci to {out}")
