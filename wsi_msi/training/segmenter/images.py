"""The array types and small image operations that labelling and augmentation share."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from wsi_msi.segmenter.segment import Region

Pixels = NDArray[np.uint8]
Floats = NDArray[np.float32]
Flags = NDArray[np.bool_]

# The mask value of a pixel that counts neither in the loss nor in any figure.
UNLABELLED = 255


@dataclass(frozen=True)
class Example:
    """An RGB image and its mask of Region values or UNLABELLED."""

    rgb: Pixels
    mask: Pixels


class Place(NamedTuple):
    """A pixel of one example in a list."""

    example: int
    row: int
    column: int


@dataclass
class Scene:
    """An example under alteration. Stains and inks add up as optical density, so it is kept so."""

    density: Floats
    mask: Pixels


def glass_colour(rgb: Pixels) -> Floats:
    """The commonest bright grey, passing over pure white padding where there is other glass."""
    pixels = rgb[::5, ::5].reshape(-1, 3)
    darkest = pixels.min(axis=1)
    glass = (darkest > 215) & (darkest < 254) & (np.ptp(pixels, axis=1) < 8)
    if glass.mean() < 0.01:
        return np.full(3, 255, np.float32)
    level = np.bincount(darkest[glass]).argmax()
    return np.asarray(np.median(pixels[glass & (darkest == level)], axis=0), np.float32)


def to_density(rgb: Pixels, glass: Floats) -> Floats:
    """Natural-log absorbance of each channel against the glass."""
    levels = np.arange(256, dtype=np.float32).reshape(256, 1, 1)
    return np.asarray(cv2.LUT(rgb, np.log((glass + 1) / (levels + 1))), np.float32)


def to_rgb(density: Floats, glass: Floats) -> Pixels:
    """The inverse of `to_density`."""
    light = cv2.transform(np.exp(-density), np.column_stack([np.diag(glass + 1), [-1, -1, -1]]))
    return np.asarray(cv2.convertScaleAbs(np.maximum(light, 0)), np.uint8)


def faded(rgb: Pixels, strength: float) -> Pixels:
    """The image as it would be with this share of its stain."""
    glass = glass_colour(rgb)
    density = to_density(rgb, glass)
    return to_rgb(density * np.float32(strength), glass)


def blood_red(example: Example) -> Flags:
    """Tissue that is red rather than pink or purple."""
    red, green, blue = np.moveaxis(example.rgb.astype(np.int16), 2, 0)
    return np.asarray(
        (example.mask == Region.TISSUE) & (red - green > 65) & (red - blue > 1.3 * (blue - green))
    )


def blur(values: Floats, sigma_px: float) -> Floats:
    """Gaussian blur."""
    return np.asarray(cv2.GaussianBlur(values, (0, 0), sigma_px), np.float32)


def morph(flags: Flags, operation: int, radius_px: int) -> Flags:
    """An OpenCV morphological operation with a disc."""
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius_px + 1,) * 2)
    return np.asarray(cv2.morphologyEx(flags.astype(np.uint8), operation, disc) > 0)


def tint(amount: NDArray[Any], absorbance: NDArray[np.floating]) -> Floats:
    """The density of a dye laid down `amount` thick."""
    return np.asarray(cv2.merge([amount * float(channel) for channel in absorbance]), np.float32)


def clouds(shape: tuple[int, ...], grain_px: float, rng: np.random.Generator) -> Floats:
    """Smooth noise of about unit deviation, with features `grain_px` across."""
    height, width = shape[:2]
    coarse = rng.standard_normal(
        (int(height / grain_px) + 2, int(width / grain_px) + 2), np.float32
    )
    return np.asarray(
        cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC), np.float32
    )


def log_uniform(low: float, high: float, rng: np.random.Generator) -> float:
    """A draw in which each doubling is equally likely."""
    return float(low * (high / low) ** rng.random())
