"""A labelled case, and the bags that are drawn from its slides."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from msi_core.pooling import Bag, merge
from wsi_msi.training.slide.tile_cache import CachedSlide


@dataclass(frozen=True)
class TrainingCase:
    """A case with at least one scored slide."""

    positive: bool
    slides: tuple[CachedSlide, ...]
    group: str = ""
    """What the recipe's `adjust_for` column says of it, such as its hospital."""

    @property
    def tiles(self) -> int:
        return sum(slide.result.tiles for slide in self.slides)

    def draw(
        self, size: int, rng: np.random.Generator
    ) -> list[tuple[CachedSlide, NDArray[np.int64]]]:
        """Up to `size` different tiles, as each slide's rows."""
        chosen = np.sort(rng.choice(self.tiles, min(size, self.tiles), replace=False))
        drawn = []
        start = 0
        for slide in self.slides:
            end = start + slide.result.tiles
            rows = chosen[(chosen >= start) & (chosen < end)] - start
            if len(rows):
                drawn.append((slide, rows))
            start = end
        return drawn

    def pool(self, logits: Sequence[NDArray[np.float32]]) -> float:
        """The mean member logit as `run` works it out, from each slide's (tile, member, 2)."""
        bags = (
            Bag(tiles[..., 0], tiles[..., 1], np.full(len(tiles), slide.weight))
            for slide, tiles in zip(self.slides, logits, strict=True)
        )
        return merge([bag.summary() for bag in bags]).mean_logit
