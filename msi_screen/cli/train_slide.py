"""`msi-screen train slide`."""

from pathlib import Path
from typing import Annotated

import typer

from msi_core.progress import silent
from msi_screen.cli.app import Cores, OutBundle, keep_training_to, train_app
from msi_screen.cli.screening import Mpp
from msi_screen.cli.statuses import SOME_INPUT_FAILED
from msi_screen.cli.terminal import console, errors, print_table, progress_bars

LabelledSheet = Annotated[
    Path, typer.Argument(metavar="SHEET", help="A case sheet with `label`, and `slide` or `tiles`.")
]
Recipe = Annotated[
    Path | None,
    typer.Option(
        "--config",
        metavar="YAML",
        help="A recipe's file, or one of: paper (the default), laptop, finetune, quick, starter.",
    ),
]
Cache = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Keep tiles, features and checkpoints here, for later use."),
]
Sensitivity = Annotated[
    float | None,
    typer.Option(metavar="S", help="The sensitivity to set the threshold for. Default: 0.9."),
]


@train_app.command("slide")
def slide(
    sheet: LabelledSheet,
    out: OutBundle,
    config: Recipe = None,
    sensitivity: Sensitivity = None,
    mpp: Mpp = None,
    cache: Cache = None,
    workers: Cores = None,
) -> None:
    """Train and validate a slide model. Run it again to resume."""
    from msi_core.atomic import require_vacant
    from msi_screen.slide_training.recipe import load_recipe

    recipe = load_recipe(config, sensitivity=sensitivity, mpp=mpp)
    require_vacant(out)

    from msi_core.bundle import open_bundle
    from msi_core.training.team import is_leader
    from msi_screen.pages.wording import interval
    from msi_screen.slide_training.findings import auc_sentence, threshold_sentence
    from msi_screen.slide_training.train import train_slide
    from wsi_msi.training.slide.compile import is_close_enough

    keep_training_to(workers)
    with progress_bars() as bars:
        progress = bars if is_leader() else silent
        trained = train_slide(sheet, out, recipe, cache=cache, progress=progress, tell=errors.print)
    if not is_leader():
        return
    model, validation = trained.model, trained.model.validation
    results = {str(number): fold for number, fold in enumerate(validation.folds, 1)}
    if validation.pooled_folds:
        results["pooled"] = validation.pooled_folds
    print_table(
        ["Fold", "Cases", "MSI-H", "AUC", "95% CI"],
        ([name, r.cases, r.positives, r.auc, interval(r.auc_ci)] for name, r in results.items()),
    )
    console.print(f"Mean AUC of the folds: {validation.mean_fold_auc:.3f}")
    if validation.holdout:
        console.print(f"Holdout: {auc_sentence(validation.holdout)}")
    console.print(threshold_sentence(model))
    for path, agreement in model.agreement.items():
        if not is_close_enough(agreement):
            console.print(f"{path} strays too far from float32, so scoring will not use it.")
    if open_bundle(trained.bundle).manifest.synthetic:
        console.print("SYNTHETIC DATA: the model was trained on generated slides.")
    console.print(f"Model: {out}\nReport: {out / 'report.html'}\nCases: {trained.cases_table}")
    if trained.failed_slides:
        errors.print(f"Trained without {trained.failed_slides:,} slides that could not be read.")
        raise typer.Exit(SOME_INPUT_FAILED)
