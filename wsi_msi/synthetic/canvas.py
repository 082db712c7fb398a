"""A square to draw stain on, whose opposite edges join so that it repeats without a seam."""

from itertools import product

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.floating]
Points = NDArray[np.complexfloating]
"""Places as x + iy, in µm, which makes turning and scaling a multiplication."""
Densities = NDArray[np.uint8]
"""Axes (row, column, dye). The dyes are haematoxylin, eosin and marker ink, each 0 to 255."""

CANVAS_MPP = 0.5
_SUBPIXEL_BITS = 3
_GRAIN_PX = 512


def clouds(shape: tuple[int, ...], cell_px: float, rng: np.random.Generator) -> Floats:
    """Smooth noise of about unit spread, with features `cell_px` across, that wraps round."""
    height, width = shape[:2]
    rows, columns = (max(round(side / cell_px), 2) for side in (height, width))
    knots = np.pad(rng.standard_normal((rows, columns), np.float32), 2, mode="wrap")
    above, beside = round(2 * height / rows), round(2 * width / columns)
    size = (width + 2 * beside, height + 2 * above)
    noise = cv2.resize(knots, size, interpolation=cv2.INTER_CUBIC)
    return np.asarray(noise[above : above + height, beside : beside + width])


def ellipses(centres: Points, long_um: ArrayLike, short_um: ArrayLike, angles: ArrayLike) -> Points:
    """Outlines with axes (ellipse, corner), from half-axes."""
    around = np.linspace(0, 2 * np.pi, 10, endpoint=False)
    long, short, turns = (np.reshape(each, (-1, 1)) for each in (long_um, short_um, angles))
    upright = long * np.cos(around) + 1j * short * np.sin(around)
    return np.asarray(centres[:, None] + upright * np.exp(1j * turns))


class Canvas:
    """Shapes are points with axes (shape, corner)."""

    def __init__(self, side_um: int, haematoxylin: float, eosin: float) -> None:
        self.side_um = side_um
        side_px = round(side_um / CANVAS_MPP)
        self._densities = np.zeros((side_px, side_px, 3), np.uint8)
        cv2.rectangle(self._densities, (0, 0), (side_px, side_px), (haematoxylin, eosin), -1)

    def fill(self, shapes: Points, haematoxylin: ArrayLike, eosin: ArrayLike) -> None:
        """Cover each shape with its own densities, or all of them with the same."""
        dyes = np.empty((len(shapes), 2))
        dyes[:, 0], dyes[:, 1] = haematoxylin, eosin
        outlines, sources = self._wrapped(shapes)
        for outline, dye in zip(outlines, dyes[sources].tolist(), strict=True):
            cv2.fillPoly(self._densities, [outline], dye, cv2.LINE_8, _SUBPIXEL_BITS)

    def stroke(self, lines: Points, width_um: float, haematoxylin: float, eosin: float) -> None:
        """Draw open lines of one width and colour."""
        width_px = max(round(width_um / CANVAS_MPP), 1)
        paths, dye = list(self._wrapped(lines)[0]), (haematoxylin, eosin)
        cv2.polylines(self._densities, paths, False, dye, width_px, cv2.LINE_8, _SUBPIXEL_BITS)

    def finish(self, rng: np.random.Generator) -> Densities:
        """Soften the drawing as a lens would, and add the grain of chromatin and cytoplasm."""
        shape = (_GRAIN_PX, _GRAIN_PX)
        grains = [clouds(shape, 2, rng) + 0.6 * clouds(shape, 7, rng) for _ in range(3)]
        gain = np.clip(128 + 19 * np.dstack(grains), 0, 255).astype(np.uint8)
        repeats = len(self._densities) // _GRAIN_PX
        soft = cv2.GaussianBlur(self._densities, (3, 3), 0.8)
        return np.asarray(cv2.multiply(soft, np.tile(gain, (repeats, repeats, 1)), scale=1 / 128))

    def _wrapped(self, shapes: Points) -> tuple[NDArray[np.int32], NDArray[np.intp]]:
        """Fixed-point corners, with a copy beyond each edge that a shape crosses, and whose."""
        corners = np.stack([shapes.real, shapes.imag], axis=-1)
        lowest = np.column_stack([shapes.real.min(axis=1), shapes.imag.min(axis=1)])
        highest = np.column_stack([shapes.real.max(axis=1), shapes.imag.max(axis=1)])
        copies, sources = [], []
        for shift in product((-self.side_um, 0, self.side_um), repeat=2):
            visible = ((highest + shift > 0) & (lowest + shift < self.side_um)).all(axis=1)
            copies.append(corners[visible] + shift)
            sources.append(np.flatnonzero(visible))
        fixed = np.concatenate(copies) * (2**_SUBPIXEL_BITS / CANVAS_MPP)
        return fixed.astype(np.int32), np.concatenate(sources)
