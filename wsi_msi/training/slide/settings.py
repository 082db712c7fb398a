"""How a slide model is trained. The defaults are those of Hu et al. Reading them needs no torch."""

from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from msi_core.records import Record
from msi_core.settings import SettingsPath
from msi_core.training.settings import LoopSettings
from wsi_msi.model import Architecture
from wsi_msi.settings import BagRules, Preprocessing


class Jitter(Record):
    """How far colours are varied: each factor by this much either way, and hue in turns."""

    per: Literal["slide", "tile"] = "slide"
    brightness: float = Field(0.25, ge=0, lt=1)
    contrast: float = Field(0.5, ge=0, lt=1)
    saturation: float = Field(0.25, ge=0, le=1)
    hue: float = Field(0.04, ge=0, le=0.5)


class TrainingSettings(Record):
    """All that decides the weights, once the cases are chosen."""

    preprocessing: Preprocessing = Preprocessing()
    """Unless `mean` and `std` are given, they are measured on the training tiles."""
    macenko: bool = False
    """Fit `preprocessing.stain` on the training tiles, so that every tile is restained to it."""
    bag: BagRules = BagRules()
    architecture: Architecture = Architecture()
    weights: Literal["pretrained", "starter", "random"] | SettingsPath = "pretrained"
    """The encoder's first weights: timm's for its name, the starter's, none, or a file's."""

    training_bag: PositiveInt = 200
    """The tiles that are drawn from a case in each epoch."""
    jitter: Jitter = Jitter()
    views: PositiveInt = 1
    """For a frozen encoder: the looks of each tile that are encoded. The first is unaugmented."""
    tile_loss: NonNegativeFloat = 0.0
    """The weight of a second loss, in which every tile must predict its case's label alone."""
    loop: LoopSettings = LoopSettings()
    head_first: LoopSettings | None = None
    """Before `loop`, train each head alone in this way, on the frozen encoder's features.

    A new head's gradients are noise, from which a small cohort's encoder does not recover.
    """
    activation_gb: PositiveFloat = 2.4
    """A bag's activations beyond this are computed twice, instead of being kept."""
    agreement_bags: int = Field(100, ge=10)
    """The cases on which fast paths are compared with float32."""

    @property
    def measures_colours(self) -> bool:
        plain = Preprocessing()
        return (self.preprocessing.mean, self.preprocessing.std) == (plain.mean, plain.std)

    def head_stage(self) -> Self:
        """The settings of the stage that `head_first` asks for."""
        architecture = self.architecture.model_copy(update={"frozen": "all"})
        changes = {"architecture": architecture, "loop": self.head_first, "head_first": None}
        return self.model_copy(update=changes)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.architecture.members < 2:
            raise ValueError("architecture.members is the number of folds, so it must be 2 or more")
        frozen = self.architecture.frozen == "all"
        if self.head_first and frozen:
            raise ValueError("head_first is for an encoder that learns, not for `frozen: all`")
        if self.views > 1 and not (frozen or self.head_first):
            raise ValueError("views is for an encoder with `frozen: all`; others augment each bag")
        if min(self.preprocessing.std) <= 0:
            raise ValueError("preprocessing.std must be above 0")
        return self
