"""Judges one tile from its own pixels."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from wsi_msi.geometry import Rgb
from wsi_msi.macenko import DENSITY
from wsi_msi.result import Drop

_FOCUS_MPP = 1.0
# Sharp H&E measures 0.7 to 2.5. A Gaussian blur of 1 µm gives about 0.45, and one of 2 µm 0.2.
_BLURRED_BELOW = 0.35
# At two and four times that scale, sharp H&E measures over 0.7 in nineteen tiles of twenty.
_COARSELY_BLURRED_BELOW = (0.5, 0.45)
_LEAST_SIDE_PX = 6
_GLASS_BELOW_CONTRAST = 1.5
# Pale fat has edges of this height over two fifths of a tile or more.
_EDGE_LEVELS, _GLASS_BELOW_SHARE = 10, 0.2


def focus_or_fault(tile: Rgb, mpp: float) -> float | Drop:
    """Why this tile should be dropped or, if it should not, its focus.

    That is detail at about 1 µm over detail at 4 µm: a ratio, so that pale tissue is not "blurred".
    """
    if cv2.meanStdDev(tile)[1].max() < _GLASS_BELOW_CONTRAST:
        return Drop.GLASS
    halvings = [_green_at_focus_scale(tile, mpp)]
    for _ in range(4):
        halvings.append(cv2.pyrDown(halvings[-1]))
    details = [_detail(image) for image in halvings]
    # Rounding to 8 bits alone gives a Laplacian with a variance of 20/12.
    focus = math.sqrt(max(details[0] ** 2 - 20 / 12, 0)) / max(details[2], 1e-3)
    if focus < _BLURRED_BELOW:
        return Drop.BLURRED
    if _share_with_edges(halvings[0]) < _GLASS_BELOW_SHARE:
        return Drop.GLASS
    # The same ratio at coarser scales, where a camera's noise cannot pass for detail.
    for finer, limit in enumerate(_COARSELY_BLURRED_BELOW, 1):
        large_enough = min(halvings[finer + 2].shape) >= _LEAST_SIDE_PX
        if large_enough and details[finer] < limit * details[finer + 2]:
            return Drop.BLURRED
    return focus


def _detail(image: NDArray[np.uint8]) -> float:
    return float(cv2.meanStdDev(cv2.Laplacian(image, cv2.CV_16S))[1][0, 0])


def _share_with_edges(fine: NDArray[np.uint8]) -> float:
    """A smear or scratch on the glass can pass for fat from afar, but has next to no edges."""
    edges = cv2.morphologyEx(fine, cv2.MORPH_GRADIENT, np.ones((3, 3))) > _EDGE_LEVELS
    by_block = cv2.resize(edges.astype(np.float32), (8, 8), interpolation=cv2.INTER_AREA)
    return float((by_block > 0.03).mean())


def _green_at_focus_scale(tile: Rgb, mpp: float) -> NDArray[np.uint8]:
    green: NDArray[np.uint8] = cv2.extractChannel(tile, 1)
    if mpp < _FOCUS_MPP / 1.3:
        scale = mpp / _FOCUS_MPP
        green = cv2.resize(green, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return green


def measure_traits(tile: Rgb, tile_focus: float) -> NDArray[np.float64]:
    """A tile's `appearance.TRAITS`, from its darker half, so that glass counts for little."""
    sparse = cv2.resize(tile, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_NEAREST)
    density = cv2.LUT(sparse, DENSITY)
    darker = density[..., 1] >= cv2.mean(density)[1]
    mean, deviation = cv2.meanStdDev(density, mask=darker.view(np.uint8))
    red, strength, blue = np.maximum(mean[:, 0], 1e-3)
    total = red + strength + blue
    contrast = deviation[1, 0] / strength
    return np.array([np.log(strength), red / total, blue / total, contrast, np.log(tile_focus)])
