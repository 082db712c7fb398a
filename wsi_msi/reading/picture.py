"""The colours of an overview that Pillow has opened."""

import numpy as np
from PIL import Image

from msi_core.errors import InputError
from wsi_msi.geometry import Rgb
from wsi_msi.reading.source import WHITE, composite

_LEAST_WHITE = 64  # Pillow keeps the top 8 of 16 bits, which a 14-bit camera leaves under this


def on_white(image: Image.Image) -> Rgb:
    """8-bit RGB. Deeper pixels that Pillow would clip or darken are refused."""
    rgb = composite(np.asarray(image.convert("RGBA")), WHITE)
    if image.mode.startswith(("I", "F")) or rgb.max() < _LEAST_WHITE:
        raise InputError("the picture is nearly black, or has over 8 bits; save it as 8-bit RGB")
    return rgb
