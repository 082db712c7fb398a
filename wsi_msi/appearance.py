"""What tiles look like, so that a slide unlike a model's training data can be told."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from msi_core.records import Record

# Each trait, with a spread that even one laboratory's slides exceed. A very uniform training
# set would otherwise make every other slide look strange.
_SMALLEST_SPREAD = {
    "stain strength": 0.08,
    "red absorption": 0.01,
    "blue absorption": 0.01,
    "contrast": 0.02,
    "sharpness": 0.06,
}
TRAITS = tuple(_SMALLEST_SPREAD)

_SPREADS_ALLOWED = 4.0


class Appearance(Record):
    """The centre and spread of each trait over a model's training slides."""

    centre: dict[str, float]
    spread: dict[str, float]

    @classmethod
    def of(cls, slides: Sequence[dict[str, float]]) -> Self:
        values = {trait: [slide[trait] for slide in slides] for trait in TRAITS}
        return cls(
            centre={trait: float(np.mean(values[trait])) for trait in TRAITS},
            spread={
                trait: max(float(np.std(values[trait])), smallest)
                for trait, smallest in _SMALLEST_SPREAD.items()
            },
        )

    def departures(self, slide: dict[str, float]) -> list[str]:
        """In words, each way in which a slide is far from the training slides."""
        distances = {t: (slide[t] - self.centre[t]) / self.spread[t] for t in self.centre}
        return [
            f"{trait} {abs(distance):.0f} SD {'above' if distance > 0 else 'below'}"
            for trait, distance in distances.items()
            if abs(distance) > _SPREADS_ALLOWED
        ]
