"""Compares recipes on the same cases, such as two kinds of jitter or of pretraining."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from msi_core.errors import InputError
from msi_core.pooling import Calibration
from msi_core.progress import Progress, silent
from msi_core.statistics.auc import auc_difference
from msi_core.statistics.cohort import Floats
from msi_core.training.team import is_leader
from msi_screen.evaluation.metrics import compare_in_pairs
from msi_screen.pages.charts import GREY, chart, short_label
from msi_screen.slide_training.experiment import (
    cache_folder,
    cohort_of,
    cross_validate,
    discrimination,
    prepare,
    score_holdout,
)
from msi_screen.slide_training.recipe import SlideRecipe
from msi_screen.slide_training.score_table import Row, case_row, one_id_a_patient, write_rows
from msi_screen.slide_training.selection import Specimen, cell
from msi_screen.slide_training.studies.results import Study, auc_columns, prefixed
from wsi_msi.model import Validation

SCORES = "scores.csv"


def study_recipes(
    sheet: Path | str,
    out: Path | str,
    recipes: Mapping[str, SlideRecipe],
    *,
    sections: str | None = None,
    cache: Path | str | None = None,
    progress: Progress = silent,
) -> Study:
    """Train each named recipe, and compare it in pairs with the first.

    All take their exclusions and split from the first. They are compared on the holdout or,
    without one, on the folds.

    Args:
        sections: A column whose two values tell apart two sections of the same patients, such
            as `scanner`. The correlation between the sections' scores is then reported too.
    """
    if len(recipes) < 2:
        raise InputError("give at least two different recipes to compare")
    first = next(iter(recipes.values()))
    shared = {"exclude": first.exclude, "split": first.split}
    logits: dict[str, dict[str, float]] = {}
    fold_aucs = {}
    out = Path(out)
    with cache_folder(cache, out) as cache:
        for name, recipe in recipes.items():
            own_progress = prefixed(progress, name)
            experiment = prepare(sheet, recipe.model_copy(update=shared), cache, own_progress)
            judged = experiment.holdout or experiment.development
            if sections:
                _section_pairs(judged, sections)
            trained = cross_validate(experiment, own_progress)
            found = (
                score_holdout(experiment, trained.ensemble)
                if experiment.holdout
                else trained.logits
            )
            logits[name] = {s.case.case_id: z for s, z in zip(judged, found.tolist(), strict=True)}
            fold_aucs[name] = Validation(folds=trained.by_fold()).mean_fold_auc
        # Recipes that tile differently may not assess quite the same cases.
        common = [s for s in judged if all(s.case.case_id in own for own in logits.values())]
        scores = {
            name: np.array([Calibration().score(own[s.case.case_id]) for s in common])
            for name, own in logits.items()
        }
        baseline = next(iter(scores.values()))
        rows: list[Row] = [
            {"recipe": name, "mean_fold_auc": fold_aucs[name]}
            | _against_first(common, own, baseline)
            | (_between_sections(common, own, sections) if sections else {})
            for name, own in scores.items()
        ]
        study = Study(
            "Recipes compared",
            f"The AUC is on {len(common):,} cases ({sum(s.positive for s in common):,} MSI-H) of "
            f"{'the holdout' if experiment.holdout else 'the folds, pooled'}. The gain is its "
            "difference from the first recipe's, on the same resamples. Intervals are 95%.",
            rows,
            experiment.synthetic,
        )
        study.write(out, chart(lambda figure: _draw(figure, rows), "AUC with its 95% interval."))
        if is_leader():
            write_rows(out / SCORES, _score_rows(common, scores), synthetic=study.synthetic)
    return study


def _against_first(specimens: Sequence[Specimen], scores: Floats, baseline: Floats) -> Row:
    row = auc_columns(discrimination(specimens, scores))
    if scores is baseline:
        return row | dict.fromkeys(("gain", "gain_low", "gain_high", "p_value"))
    gain = auc_difference(cohort_of(specimens, scores), baseline)
    low, high = gain.ci
    return row | {"gain": gain.value, "gain_low": low, "gain_high": high, "p_value": gain.p_value}


def _section_pairs(specimens: Sequence[Specimen], column: str) -> list[tuple[int, int]]:
    """The positions of each patient's two sections, for the patients who have both."""
    places: dict[str, dict[str, int]] = defaultdict(dict)
    for index, specimen in enumerate(specimens):
        if value := cell(specimen.case, column):
            places[value].setdefault(specimen.patient, index)
    if len(places) != 2:
        raise InputError(
            f"the column '{column}' must have two values among the compared cases, "
            f"one for each section, but has {len(places)}"
        )
    one, other = (places[value] for value in sorted(places))
    pairs = [(index, other[patient]) for patient, index in one.items() if patient in other]
    if len({specimens[index].positive for index, _ in pairs}) < 2:
        raise InputError(
            f"MSI-H and MSS patients must each have a case with either value of '{column}'; "
            "give the two sections their own case_id and one patient_id"
        )
    return pairs


def _between_sections(specimens: Sequence[Specimen], scores: Floats, column: str) -> Row:
    one, other = np.array(_section_pairs(specimens, column)).T
    cohort = cohort_of([specimens[index] for index in one], scores[one])
    r = compare_in_pairs(cohort, scores[other], column).pearson_r
    values = (r.value, *r.ci) if r else (None, None, None)
    return dict(zip(("section_r", "section_r_low", "section_r_high"), values, strict=True))


def _draw(figure: Figure, rows: Sequence[Row]) -> None:
    axes = figure.subplots()
    columns = {key: np.array([row[key] for row in rows]) for key in rows[0]}
    places = np.arange(len(rows))
    axes.axvline(0.5, color=GREY, linestyle="--")
    axes.hlines(places, columns["auc_low"], columns["auc_high"])
    axes.plot(columns["auc"], places, "o")
    axes.set_yticks(places, [short_label(name) for name in columns["recipe"]])
    axes.set(xlabel="AUC", ylim=(len(rows) - 0.5, -0.5))


def _score_rows(specimens: Sequence[Specimen], scores: Mapping[str, Floats]) -> list[Row]:
    """For `evaluate --compare`: the recipes' scores are `score_1`, `score_2` and so on."""
    cases = one_id_a_patient([s.case for s in specimens], [s.patient for s in specimens])
    return [
        case_row(case, (), **{f"score_{n}": own[i] for n, own in enumerate(scores.values(), 1)})
        for i, case in enumerate(cases)
    ]
