"""From a sheet to examined, split cases, and from those to a cross-validated ensemble."""

import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from msi_core.atomic import require_writable
from msi_core.errors import InputError
from msi_core.progress import Progress
from msi_core.statistics.auc import auc_interval
from msi_core.statistics.cohort import Cohort
from msi_core.training.loop import History, start_fabric
from msi_core.training.team import is_leader
from msi_screen.cases import Case
from msi_screen.slide_training import splitting
from msi_screen.slide_training.recipe import SlideRecipe
from msi_screen.slide_training.selection import (
    Omissions,
    Specimen,
    cell,
    require_column,
    select,
)
from msi_screen.slide_training.splitting import where
from msi_screen.slide_training.tiling import cache_slides
from wsi_msi.model import Discrimination, SlideModel
from wsi_msi.settings import Preprocessing
from wsi_msi.training.slide import reference
from wsi_msi.training.slide.bags import TrainingCase
from wsi_msi.training.slide.ensemble import Ensemble
from wsi_msi.training.slide.initial import initial_network


@dataclass(frozen=True)
class Experiment:
    """A sheet's cases under one recipe, with their tiles on disk."""

    recipe: SlideRecipe
    cache: Path
    model: SlideModel
    """So far, only its preprocessing, bag rules and architecture."""
    sheet_cases: list[Case]
    omissions: Omissions
    development: list[Specimen]
    holdout: list[Specimen]
    examined: dict[str, TrainingCase]

    def bags(self, specimens: Sequence[Specimen]) -> list[TrainingCase]:
        return [self.examined[specimen.case.case_id] for specimen in specimens]

    @property
    def synthetic(self) -> bool:
        slides = (slide for case in self.examined.values() for slide in case.slides)
        return any(slide.result.synthetic for slide in slides)


@dataclass(frozen=True)
class CrossValidation:
    """A trained ensemble. Each case has the logit of the one member that never saw it."""

    ensemble: Ensemble
    specimens: Sequence[Specimen]
    folds: NDArray[np.int64]
    logits: NDArray[np.float64]
    histories: list[History]

    def by_fold(self) -> tuple[Discrimination, ...]:
        masks = (self.folds == fold for fold in range(len(self.histories)))
        return tuple(discrimination(where(self.specimens, m), self.logits[m]) for m in masks)


def cohort_of(specimens: Sequence[Specimen], logits: NDArray[np.float64]) -> Cohort:
    """Scored cases, to be resampled by patient."""
    return Cohort.of(logits, [s.positive for s in specimens], [s.patient for s in specimens])


def discrimination(specimens: Sequence[Specimen], logits: NDArray[np.float64]) -> Discrimination:
    """The AUC of these cases' logits."""
    area = auc_interval(cohort_of(specimens, logits))
    positives = sum(specimen.positive for specimen in specimens)
    return Discrimination(cases=len(specimens), positives=positives, auc=area.value, auc_ci=area.ci)


@contextmanager
def cache_folder(kept: Path | str | None, work: Path) -> Iterator[Path]:
    """The user's cache or else one in `work`, which goes once the block has succeeded."""
    own = work / ".cache"
    cache = Path(kept or own).absolute()
    require_writable(work)
    require_writable(cache)
    yield cache
    if kept is None and is_leader():
        shutil.rmtree(own, ignore_errors=True)


def prepare(sheet: Path | str, recipe: SlideRecipe, cache: Path, progress: Progress) -> Experiment:
    """Choose, examine and split a sheet's cases. What can be refused is, before a slide is read."""
    cases = recipe.read_cases(sheet)
    start_fabric(recipe.loop)
    omissions = Omissions()
    specimens = select(cases, recipe, omissions, progress)
    candidates, _ = _split(specimens, recipe, omissions)
    if recipe.adjust_for:
        require_column([specimen.case for specimen in specimens], recipe.adjust_for, "adjust_for")
    model = SlideModel(
        preprocessing=recipe.preprocessing, bag=recipe.bag, architecture=recipe.architecture
    )
    initial_network(model, recipe)  # an encoder that cannot be built or fetched is refused now

    preprocessing = _fit_stain(candidates, recipe, cache, progress)
    examined = _examine(specimens, preprocessing, recipe, cache, omissions, progress)
    usable = [specimen for specimen in specimens if specimen.case.case_id in examined]
    development, holdout = _split(usable, recipe, omissions)
    used = {specimen.case.case_id for specimen in (*development, *holdout)}
    for case_id in examined.keys() - used:
        omissions.reasons[case_id] = "patient is in the holdout"
    if recipe.measures_colours:
        slides = [slide for s in development for slide in examined[s.case.case_id].slides]
        preprocessing = reference.with_colours(preprocessing, slides)
    model = model.model_copy(update={"preprocessing": preprocessing})
    return Experiment(recipe, cache, model, cases, omissions, development, holdout, examined)


def cross_validate(
    experiment: Experiment, progress: Progress, specimens: Sequence[Specimen] | None = None
) -> CrossValidation:
    """Train a member for each fold of `specimens`: by default, all development cases."""
    recipe = experiment.recipe
    specimens = experiment.development if specimens is None else specimens
    folds = splitting.deal_folds(specimens, recipe.split, recipe.architecture.members)
    ensemble = Ensemble(experiment.model, recipe, experiment.cache, progress)
    ensemble.encode(experiment.bags(specimens))
    logits = np.empty(len(specimens))
    histories = []
    for fold in range(recipe.architecture.members):
        own = where(specimens, folds != fold)
        stops = np.zeros(len(own), bool)
        if recipe.loop.patience:
            stops = splitting.for_early_stopping(own, recipe.split)
        bags = experiment.bags(own)
        histories.append(ensemble.train_member(fold, where(bags, ~stops), where(bags, stops)))
        unseen = experiment.bags(where(specimens, folds == fold))
        logits[folds == fold] = ensemble.score(unseen, f"Scoring fold {fold + 1}", member=fold)
    return CrossValidation(ensemble, specimens, folds, logits, histories)


def score_holdout(experiment: Experiment, ensemble: Ensemble) -> NDArray[np.float64]:
    """The whole ensemble's logit for each held-out case."""
    bags = experiment.bags(experiment.holdout)
    ensemble.encode(bags, "Encoding the holdout")
    return ensemble.score(bags, "Scoring the holdout")


def _split(
    specimens: Sequence[Specimen], recipe: SlideRecipe, omissions: Omissions
) -> tuple[list[Specimen], list[Specimen]]:
    """The development cases and the holdout, if they are enough to train on."""
    try:
        if not specimens:
            raise InputError("no case can be trained on")
        development, holdout = splitting.hold_out(specimens, recipe.split)
        splitting.deal_folds(development, recipe.split, recipe.architecture.members)
    except InputError as error:
        counts = Counter(omissions.reasons.values())
        left_out = ", ".join(f"{reason}: {count}" for reason, count in counts.items())
        lines = [str(error), *([f"Cases left out: {left_out}"] if counts else [])]
        lines += [f"Case {case}: {detail}" for case, detail in omissions.details.items()][:3]
        raise InputError("\n  ".join(lines)) from error
    return development, holdout


def _fit_stain(
    specimens: Sequence[Specimen], recipe: SlideRecipe, cache: Path, progress: Progress
) -> Preprocessing:
    if not recipe.macenko:
        return recipe.preprocessing
    plain = recipe.preprocessing.model_copy(update={"stain": None})
    few = recipe.bag.model_copy(update={"size": reference.TILES_A_SLIDE})
    sources = [s.sources[0] for s in reference.spread_out(specimens, reference.REFERENCE_SLIDES)]
    slides = cache_slides(sources, plain, few, recipe, cache, "Fitting the stain", progress)
    return reference.with_stain(plain, slides)


def _examine(
    specimens: Sequence[Specimen],
    preprocessing: Preprocessing,
    recipe: SlideRecipe,
    cache: Path,
    omissions: Omissions,
    progress: Progress,
) -> dict[str, TrainingCase]:
    sources = [source for specimen in specimens for source in specimen.sources]
    slides = iter(
        cache_slides(sources, preprocessing, recipe.bag, recipe, cache, "Tiling", progress)
    )
    examined = {}
    for specimen in specimens:
        case = specimen.case
        own = [(source, next(slides)) for source in specimen.sources]
        for source, slide in own:
            omissions.failed_slides += slide.result.status == "failed"
            if slide.result.status != "scored":
                omissions.note(case, f"{source.path.name}: {slide.result.reason}")
        if scored := tuple(slide for _, slide in own if slide.result.status == "scored"):
            group = cell(case, recipe.adjust_for) if recipe.adjust_for else ""
            examined[case.case_id] = TrainingCase(specimen.positive, scored, group)
        else:
            status = own[0][1].result.status
            omissions.reasons[case.case_id] = f"slide {status.replace('_', ' ')}"
    return examined
