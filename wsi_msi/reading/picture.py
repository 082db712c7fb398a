"""The colours of an overview that Pillow has opened, and not yet loaded."""

import numpy as np
from PIL.ImageFile import ImageFile

from msi_core.errors import InputError
from wsi_msi.geometry import Rgb
from wsi_msi.reading.source import WHITE, composite

_LEAST_WHITE = 64  # Pillow keeps the top 8 of 16 bits, which a 14-bit camera leaves under this


def on_white(image: ImageFile) -> Rgb:
    """8-bit RGB. Deeper pixels that Pillow would clip or darken are refused."""
    # Only the decoder's layout, such as `RGB;16B`, shows the depth of colour. Loading clears it.
    is_deep = any(";16" in str(part.args) for part in image.tile)
    rgb = composite(np.asarray(image.convert("RGBA")), WHITE)
    if image.mode.startswith(("I", "F")) or (is_deep and rgb.max() < _LEAST_WHITE):
        raise InputError("the picture has over 8 bits; save it as 8-bit RGB")
    return rgb
