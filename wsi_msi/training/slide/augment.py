"""Random crops, turns, flips and colour jitter, cheap enough for the loader to keep up."""

import cv2
import numpy as np
from numpy.typing import NDArray

from wsi_msi.settings import Preprocessing
from wsi_msi.training.slide.settings import Jitter

_LUMA = np.array([0.299, 0.587, 0.114])


def augment(
    tiles: NDArray[np.uint8], preprocessing: Preprocessing, jitter: Jitter, rng: np.random.Generator
) -> NDArray[np.uint8]:
    """One slide's tiles, each cut to the network's size and turned in its own way."""
    side = preprocessing.input_px
    grey = float(_LUMA @ preprocessing.mean)
    varied = np.empty((len(tiles), side, side, 3), np.uint8)
    colours = draw_colour_map(jitter, grey, rng)
    for tile, target in zip(tiles, varied, strict=True):
        top, left = rng.integers(len(tile) - side + 1, size=2)
        view = tile[top : top + side, left : left + side]
        # Three independent mirrorings give all eight turns and flips equally often.
        transposed, upside_down, mirrored = rng.integers(2, size=3)
        if transposed:
            view = cv2.transpose(view)
        if upside_down or mirrored:
            view = cv2.flip(view, int(mirrored - 2 * upside_down * mirrored))
        if jitter.per == "tile":
            colours = draw_colour_map(jitter, grey, rng)
        cv2.transform(view, colours, dst=target)
    return varied


def draw_colour_map(jitter: Jitter, grey: float, rng: np.random.Generator) -> NDArray[np.float64]:
    """Brightness, contrast, saturation and hue as one 3 by 4 affine map of red, green and blue.

    Contrast turns about one `grey` and not each tile's own, as a stain or a scanner would.
    """
    brightness, contrast, saturation = (
        rng.uniform(1 - most, 1 + most)
        for most in (jitter.brightness, jitter.contrast, jitter.saturation)
    )
    angle = 2 * np.pi * rng.uniform(-jitter.hue, jitter.hue)
    about_grey_axis = cv2.Rodrigues(np.full(3, angle / np.sqrt(3)))[0]
    towards_grey = saturation * np.eye(3) + (1 - saturation) * _LUMA
    linear = contrast * about_grey_axis @ towards_grey
    return np.asarray(brightness * np.column_stack([linear, np.full(3, (1 - contrast) * grey)]))
