"""The settings of the training loop, apart from it so that reading them needs no torch."""

from typing import Literal

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from msi_core.records import Record
from msi_core.runtime import Device, Precision


class LoopSettings(Record):
    """The defaults are those of Hu et al."""

    epochs: PositiveInt = 100
    batch: PositiveInt = 32
    """Examples (bags, or batches of images) whose gradients make one step, over all processes."""
    optimizer: Literal["adam", "adamw"] = "adam"
    learning_rate: PositiveFloat = 1e-6
    weight_decay: NonNegativeFloat = 1e-4
    schedule: Literal["constant", "cosine"] = "constant"
    """`cosine` warms up over the first twentieth of the steps, then falls to zero."""
    patience: PositiveInt | None = 10
    """Stop after this many epochs without a gain, and keep the best. None keeps the last."""
    min_delta: NonNegativeFloat = 0.00025
    seed: int = 0
    device: Device = "auto"
    precision: Precision = "auto"
    """`auto` is mixed precision wherever the hardware has it."""
