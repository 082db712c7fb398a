"""`msi-screen study bag-size`, `titration`, `recipes` and `search`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from msi_screen.cli.app import Cores, OutFolder, RunArgument, keep_training_to, study_app
from msi_screen.cli.calibrate import LabelColumn, Labels
from msi_screen.cli.screening import Mpp
from msi_screen.cli.terminal import console, print_table, progress_bars
from msi_screen.cli.train_slide import Cache, LabelledSheet, Recipe

if TYPE_CHECKING:
    from msi_screen.slide_training.studies.results import Study


@study_app.command("bag-size")
def bag_size(run: RunArgument, labels: Labels, out: OutFolder, label: LabelColumn = None) -> None:
    """How few tiles suffice: AUC with bags of 3 to 800 of a run's stored tiles."""
    from msi_screen.slide_training.studies.bag_size import study_bag_size

    with progress_bars() as progress:
        study = study_bag_size(run, labels, out, label=label, progress=progress)
    _show(study, out)


@study_app.command()
def titration(
    sheet: LabelledSheet,
    out: OutFolder,
    config: Recipe = None,
    mpp: Mpp = None,
    cache: Cache = None,
    workers: Cores = None,
) -> None:
    """How much training data matters: holdout AUC with 20% to 100% of it."""
    from msi_screen.slide_training.recipe import load_recipe

    recipe = load_recipe(config, mpp=mpp)

    from msi_screen.slide_training.studies.titration import study_titration

    keep_training_to(workers)
    with progress_bars() as progress:
        study = study_titration(sheet, out, recipe, cache=cache, progress=progress)
    _show(study, out)


@study_app.command()
def recipes(
    sheet: LabelledSheet,
    out: OutFolder,
    config: Annotated[
        list[Path], typer.Option(metavar="YAML", help="A recipe. Give two or more, baseline first.")
    ],
    sections: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="Tells two sections of the same patients apart."),
    ] = None,
    mpp: Mpp = None,
    cache: Cache = None,
    workers: Cores = None,
) -> None:
    """Train several slide recipes on the same cases, and compare them in pairs."""
    from msi_screen.slide_training.recipe import load_recipe

    stems_differ = len({path.stem for path in config}) == len(config)
    named = {
        path.stem if stems_differ else str(path): load_recipe(path, mpp=mpp) for path in config
    }

    from msi_screen.slide_training.studies.recipes import study_recipes

    keep_training_to(workers)
    with progress_bars() as progress:
        study = study_recipes(sheet, out, named, sections=sections, cache=cache, progress=progress)
    _show(study, out)


@study_app.command()
def search(
    sheet: LabelledSheet,
    out: OutFolder,
    config: Recipe = None,
    grid: Annotated[
        Path | None, typer.Option(metavar="YAML", help="The sweeps. Default: the paper's.")
    ] = None,
    mpp: Mpp = None,
    cache: Cache = None,
    workers: Cores = None,
) -> None:
    """Search a grid of slide training settings, and write the best recipe."""
    from msi_core.settings import load_settings
    from msi_screen.slide_training.recipe import load_recipe
    from msi_screen.slide_training.studies.search import PAPER_GRID, Grid, study_search

    sweeps, recipe = load_settings(Grid, grid or PAPER_GRID), load_recipe(config, mpp=mpp)
    keep_training_to(workers)
    with progress_bars() as progress:
        study = study_search(sheet, out, sweeps, recipe, cache=cache, progress=progress)
    _show(study, out)


def _show(study: Study, out: Path) -> None:
    from msi_core.training.team import is_leader
    from msi_screen.slide_training.studies.results import REPORT

    if is_leader():
        print_table(study.columns, study.cells)
        if study.synthetic:
            console.print("SYNTHETIC DATA: these results rest on generated slides.")
        console.print(f"{study.method}\nReport: {out / REPORT}")
