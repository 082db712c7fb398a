"""Converts a scanner's colours to sRGB by its ICC profile."""

import functools
import io

import cv2
import numpy as np
from PIL import Image, ImageCms

from msi_core.errors import InputError
from wsi_msi.geometry import Rgb

_DIMMEST_WHITE = 150


class ToSrgb:
    """LittleCMS's own answers, under the profile's default intent, remembered for each colour.

    A slide holds few of the 16 million colours, so nearly every pixel is one table look-up.
    Threads may share it: two that meet a new colour at once store the same answer.
    """

    def __init__(self, profile: bytes) -> None:
        try:
            scanner = ImageCms.ImageCmsProfile(io.BytesIO(profile))
            intent = ImageCms.Intent(ImageCms.getDefaultIntent(scanner))
            self._transform = ImageCms.buildTransform(
                scanner, ImageCms.createProfile("sRGB"), "RGB", "RGB", intent
            )
        except (OSError, ValueError, ImageCms.PyCMSError) as error:
            raise InputError(f"not a usable ICC profile for RGB ({error})") from error
        # Packed RGBA. An answer's alpha is 255, so 0 marks a colour that has not been met.
        self._answers = np.zeros(1 << 24, "<u4")
        # LittleCMS checks a profile's structure, but not what its tables hold.
        greys = self(np.linspace(0, 255, 4, dtype=np.uint8).repeat(3).reshape(1, 4, 3))[0]
        if greys[-1].min() < _DIMMEST_WHITE or (np.diff(greys.mean(axis=1)) <= 0).any():
            raise InputError(
                "not a usable ICC profile: it does not keep greys in order up to white"
            )

    def __call__(self, rgb: Rgb) -> Rgb:
        keys = _packed(rgb) & 0xFFFFFF
        answers = self._answers.take(keys)
        if not answers.all():
            new = answers == 0
            colours = keys[new]
            row = Image.frombytes("RGB", (len(colours), 1), colours.tobytes(), "raw", "RGBX")
            converted = _packed(np.asarray(self._transform.apply(row)))[0]
            self._answers[colours] = answers[new] = converted
        srgb: Rgb = cv2.cvtColor(answers[..., None].view(np.uint8), cv2.COLOR_RGBA2RGB)
        return srgb


def _packed(rgb: Rgb) -> np.ndarray:
    return np.asarray(cv2.cvtColor(rgb, cv2.COLOR_RGB2RGBA).view("<u4")[..., 0])


@functools.lru_cache(maxsize=2)
def to_srgb(profile: bytes) -> ToSrgb:
    """The conversion for a profile. Slides from one scanner share it."""
    return ToSrgb(profile)
