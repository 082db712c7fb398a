"""A recipe for `train slide`: which cases to use, how to split them, and how to train."""

import datetime
from pathlib import Path
from typing import Self

from pydantic import ConfigDict, Field, PositiveFloat, PositiveInt, model_validator

from msi_core.records import Record
from msi_core.resources import SHIPPED_CONFIGS
from msi_core.settings import ModelName, SettingsPath, load_settings
from msi_screen.settings import RunSettings, SheetSettings
from wsi_msi.settings import Mpp
from wsi_msi.training.slide.settings import TrainingSettings

DEFAULT_SENSITIVITY = 0.9


class Exclusions(Record):
    """Those of Hu et al. A case without a label of MSI-H or MSS is always left out."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    min_gleason: PositiveInt | None = 7
    """By `gleason` or `grade_group`. A case with no grade stays, and an unclear grade does not."""
    conflicting_labels: bool = True
    """Leave out a patient who has both an MSI-H and an MSS case."""
    where: dict[str, tuple[str, ...]] = Field({"qc": ("fail", "failed")})
    """Leave out each slide whose row has one of these values in this column."""


class Holdout(Record):
    """The cases that no member trains on, and on which the threshold is set."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    share: float = Field(0.2, ge=0, le=0.9)
    """Of the patients, at random. It grows, up to a half, where a threshold needs that."""
    column: str | None = None
    """Hold out by this column instead: its `values`, or its dates or numbers from `since` on."""
    values: tuple[str, ...] = ()
    since: float | datetime.date | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        rules = bool(self.values) + (self.since is not None)
        if rules != (self.column is not None):
            raise ValueError("give `column` with either `values` or `since`, or none of the three")
        return self


class Split(Record):
    """How cases are dealt to the holdout and the folds. No patient is ever on two sides."""

    holdout: Holdout = Holdout()
    group_by: str | None = None
    """A column, such as `site`, whose groups also stay within one fold."""
    stratify_by: tuple[str, ...] = ("scanner", "procedure", "gleason")
    """Those that the sheet has are balanced over the folds, as the label is."""
    seed: int = 0


class SlideRecipe(TrainingSettings, SheetSettings):
    """The content of a `--config` file. The defaults are those of Hu et al."""

    description: str = ""
    """One sentence on the training data, for the bundle. By default, its numbers."""
    exclude: Exclusions = Exclusions()
    split: Split = Split()
    adjust_for: str | None = None
    """A column, such as `site`, whose differences in prevalence the model must not learn."""
    sensitivity: float = Field(DEFAULT_SENSITIVITY, gt=0, le=1)

    # How the slides are read, as in the settings of `run`.
    segmenter: ModelName = "segmenter"
    mpp: Mpp | None = None
    icc_profiles: dict[str, SettingsPath] = Field(default_factory=dict)
    timeout_s: PositiveFloat = 900
    """For tiling one slide. Under `torchrun`, the other processes wait 1,800 s at most."""

    @property
    def reading(self) -> RunSettings:
        """The settings with which `run` would read these slides."""
        names = ("segmenter", "mpp", "icc_profiles")
        return load_settings(RunSettings, **{name: getattr(self, name) for name in names})

    def for_bundle(self) -> dict[str, object]:
        """The recipe without the paths of the machine that ran it."""
        paths = {"icc_profiles", "slide_folder", "clinical_table"}
        values = self.model_dump(mode="json", exclude=paths)
        return values | {key: Path(values[key]).name for key in ("weights", "segmenter")}


def _find_recipe(config: Path) -> Path:
    """A recipe's file, by its path or, for a shipped one, by a name such as `laptop`."""
    shipped = SHIPPED_CONFIGS / f"slide-{config}.yaml"
    return shipped if not config.is_file() and shipped.is_file() else config


def load_recipe(config: Path | str | None = None, **overrides: object) -> SlideRecipe:
    """Read a recipe by its path or name. Without one, the recipe is the paper's."""
    return load_settings(SlideRecipe, _find_recipe(Path(config)) if config else None, **overrides)
