"""Measures the look of the training tiles, by which a model normalises its input."""

from collections.abc import Sequence

import numpy as np

from msi_core.errors import InputError
from wsi_msi import macenko
from wsi_msi.geometry import Rgb
from wsi_msi.settings import Preprocessing
from wsi_msi.training.slide.tile_cache import CachedSlide

REFERENCE_SLIDES = 64
TILES_A_SLIDE = 4


def spread_out[T](items: Sequence[T], most: int) -> list[T]:
    """Up to `most` of the items, evenly spaced."""
    return [
        items[index * len(items) // min(most, len(items))] for index in range(len(items))[:most]
    ]


def reference_tiles(
    slides: Sequence[CachedSlide], most_slides: int = REFERENCE_SLIDES
) -> list[Rgb]:
    """A few tiles from each of many slides, so that no large slide prevails."""
    usable = [slide for slide in slides if slide.result.tiles]
    return [
        tile
        for slide in spread_out(usable, most_slides)
        for tile in slide.read(np.array(spread_out(range(slide.result.tiles), TILES_A_SLIDE)))
    ]


def with_stain(preprocessing: Preprocessing, slides: Sequence[CachedSlide]) -> Preprocessing:
    """`preprocessing`, restaining to the median look of these slides."""
    tiles = reference_tiles(slides)
    if not tiles:
        reason = slides[0].result.reason
        raise InputError(f"no slide that was tried has a usable tile; of the first: {reason}")
    return preprocessing.model_copy(update={"stain": macenko.fit_reference(tiles)})


def with_colours(preprocessing: Preprocessing, slides: Sequence[CachedSlide]) -> Preprocessing:
    """`preprocessing`, with the mean and deviation of these slides' tiles."""
    pixels = np.concatenate([tile[::4, ::4].reshape(-1, 3) for tile in reference_tiles(slides)])
    mean, std = pixels.mean(axis=0), np.maximum(pixels.std(axis=0), 1)
    measured = {"mean": tuple(mean.round(2).tolist()), "std": tuple(std.round(2).tolist())}
    return preprocessing.model_copy(update=measured)
