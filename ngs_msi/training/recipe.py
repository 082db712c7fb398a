"""The settings of `train ngs`, readable without torch."""

from pydantic import Field, PositiveInt

from msi_core.records import Record
from msi_core.settings import SettingsPath
from msi_core.training.settings import LoopSettings
from ngs_msi.architecture import Architecture
from ngs_msi.settings import ReadSettings


class ReadLoopSettings(LoopSettings):
    """The defaults are those of Ziegler et al.: one case a step, and the best of 60 epochs."""

    epochs: PositiveInt = 60
    batch: PositiveInt = 1
    learning_rate: float = Field(default=1e-4, gt=0)
    weight_decay: float = Field(default=5e-4, ge=0)
    patience: PositiveInt | None = 60
    min_delta: float = Field(default=0, ge=0)


class ReadRecipe(Record):
    """How a reads model is trained."""

    loci: SettingsPath | None = None
    reference: SettingsPath | None = None
    panel: str | None = None
    """The assay's name, shown with every result. By default, the name of the loci list."""
    architecture: Architecture = Field(default_factory=Architecture)
    """Training from a bundle keeps that bundle's."""
    loop: ReadLoopSettings = Field(default_factory=ReadLoopSettings)
    reads: ReadSettings = Field(default_factory=ReadSettings)
    folds: int = Field(default=5, ge=2)
    """One of this many is held out to choose the epoch. The paper chose on its test set."""
    loci_per_step: PositiveInt | None = None
    """A random sample of each case's loci in each epoch. By default all, as in the paper."""
    slim: bool = True
    """Try to add slim copies of the network, for speed."""
