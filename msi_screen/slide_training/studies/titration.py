"""Data titration: how the holdout's AUC grows with the training set."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from msi_core.errors import InputError
from msi_core.progress import Progress, silent
from msi_screen.pages.charts import GREY, chart, log_scale
from msi_screen.slide_training.experiment import (
    cache_folder,
    cross_validate,
    discrimination,
    prepare,
    score_holdout,
)
from msi_screen.slide_training.recipe import SlideRecipe
from msi_screen.slide_training.selection import Specimen
from msi_screen.slide_training.splitting import deal_folds, patients_by_lot
from msi_screen.slide_training.studies.results import Study, auc_columns, prefixed

FRACTIONS = (0.2, 0.4, 0.6, 0.8, 1.0)  # Hu et al.


def study_titration(
    sheet: Path | str,
    out: Path | str,
    recipe: SlideRecipe | None = None,
    *,
    cache: Path | str | None = None,
    progress: Progress = silent,
) -> Study:
    """Train an ensemble on each of five nested parts of the training set, and score the holdout."""
    recipe = recipe or SlideRecipe()
    if not (recipe.split.holdout.share or recipe.split.holdout.column):
        raise InputError("titration is measured on the holdout; set split.holdout in the recipe")
    out = Path(out)
    with cache_folder(cache, out) as cache:
        experiment = prepare(sheet, recipe, cache, progress)
        subsets = [nested_subset(experiment.development, f, recipe.split.seed) for f in FRACTIONS]
        try:
            deal_folds(subsets[0], recipe.split, recipe.architecture.members)
        except InputError as error:
            raise InputError(f"with {FRACTIONS[0]:.0%} of the training set, {error}") from error
        results = []
        for fraction, subset in zip(FRACTIONS, subsets, strict=True):
            trained = cross_validate(experiment, prefixed(progress, f"{fraction:.0%}"), subset)
            logits = score_holdout(experiment, trained.ensemble)
            results.append(discrimination(experiment.holdout, logits))
        sizes = [len(subset) for subset in subsets]

        def draw(figure: Figure) -> None:
            axes = figure.subplots()
            areas = [result.auc for result in results]
            trend = np.polyval(np.polyfit(np.log(sizes), areas, 1), np.log(sizes))
            axes.vlines(sizes, *zip(*(result.auc_ci for result in results), strict=True))
            axes.plot(sizes, areas, "o")
            axes.plot(sizes, trend, "--", color=GREY)
            log_scale(axes.xaxis)
            axes.set(xticks=sizes, xlabel="Training cases", ylabel="Holdout AUC")

        study = Study(
            "Data titration",
            "Each training set holds the smaller ones, with the same share of MSI-H patients. "
            f"Every ensemble scored the same {results[0].cases:,} held-out cases "
            f"({results[0].positives:,} MSI-H).",
            [
                {"fraction": f, "cases": len(own), "positives": sum(s.positive for s in own)}
                | auc_columns(result)
                for f, own, result in zip(FRACTIONS, subsets, results, strict=True)
            ],
            experiment.synthetic,
        )
        caption = "AUC with its 95% interval, and a straight line fitted on the log of the size."
        study.write(out, chart(draw, caption))
    return study


def nested_subset(specimens: Sequence[Specimen], fraction: float, seed: int) -> list[Specimen]:
    """That fraction of each label's patients. A larger fraction holds every smaller one."""
    classes = patients_by_lot(specimens, ("titration", seed))
    chosen = {patient for own in classes for patient in own[: round(fraction * len(own))]}
    return [specimen for specimen in specimens if specimen.patient in chosen]
