"""The slide assay's part of `model.json`."""

from pydantic import Field, NonNegativeFloat, PositiveInt

from msi_core.operating_point import OperatingPoint
from msi_core.pooling import Calibration
from msi_core.records import Record
from wsi_msi.appearance import Appearance
from wsi_msi.settings import BagRules, Preprocessing


class Architecture(Record):
    """The shape of the network."""

    encoder: str = "resnet18.tv_in1k"
    members: PositiveInt = 5


class Population(Record):
    """The cases that a model was validated on. No other is ever `not_flagged`."""

    min_gleason: PositiveInt | None = None


class Agreement(Record):
    """How far one fast path moved real bags' mean logits from those of float32 torch."""

    bags: int
    cohort_sd: NonNegativeFloat
    shift_95: NonNegativeFloat
    shift_worst: NonNegativeFloat
    spearman: float
    auc_shift: NonNegativeFloat


class SlideModel(Record):
    """Everything about a slide model but its weights."""

    description: str = ""
    """One sentence on what it was trained on, shown wherever it has no threshold."""
    preprocessing: Preprocessing = Preprocessing()
    bag: BagRules = BagRules()
    architecture: Architecture = Architecture()
    calibration: Calibration = Calibration()
    operating_point: OperatingPoint | None = None
    population: Population = Population()
    appearance: Appearance | None = None
    agreement: dict[str, Agreement] = Field(default_factory=dict)
