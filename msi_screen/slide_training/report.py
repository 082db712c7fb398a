"""The validation report of a training run: `evaluate`'s, with sections on the training."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from msi_core.training.loop import History
from msi_screen.evaluation.command import evaluate
from msi_screen.pages.charts import COLOURS, GREY, chart
from msi_screen.pages.content import Block, Cell, DataTable, Picture, Section
from msi_screen.pages.wording import decimal, estimate_cell, interval
from msi_screen.slide_training.experiment import CrossValidation, Experiment
from msi_screen.slide_training.findings import threshold_sentence
from msi_screen.slide_training.recipe import SlideRecipe
from msi_screen.slide_training.score_table import Row, case_row, one_id_a_patient, write_rows
from msi_screen.slide_training.selection import Specimen
from msi_screen.slide_training.shortcuts import Shortcut
from wsi_msi.model import Discrimination, SlideModel
from wsi_msi.training.slide import compile as fast_paths

CASES = "cases.csv"

_ON_HOLDOUT = (
    "These are the whole ensemble's scores for held-out cases, on which no member trained or "
    "stopped early. Any calibration and threshold were fitted on these same cases."
)
_ON_FOLDS = (
    "No case was held out, so each was scored by the one member that never saw it. Members' "
    "scores are offset from one another, so the AUC of each fold, below, is the fairer figure."
)


def write(
    bundle: Path,
    work: Path,
    experiment: Experiment,
    trained: CrossValidation,
    holdout_logits: NDArray[np.float64],
    model: SlideModel,
    shortcuts: Sequence[Shortcut],
) -> None:
    """Write the report into the bundle, and the tables, which name patients, into `work`."""
    sets = [f"fold {fold + 1}" for fold in trained.folds]
    raw = experiment.model  # one member's logit is not on the ensemble's calibrated scale
    fold_rows = _score_rows(experiment, trained.specimens, trained.logits, raw, sets)
    holdout = experiment.holdout
    holdout_rows = _score_rows(
        experiment, holdout, holdout_logits, model, ["holdout"] * len(holdout)
    )
    used = {row["case_id"]: row for row in (*fold_rows, *holdout_rows)}
    omissions, synthetic = experiment.omissions, experiment.synthetic
    write_rows(
        work / CASES,
        [
            (used.get(case.case_id) or case_row(case, set="left out", score=None))
            | {"reason": omissions.reasons.get(case.case_id)}
            | {"detail": omissions.details.get(case.case_id)}
            for case in experiment.sheet_cases
        ],
        synthetic=synthetic,
    )
    table = write_rows(work / "folds.csv", fold_rows, synthetic=synthetic)
    if holdout:
        table = write_rows(work / "holdout.csv", holdout_rows, synthetic=synthetic)
    warnings = [f"Shortcut: {shortcut}." for shortcut in shortcuts if shortcut.is_worrying]
    evaluate(
        table,
        bundle,
        threshold=model.operating_point.threshold if model.operating_point else None,
        notes=[_ON_HOLDOUT if holdout else _ON_FOLDS, threshold_sentence(model), *warnings],
        sections=[
            _cases_section(experiment, model),
            _recipe_section(experiment.recipe),
            _shortcuts_section(shortcuts),
            _folds_section(model, trained.histories),
            _fast_paths_section(model),
        ],
    )


def _score_rows(
    experiment: Experiment,
    specimens: Sequence[Specimen],
    logits: NDArray[np.float64],
    model: SlideModel,
    sets: Sequence[str],
) -> list[Row]:
    cases = one_id_a_patient([s.case for s in specimens], [s.patient for s in specimens])
    return [
        case_row(case, (s.result for s in bag.slides), set=name, score=model.calibration.score(z))
        for case, bag, name, z in zip(cases, experiment.bags(specimens), sets, logits, strict=True)
    ]


def _cases_section(experiment: Experiment, model: SlideModel) -> Section:
    assert model.training
    sets = {"Cross-validation": experiment.development, "Holdout": experiment.holdout}
    rows: list[list[object]] = [["In the sheet", len(experiment.sheet_cases), None]]
    rows += [[f"Left out: {why}", count, None] for why, count in model.training.excluded.items()]
    rows += [[name, len(own), sum(s.positive for s in own)] for name, own in sets.items()]
    blocks: list[Block] = [DataTable(["", "Cases", "MSI-H"], rows, "Every case of the sheet.")]
    if copies := experiment.omissions.copies:
        blocks.append(
            f"Slides that are copies of another case's: {copies:,}. Such cases count as one "
            "patient, in the folds and in the intervals."
        )
    return Section("Training data", blocks)


def _recipe_section(recipe: SlideRecipe) -> Section:
    look, architecture, loop = recipe.preprocessing, recipe.architecture, recipe.loop
    holdout = recipe.split.holdout
    held_out = "Random patients" if holdout.share else "None"
    if holdout.column:
        held_out = f"By the column {holdout.column}"
    stopping = f"stopping after {loop.patience} without a gain" if loop.patience else "all run"
    rows = {
        "Holdout": held_out,
        "Folds": f"{architecture.members}, grouped by {recipe.split.group_by or 'patient'}",
        "Tiles": f"{look.tile_px} px at {look.mpp:g} µm/px; {recipe.training_bag} of a case in "
        f"each epoch, and up to {recipe.bag.size:,} of a slide in scoring",
        "Network": f"{architecture.encoder} (frozen layers: {architecture.frozen}), "
        f"with {architecture.pooling} pooling",
        "Learning": f"Rate {loop.learning_rate:g}, weight decay {loop.weight_decay:g}, batches of "
        f"{loop.batch}; {loop.epochs} epochs, {stopping}",
    }
    caption = "How the model was trained. Every setting is in model.json."
    table = DataTable(["", "Setting"], [list(row) for row in rows.items()], caption, text_columns=2)
    return Section("Recipe", [table])


def _shortcuts_section(shortcuts: Sequence[Shortcut]) -> Section:
    if not shortcuts:
        return Section("Shortcuts", ["No tile count, marker area, site or scanner differs."])
    table = DataTable(
        ["Predictor", "Verdict", "AUC"],
        [
            [
                s.name.capitalize(),
                "Shortcut" if s.is_worrying else "No evidence",
                estimate_cell(s.auc),
            ]
            for s in shortcuts
        ],
        "How well each predicts the label alone, in the training and held-out cases together.",
        "A model can learn a shortcut in place of the tumour, and then fails where it does not "
        "hold. Validate on cases that lack it: group the folds by site, or hold out another site.",
        text_columns=2,
    )
    return Section("Shortcuts", [table])


def _folds_section(model: SlideModel, histories: Sequence[History]) -> Section:
    validation = model.validation
    assert validation.pooled_folds

    def cells(result: Discrimination) -> list[object]:
        return [result.cases, result.positives, Cell(decimal(result.auc), interval(result.auc_ci))]

    rows: list[list[object]] = [
        [f"Fold {number}", *cells(fold), f"{history.best_epoch + 1} of {len(history.training)}"]
        for number, (fold, history) in enumerate(zip(validation.folds, histories, strict=True), 1)
    ]
    rows.append(["Mean of the folds", None, None, validation.mean_fold_auc, None])
    rows.append(["Pooled", *cells(validation.pooled_folds), None])
    table = DataTable(
        ["", "Cases", "MSI-H", "AUC", "Epoch kept"],
        rows,
        "Each member on the fold that it never saw.",
        "Early stopping, where the recipe has it, uses a part of the member's training cases.",
    )
    return Section("Cross-validation", [table, _loss_curves(histories)])


def _loss_curves(histories: Sequence[History]) -> Picture:
    def draw(figure: Figure) -> None:
        panels = figure.subplots(1, len(histories), sharey=True)
        for number, (axes, history) in enumerate(zip(panels, histories, strict=True), 1):
            epochs = range(1, len(history.training) + 1)
            axes.plot(epochs, history.training, ".-", color=COLOURS[0], label="Training")
            if history.validation[0] is not None:
                axes.plot(epochs, history.validation, ".-", color=COLOURS[1], label="Stopping")
            axes.axvline(history.best_epoch + 1, color=GREY, linestyle=":")
            axes.set(title=f"Member {number}", xlabel="Epoch")
            axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
        panels[0].set_ylabel("Weighted loss")
        panels[0].legend()

    caption = "The loss in each epoch; chance is 0.69. The dotted line is the epoch that was kept."
    return chart(draw, caption, size_in=(9.0, 2.6))


def _fast_paths_section(model: SlideModel) -> Section:
    if not model.agreement:
        return Section("Fast paths", ["This CPU could try none, so scoring uses float32."])
    table = DataTable(
        ["Path", "Used", "Bags", "Cohort SD", "95% shift", "Worst shift", "Spearman", "AUC shift"],
        [
            [
                path,
                fast_paths.is_close_enough(found),
                *found.model_dump().values(),
            ]
            for path, found in model.agreement.items()
        ],
        "How far compiled paths move the ensemble's logit from that of float32 torch.",
        "Shifts are in logits. A path is used if the 95% shift is under "
        f"{fast_paths.MOST_SHIFT_IN_SD} times the cohort's SD, Spearman "
        f"is at least {fast_paths.LEAST_SPEARMAN} and AUC moves by under "
        f"{fast_paths.MOST_AUC_SHIFT}.",
        text_columns=2,
    )
    return Section("Fast paths", [table])
