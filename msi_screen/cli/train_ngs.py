"""`train ngs`."""

from pathlib import Path
from typing import Annotated

import typer

from msi_screen.cli.app import Config, Cores, OutBundle, keep_training_to, train_app
from msi_screen.cli.confirm import LOCI_OPTION, Reference
from msi_screen.cli.terminal import console, errors, progress_bars


@train_app.command("ngs")
def train_ngs(
    sheet: Annotated[
        Path, typer.Argument(metavar="SHEET", help="Cases with tumor_bam, normal_bam and label.")
    ],
    out: OutBundle,
    loci: Annotated[Path | None, LOCI_OPTION] = None,
    reference: Reference = None,
    start_from: Annotated[
        str | None, typer.Option("--from", metavar="MODEL", help="Go on from a model's weights.")
    ] = None,
    workers: Cores = None,
    config: Config = None,
) -> None:
    """Train the reads network on labelled tumour and normal pairs."""
    from msi_core.settings import load_settings
    from msi_core.threads import usable_cores
    from msi_screen.confirmation import local_readers
    from msi_screen.read_cohorts import PairRecipe, read_pairs
    from ngs_msi.architecture import ReadsModel
    from ngs_msi.training.train import train_reads
    from ngs_msi.weights import find_model

    paths = {"loci": loci and loci.absolute(), "reference": reference and reference.absolute()}
    recipe = load_settings(PairRecipe, config, **paths)
    base = find_model(start_from) if start_from else None
    keep_training_to(workers)
    with progress_bars() as progress:
        cases, left_out = read_pairs(sheet, recipe)
        readers = local_readers(usable_cores())
        trained = train_reads(
            cases, out, recipe, start_from=base, readers=readers, progress=progress
        )
    if trained is None:
        return
    for case_id, reason in (left_out | trained.left_out).items():
        errors.print(f"Left out {case_id}: {reason}")
    model = trained.bundle.spec(ReadsModel)
    figures = model.validation
    console.print(
        f"Wrote {out}. Epoch {figures['epoch']:.0f} has AUC {figures['auc']:.2f} on the "
        f"{figures['cases']:.0f} cases that chose it; test it on others with `study concordance`."
    )
    if doubt := model.doubt_of_mss:
        console.print(f"It will say indeterminate in place of MSS: {doubt}.")
    if trained.bundle.manifest.synthetic:
        console.print("It was trained on synthetic reads, and its results will say so.")
