"""The settings of `train segmenter`. The defaults are the shipped model's first stage."""

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from msi_core.records import Record
from msi_core.runtime import Device, Precision
from msi_core.training.settings import LoopSettings


class SegmenterSettings(Record):
    """How a segmenter is trained."""

    mpp: PositiveFloat = 8.0
    """The scale, in µm a pixel, at which the model will be given slides."""
    start_from: str | None = None
    """A segmenter bundle, by folder or name, whose weights are the starting point."""
    epochs: PositiveInt = 20
    steps_per_epoch: PositiveInt = 500
    crops_per_step: int = Field(8, ge=2)
    crop_px: int = Field(128, ge=32, le=1024, multiple_of=16)
    learning_rate: PositiveFloat = 0.004
    start_share: float = Field(0, ge=0, lt=1)
    """The share of `start_from` that is mixed back into the trained weights."""
    marker_bias: float = Field(0, ge=-5, le=5)
    """Added to marker's log odds after training: more finds more ink, and loses more tissue."""
    background_bias: float = Field(0, ge=-5, le=5)
    """The same for background: less keeps more faint tissue and ink, and more dirt."""
    window_px: int = Field(512, ge=128, le=1024, multiple_of=16)
    """The side of the windows in which the model will see an image."""
    int8: bool = True
    """Ship an int8 graph too, if its masks agree with float32 on training images."""
    test_share: float = Field(0.2, ge=0, lt=1)
    """The share of cases kept out of training, if no row of the sheet has a `split`."""
    seed: NonNegativeInt = 0
    device: Device = "auto"
    precision: Precision = "auto"

    def loop(self) -> LoopSettings:
        """The same, in the terms of the training loop."""
        return LoopSettings(
            epochs=self.epochs,
            batch=1,
            learning_rate=self.learning_rate,
            weight_decay=0.03,
            schedule="cosine",
            patience=None,
            seed=self.seed,
            device=self.device,
            precision=self.precision,
        )
