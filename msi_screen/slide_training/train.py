"""The function behind `msi-screen train slide`."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from msi_core import atomic
from msi_core.bundle import DEFAULT_NETWORK, seal_bundle
from msi_core.errors import FAULTS_SHOWN, InputError
from msi_core.operating_point import NoThreshold, OperatingPoint
from msi_core.pooling import Calibration
from msi_core.progress import Progress, silent
from msi_core.statistics.calibration import MIN_POSITIVE_PATIENTS, fit_operating_point
from msi_core.training.team import is_leader
from msi_screen.slide_training import report
from msi_screen.slide_training.experiment import (
    CrossValidation,
    Experiment,
    cache_folder,
    cross_validate,
    discrimination,
    prepare,
    score_holdout,
)
from msi_screen.slide_training.recipe import SlideRecipe
from msi_screen.slide_training.seen import remember
from msi_screen.slide_training.selection import Specimen
from msi_screen.slide_training.shortcuts import Shortcut, find_shortcuts
from wsi_msi.appearance import Appearance
from wsi_msi.model import Population, SlideModel, TrainingData, Validation
from wsi_msi.training.slide.compile import check_fast_paths, export
from wsi_msi.training.slide.reference import spread_out

_FEWEST_AGREEMENT_BAGS = 30
_NO_HOLDOUT = (
    "no case was held out; score other labelled cases with `run`, and then use `calibrate`"
)


@dataclass(frozen=True)
class TrainedSlideModel:
    """What `train_slide` wrote."""

    bundle: Path
    """The model, with `report.html` and `metrics.json`. It names no patient."""
    cases_table: Path
    """Every case of the sheet, with its fold and score or the reason why it was left out."""
    model: SlideModel
    failed_slides: int
    """Those that could not be read. The model was trained without them."""


def train_slide(
    sheet: Path | str,
    out: Path | str,
    recipe: SlideRecipe | None = None,
    *,
    cache: Path | str | None = None,
    progress: Progress = silent,
    tell: Callable[[str], object] = lambda _: None,
) -> TrainedSlideModel:
    """Train an ensemble on a labelled sheet, validate it, and write it as a bundle at `out`.

    The same call resumes after a kill. Under `torchrun`, only the first process writes.

    Args:
        recipe: By default, the paper's.
        cache: Where to keep tiles, features and checkpoints for other recipes. By default they
            lie beside `out` until training ends.
        tell: Is given, before training starts, what was left out and any shortcut or copy.
    """
    recipe = recipe or SlideRecipe()
    out = Path(out).absolute()
    atomic.require_vacant(out)
    work = out.with_name(f"{out.name}-cases")
    if Path(sheet).resolve().parent == work.resolve():
        raise InputError(f"training writes its tables into {work}, beside the sheet; change --out")
    with cache_folder(cache, work) as cache:
        experiment = prepare(sheet, recipe, cache, progress)
        specimens = [*experiment.development, *experiment.holdout]
        bags = experiment.bags(specimens)
        shortcuts = find_shortcuts(specimens, bags, recipe.architecture.members)
        if is_leader():
            for line in _before_training(experiment, shortcuts):
                tell(line)

        trained = cross_validate(experiment, progress)
        holdout_logits = score_holdout(experiment, trained.ensemble)
        model = _describe(experiment, trained, holdout_logits, shortcuts)
        compared, exact = _float_logits(experiment, trained, holdout_logits)
        if is_leader():
            with atomic.atomic_folder(out) as draft:
                progress("Compiling", 0, 1)
                look, network = model.preprocessing, trained.ensemble.network
                spec = export(network, look, experiment.bags(experiment.development), draft)
                progress("Compiling", 1, 1)
                bags = experiment.bags(compared)
                spec, agreement = check_fast_paths(draft, spec, look, bags, exact, progress)
                model = model.model_copy(update={"agreement": agreement})
                seal_bundle(
                    draft,
                    kind="slide",
                    name=out.name,
                    networks={DEFAULT_NETWORK: spec},
                    spec=model,
                    synthetic=experiment.synthetic,
                )
                report.write(draft, work, experiment, trained, holdout_logits, model, shortcuts)
    return TrainedSlideModel(out, work / report.CASES, model, experiment.omissions.failed_slides)


def _before_training(experiment: Experiment, shortcuts: Sequence[Shortcut]) -> list[str]:
    def count(specimens: Sequence[Specimen]) -> str:
        return f"{len(specimens):,} cases ({sum(s.positive for s in specimens):,} MSI-H)"

    omissions = experiment.omissions
    lines = [
        f"Training on {count(experiment.development)}; holding out {count(experiment.holdout)}."
    ]
    if len({s.patient for s in experiment.holdout if s.positive}) < MIN_POSITIVE_PATIENTS:
        lines.append(
            f"The model will have no threshold: that needs {MIN_POSITIVE_PATIENTS} held-out MSI-H "
            "patients. `calibrate` can set one later, from further cases."
        )
    lines += [f"Left out, {why}: {n:,}" for why, n in Counter(omissions.reasons.values()).items()]
    details = [f"Case {case_id}: {detail}" for case_id, detail in omissions.details.items()]
    lines += details[:FAULTS_SHOWN]
    lines += [f"Shortcut: {shortcut}." for shortcut in shortcuts if shortcut.is_worrying]
    return lines


def _describe(
    experiment: Experiment,
    trained: CrossValidation,
    holdout_logits: NDArray[np.float64],
    shortcuts: Sequence[Shortcut],
) -> SlideModel:
    """The model's record, with a threshold if the holdout can support one."""
    recipe, development, holdout = experiment.recipe, experiment.development, experiment.holdout
    fit = _fit_threshold(holdout, holdout_logits, recipe.sensitivity)
    slides = [slide.result for case in experiment.bags(development) for slide in case.slides]
    training = TrainingData(
        cases=len(development),
        positives=sum(specimen.positive for specimen in development),
        slides=len(slides),
        tiles=sum(slide.tiles for slide in slides),
        excluded=dict(sorted(Counter(experiment.omissions.reasons.values()).items())),
        recipe=recipe.for_bundle(),
        seen=remember(
            (specimen.case.patient_id for specimen in development),
            (source.fingerprint for specimen in development for source in specimen.sources),
        ),
    )
    fields: dict[str, object] = {
        "description": recipe.description
        or f"Trained on {training.cases:,} cases, of which {training.positives:,} are MSI-H.",
        "population": Population(min_gleason=recipe.exclude.min_gleason),
        "appearance": Appearance.of([slide.traits for slide in slides]),
        "training": training,
        "validation": Validation(
            folds=trained.by_fold(),
            pooled_folds=discrimination(development, trained.logits),
            holdout=discrimination(holdout, holdout_logits) if holdout else None,
            shortcuts={shortcut.name: shortcut.auc.value for shortcut in shortcuts},
            no_threshold=fit.reason if isinstance(fit, NoThreshold) else "",
        ),
    }
    if not isinstance(fit, NoThreshold):
        fields["calibration"], fields["operating_point"] = fit
    return experiment.model.model_copy(update=fields)


def _fit_threshold(
    holdout: Sequence[Specimen], logits: NDArray[np.float64], sensitivity: float
) -> tuple[Calibration, OperatingPoint] | NoThreshold:
    if not holdout:
        return NoThreshold(code="no_holdout", reason=_NO_HOLDOUT)
    labels, patients = [s.positive for s in holdout], [s.patient for s in holdout]
    return fit_operating_point(logits, labels, patients, target_sensitivity=sensitivity)


def _float_logits(
    experiment: Experiment, trained: CrossValidation, holdout_logits: NDArray[np.float64]
) -> tuple[list[Specimen], NDArray[np.float64]]:
    """The cases on which fast paths are checked, with the ensemble's float32 logits.

    Held-out cases are preferred: training spreads its own cases out, which flatters a fast path.
    """
    use_holdout = len(experiment.holdout) >= _FEWEST_AGREEMENT_BAGS
    pool = experiment.holdout if use_holdout else experiment.development
    most = experiment.recipe.agreement_bags
    positives = [index for index, specimen in enumerate(pool) if specimen.positive]
    negatives = [index for index, specimen in enumerate(pool) if not specimen.positive]
    chosen = spread_out(positives, max(most // 2, most - len(negatives)))
    chosen += spread_out(negatives, most - len(chosen))
    specimens = [pool[index] for index in chosen]
    if use_holdout:
        return specimens, holdout_logits[chosen]
    return specimens, trained.ensemble.score(experiment.bags(specimens), "Scoring in float32")
