"""The slide assay's part of `model.json`."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveInt

from msi_core.operating_point import Interval, OperatingPoint
from msi_core.pooling import Calibration
from msi_core.records import Record
from wsi_msi.appearance import Appearance
from wsi_msi.settings import BagRules, Preprocessing


class Architecture(Record):
    """The shape of the network."""

    # A plain name, because timm goes to the network for one such as "hf-hub:owner/model".
    encoder: str = Field("resnet18.tv_in1k", pattern=r"^[\w.-]+$")  # Hu et al.
    encoder_options: dict[str, bool | int | float] = Field(default_factory=dict)
    """For `timm.create_model`, such as `img_size`."""
    members: PositiveInt = 5  # Hu et al.: one for each fold
    pooled_layers: tuple[str, ...] = ()
    """The layers, such as `layer3.1`, whose mean activations describe a tile.

    The encoder ends with the last of them. By default it is whole, and its own output is used.
    """
    frozen: str = "none"
    """`none`, `all`, or the last layer that keeps its weights. Members share what is frozen."""
    pooling: Literal["attention", "gated", "mean"] = "attention"
    attention_width: PositiveInt = 128
    dropout: float = Field(0.1, ge=0, lt=1)  # Hu et al.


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


class SeenCases(Record):
    """The cases that shaped the weights, as hashes, so that a bundle names nobody."""

    patients: tuple[str, ...] = ()
    slides: tuple[str, ...] = ()


class TrainingData(Record):
    """What a model was trained on, and how."""

    cases: int
    positives: int
    slides: int
    tiles: int
    excluded: dict[str, int]
    """The sheet's other cases, by reason."""
    recipe: dict[str, object]
    seen: SeenCases


class Discrimination(Record):
    """An AUC with its 95% interval, on cases that played no part in training what scored them."""

    cases: int
    positives: int
    auc: float
    auc_ci: Interval


class Validation(Record):
    """What was measured when the model was trained or calibrated."""

    folds: tuple[Discrimination, ...] = ()
    """Each member on its own fold."""
    pooled_folds: Discrimination | None = None
    """The folds' scores taken together. Members' scores are offset, which lowers this."""
    holdout: Discrimination | None = None
    """The whole ensemble."""
    shortcuts: dict[str, float] = Field(default_factory=dict)
    """The AUC of each thing that predicts the label with no look at the tissue."""
    no_threshold: str = ""
    """Why there is no operating point, if there is none."""

    @property
    def mean_fold_auc(self) -> float | None:
        return sum(fold.auc for fold in self.folds) / len(self.folds) if self.folds else None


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
    training: TrainingData | None = None
    validation: Validation = Validation()
