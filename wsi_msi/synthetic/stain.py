"""Turns densities of dye into sRGB by the law of Beer and Lambert."""

from typing import Literal

import cv2
import numpy as np

from wsi_msi.geometry import Rgb
from wsi_msi.synthetic.canvas import Densities

Marker = Literal["black", "blue", "green", "red"]

_GLASS = 247
# The natural-log absorbance of red, green and blue at a density of 255.
_HAEMATOXYLIN = np.array([1.25, 1.75, 0.62])
_EOSIN = np.array([0.12, 1.06, 0.42])
_INKS: dict[Marker, tuple[float, float, float]] = {
    "black": (3.0, 3.0, 2.8),
    "blue": (3.0, 1.7, 0.35),
    "green": (2.8, 0.75, 1.35),
    "red": (0.15, 2.6, 2.3),
}
_DARKEST_ABSORBANCE = 3.0
_LIGHT = np.rint(_GLASS * np.exp(-np.linspace(0, _DARKEST_ABSORBANCE, 256))).astype(np.uint8)


class Stain:
    """One slide's dyes. `hue` runs from -1 (pink with eosin) to 1 (purple with haematoxylin)."""

    def __init__(self, strength: float, hue: float, marker: Marker | None = None) -> None:
        haematoxylin = _HAEMATOXYLIN * (1 + 0.15 * hue)
        eosin = _EOSIN * (1 - 0.12 * hue) + hue * np.array([0.10, 0, -0.04])
        ink = _INKS[marker] if marker else (0, 0, 0)
        absorbances = np.column_stack([strength * haematoxylin, strength * eosin, ink])
        self._mix = absorbances / _DARKEST_ABSORBANCE

    def __call__(self, densities: Densities) -> Rgb:
        return np.asarray(cv2.LUT(cv2.transform(densities, self._mix), _LIGHT))
