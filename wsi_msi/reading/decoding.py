"""Decodes one compressed tile. None may claim more pixels than its place in the grid holds."""

import io
from contextlib import suppress

import cv2
import numpy as np
import simplejpeg
from PIL import Image, UnidentifiedImageError

from wsi_msi.geometry import Rgb

_JPEG_BLOCK_PX = 16  # some writers round a strip up to whole blocks
# Says "not YCbCr". Aperio's RGB tiles lack it, and a decoder would take them for YCbCr.
_ADOBE_RGB_MARKER = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"
# The JPEG 2000 markers for the components' sizes and for the coding style.
_SIZ, _COD = b"\xff\x4f\xff\x51", b"\xff\x52\x00"


def decode_jpeg(
    data: bytes,
    size: tuple[int, int],
    *,
    stored_as_rgb: bool,
    tables: bytes | None = None,
    reduction: int = 1,
) -> Rgb:
    """Strictly, as OpenSlide does: most decoders paint over damage and say nothing.

    With a `reduction` of 2 or 8, each square of so many pixels gives only its mean.
    """
    marker = _ADOBE_RGB_MARKER if stored_as_rgb else b""
    stream = data[:2] + marker + (tables or b"")[2:-2] + data[2:]
    width, height = (side // reduction + _JPEG_BLOCK_PX for side in size)
    room = np.empty(width * height * 3, np.uint8)
    smallest = {}
    if reduction > 1:  # by its own size, since a tile at the edge may be cut short
        rows, columns, *_ = simplejpeg.decode_jpeg_header(stream)
        smallest = {"min_width": -(-columns // reduction), "min_height": -(-rows // reduction)}
    pixels: Rgb = simplejpeg.decode_jpeg(stream, buffer=room, strict=True, **smallest)
    return pixels


def decode_jpeg2000(data: bytes, size: tuple[int, int], *, stored_as_rgb: bool) -> Rgb:
    """Also Aperio's kind, which holds YCbCr and does not say so."""
    import imagecodecs

    require_fit(data, size)
    pixels: Rgb = imagecodecs.jpeg2k_decode(data)
    start = data.index(_SIZ)
    subsampled = data[start + 46] > 1  # the second component's step across
    transformed = data[data.index(_COD, start + 51) + 8] == 1
    if stored_as_rgb or subsampled or transformed:  # the decoder converts the last two
        return pixels
    return np.asarray(cv2.cvtColor(pixels[..., [0, 2, 1]], cv2.COLOR_YCrCb2RGB))


def require_fit(data: bytes, size: tuple[int, int]) -> None:
    """Read a picture's header, since its decoder would allocate whatever that claims."""
    with suppress(UnidentifiedImageError), Image.open(io.BytesIO(data)) as image:
        if image.width > size[0] + _JPEG_BLOCK_PX or image.height > size[1] + _JPEG_BLOCK_PX:
            raise ValueError(f"it claims {image.width:,} by {image.height:,} px")
