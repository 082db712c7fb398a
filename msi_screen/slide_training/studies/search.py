"""The grid search: picks settings by cross-validation alone, so the holdout stays unseen."""

import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import Field

from msi_core import atomic
from msi_core.errors import InputError
from msi_core.fingerprint import digest
from msi_core.progress import Progress, silent
from msi_core.records import Record
from msi_core.resources import SHIPPED_CONFIGS
from msi_core.settings import load_settings
from msi_core.training.team import is_leader
from msi_screen.slide_training.experiment import cache_folder, cross_validate, prepare
from msi_screen.slide_training.recipe import SlideRecipe
from msi_screen.slide_training.score_table import Row
from msi_screen.slide_training.studies.results import Study, prefixed
from wsi_msi.model import Validation

BEST = "best.yaml"
PAPER_GRID = SHIPPED_CONFIGS / "slide-grid.yaml"

Sweep = dict[str, Annotated[list[Any], Field(min_length=1)]]


class Grid(Record):
    """Sweeps that run in turn, each from the best recipe so far."""

    sweeps: list[Sweep] = Field(min_length=1)
    """Each maps settings, such as `loop.learning_rate`, to values. All combinations are tried."""


def study_search(
    sheet: Path | str,
    out: Path | str,
    grid: Grid,
    recipe: SlideRecipe | None = None,
    *,
    cache: Path | str | None = None,
    progress: Progress = silent,
) -> Study:
    """Try the grid's changes to `recipe`, and write the one with the best mean fold AUC."""
    best = recipe or SlideRecipe()
    for sweep in grid.sweeps:
        for changes in _combinations(sweep):
            with_changes(best, changes)  # a faulty value is refused now, not after days
    tried: dict[str, float] = {}
    rows: list[Row] = []
    out = Path(out)
    with cache_folder(cache, out) as cache:
        for number, sweep in enumerate(grid.sweeps, 1):
            outcomes = []
            for changes in _combinations(sweep):
                candidate = with_changes(best, changes)
                key = digest(candidate.model_dump(mode="json"))
                if key not in tried:
                    own_progress = prefixed(progress, f"Trial {len(tried) + 1}")
                    experiment = prepare(sheet, candidate, cache, own_progress)
                    folds = cross_validate(experiment, own_progress).by_fold()
                    tried[key] = Validation(folds=folds).mean_fold_auc or 0.0
                outcomes.append((tried[key], candidate, changes))
            best = max(outcomes, key=lambda outcome: outcome[0])[1]
            rows += [
                {"sweep": number, "settings": _words(changes), "mean_fold_auc": area}
                | {"chosen": candidate is best}
                for area, candidate, changes in outcomes
            ]
        study = Study(
            "Grid search",
            f"Each sweep starts from the best recipe so far; the last is in {BEST}. Its AUC here "
            "is too high, because these folds chose it: train it, and judge it on the holdout.",
            rows,
            experiment.synthetic,
        )
        study.write(out)
        if is_leader():
            settings = best.model_dump(mode="json", exclude_defaults=True)
            atomic.write_text(out / BEST, yaml.safe_dump(settings, sort_keys=False))
    return study


def with_changes(recipe: SlideRecipe, changes: Mapping[str, object]) -> SlideRecipe:
    """`recipe` with new values for some settings, named with dots."""
    values = recipe.model_dump()
    for dotted, value in changes.items():
        *outer, name = dotted.split(".")
        if dotted.startswith(("split", "exclude")):
            raise InputError(f"the grid cannot change {dotted}: all trials need the same cases")
        section = values
        for part in outer:
            section = section.setdefault(part, {})
            if not isinstance(section, dict):
                raise InputError(f"the grid names '{dotted}', but '{part}' holds no settings")
        section[name] = value
    return load_settings(SlideRecipe, **values)


def _combinations(sweep: Sweep) -> list[dict[str, object]]:
    return [dict(zip(sweep, values, strict=True)) for values in itertools.product(*sweep.values())]


def _words(changes: Mapping[str, object]) -> str:
    return ", ".join(f"{name} = {value}" for name, value in changes.items())
