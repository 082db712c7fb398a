"""Judges one tile from its own pixels."""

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


def focus(tile: Rgb, mpp: float) -> float:
    """Detail at about 1 µm over detail at 4 µm: a ratio, so that pale tissue is not "blurred"."""
    fine = _green_at_focus_scale(tile, mpp)
    fine_detail, coarse_detail = _detail(fine), _detail(cv2.pyrDown(cv2.pyrDown(fine)))
    # Rounding to 8 bits alone gives a Laplacian with a variance of 20/12.
    return float(max(fine_detail**2 - 20 / 12, 0) ** 0.5 / max(coarse_detail, 1e-3))


def fault_of(tile: Rgb, mpp: float, tile_focus: float) -> Drop | None:
    """Why this tile should be dropped, if it should."""
    if cv2.meanStdDev(tile)[1].max() < _GLASS_BELOW_CONTRAST:
        return Drop.GLASS
    if tile_focus < _BLURRED_BELOW:
        return Drop.BLURRED
    fine = _green_at_focus_scale(tile, mpp)
    if _share_with_edges(fine) < _GLASS_BELOW_SHARE:
        return Drop.GLASS
    return Drop.BLURRED if _is_coarsely_blurred(fine) else None


def _detail(image: NDArray[np.uint8]) -> float:
    return float(cv2.meanStdDev(cv2.Laplacian(image, cv2.CV_16S))[1][0, 0])


def _is_coarsely_blurred(image: NDArray[np.uint8]) -> bool:
    """The ratio of `focus` at coarser scales, where a camera's noise cannot pass for detail."""
    details: list[float] = []
    while len(details) < 4 and min((image := cv2.pyrDown(image)).shape) >= _LEAST_SIDE_PX:
        details.append(_detail(image))
    pairs = zip(details, details[2:], _COARSELY_BLURRED_BELOW, strict=False)
    return any(finer < limit * coarser for finer, coarser, limit in pairs)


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
