"""Stain normalisation by the method of Macenko et al. (2009), tile by tile."""

from collections.abc import Iterable
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from wsi_msi.geometry import Rgb
from wsi_msi.settings import WHITE_GLASS, StainReference, Triple

DENSITY = -np.log((np.arange(256, dtype=np.float32) + 1) / 256)
"""The optical density of each 8-bit value."""

_SAMPLE_PIXELS = 6000
_DARKEST_GLASS = 0.06
_STAINED_DENSITY = 0.3
_FEWEST_STAINED_PIXELS = 100
# Stains closer than this cannot be told apart, and splitting them would only amplify noise.
_SMALLEST_ANGLE = np.radians(4)

Stains = tuple[NDArray[np.floating], NDArray[np.floating]]
"""Stain vectors with axes (stain, channel), and each stain's strength."""


def normalise(tile: Rgb, reference: StainReference, glass: Triple = WHITE_GLASS) -> Rgb:
    """Restain a tile to the reference. One that does not show two stains is left as it is.

    `glass` is the colour of its slide's, so that a dim lamp does not pass for stain.
    """
    density = _density(tile, glass)
    stains = _measure(density)
    if stains is None:
        return tile
    vectors, strengths = stains
    target = np.array([reference.haematoxylin, reference.eosin])
    gains = np.array(reference.strengths) / strengths
    restain = np.linalg.pinv(vectors) @ (gains[:, None] * target)
    light = cv2.exp(cv2.transform(density, -restain.T))
    restained: Rgb = cv2.addWeighted(light, 256, light, 0, -1, dtype=cv2.CV_8U)
    return restained


def fit_reference(tiles: Iterable[Rgb]) -> StainReference:
    """The median look of some tiles."""
    measured = [stains for tile in tiles if (stains := _measure(_density(tile)))]
    vectors = np.median([vectors for vectors, _ in measured], axis=0)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    strengths = np.median([strengths for _, strengths in measured], axis=0)
    haematoxylin, eosin = vectors.tolist()
    return StainReference(haematoxylin=haematoxylin, eosin=eosin, strengths=strengths.tolist())


def _density(tile: Rgb, slide_glass: Triple = WHITE_GLASS) -> NDArray[np.float32]:
    """Optical density above that of the glass, whose tint a pale tile's gain would amplify."""
    lightest = [_percentiles(channel, 5)[0] for channel in DENSITY[_sample(tile).T]]
    darkest = np.maximum(DENSITY[np.array(slide_glass, np.uint8)], _DARKEST_GLASS)
    glass = np.minimum(np.array(lightest), darkest)
    density: NDArray[np.float32] = cv2.LUT(tile, np.maximum(DENSITY[:, None, None] - glass, 0))
    return density


def _sample(image: NDArray[Any]) -> NDArray[Any]:
    step = max(round((image.size / 3 / _SAMPLE_PIXELS) ** 0.5), 1)
    return image[::step, ::step].reshape(-1, 3)


def _measure(tile_density: NDArray[np.float32]) -> Stains | None:
    density = _sample(tile_density)
    # Both stains absorb green most. The cut-off falls with the tile's own strength, so that
    # a faded tile keeps the same pixels.
    green = density[:, 1]
    stained = density[green > min(_STAINED_DENSITY, 0.3 * _percentiles(green, 99)[0])]
    if len(stained) < _FEWEST_STAINED_PIXELS:
        return None
    plane = np.linalg.eigh(stained.T @ stained)[1][:, :0:-1]
    plane = plane * np.sign(plane[:, 0].sum())
    along, across = (stained @ plane).T
    extremes = _percentiles(np.arctan2(across, along), 1, 99)
    if extremes[1] - extremes[0] < _SMALLEST_ANGLE:
        return None
    vectors = np.stack([np.cos(extremes), np.sin(extremes)], axis=1) @ plane.T
    vectors = vectors[np.argsort(-vectors[:, 0])]  # haematoxylin absorbs more red
    concentrations = np.linalg.pinv(vectors).T @ density.T
    strengths = np.array([_percentiles(stain, 99)[0] for stain in concentrations])
    return (vectors, strengths) if strengths.min() > 0.01 else None


def _percentiles(values: NDArray[np.floating], *percents: int) -> NDArray[np.floating]:
    """Nearest rank, at a tenth of the cost of `np.percentile`."""
    ranks = [percent * (len(values) - 1) // 100 for percent in percents]
    return np.partition(values, ranks)[ranks]
