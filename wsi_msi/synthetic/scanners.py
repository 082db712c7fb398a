"""Invented scanners, each with its own colour space and an ICC profile that describes it."""

import functools
import io
import struct
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageCms

from msi_core.errors import InputError
from wsi_msi.geometry import Rgb

_D50_XYZ = (0.9642, 1.0, 0.8249)
_HEADER_BYTES = 128


@dataclass(frozen=True)
class _ColourSpace:
    primaries_xy: tuple[tuple[float, float], ...]
    gammas: tuple[float, float, float]


# Each gamut holds all of sRGB, so that no colour is clipped on the way there.
_SPACES = {
    "alder": _ColourSpace(((0.73, 0.27), (0.16, 0.83), (0.07, 0.01)), (1.5, 1.5, 1.5)),
    "birch": _ColourSpace(((0.70, 0.30), (0.24, 0.72), (0.13, 0.03)), (2.7, 3.1, 3.3)),
    "cedar": _ColourSpace(((0.69, 0.31), (0.27, 0.69), (0.14, 0.04)), (2.3, 1.8, 1.3)),
}
SCANNERS = tuple(_SPACES)


def icc_profile(scanner: str) -> bytes:
    """The scanner's profile: ICC version 2, an input device with a matrix and three curves.

    It is written here because LittleCMS stamps its profiles with the time, and a generated slide
    must have the same bytes whenever it is made.
    """
    if scanner not in _SPACES:
        raise InputError(f"no synthetic scanner is called {scanner!r}; use {', '.join(SCANNERS)}")
    space = _SPACES[scanner]
    primaries = np.array([(x, y, 1 - x - y) for x, y in space.primaries_xy])
    # Scaled so that all three at full strength give the white of the connection space.
    colourants = primaries * np.linalg.solve(primaries.T, _D50_XYZ)[:, None]
    name = f"Invented scanner {scanner}\0".encode("ascii")
    tags = {
        # The 78 zeros are the empty Unicode and Macintosh forms of the name.
        b"desc": struct.pack(">4s4xI", b"desc", len(name)) + name + bytes(78),
        b"cprt": b"text\0\0\0\0No copyright\0",
        b"wtpt": b"XYZ \0\0\0\0" + _fixed_point(_D50_XYZ),
    }
    for channel, colourant, gamma in zip((b"r", b"g", b"b"), colourants, space.gammas, strict=True):
        tags[channel + b"XYZ"] = b"XYZ \0\0\0\0" + _fixed_point(colourant)
        tags[channel + b"TRC"] = struct.pack(">4s4xIH", b"curv", 1, round(gamma * 256))
    return _assemble(tags)


def to_scanner(pixels: Rgb, scanner: str) -> Rgb:
    """What the scanner would store for an sRGB image. Its profile leads back to `pixels`."""
    return np.asarray(_from_srgb(scanner).apply(Image.fromarray(pixels)))


@functools.cache
def _from_srgb(scanner: str) -> ImageCms.ImageCmsTransform:
    profile = ImageCms.ImageCmsProfile(io.BytesIO(icc_profile(scanner)))
    return ImageCms.buildTransform(ImageCms.createProfile("sRGB"), profile, "RGB", "RGB")


def _fixed_point(values: ArrayLike) -> bytes:
    return bytes(np.rint(np.multiply(values, 65536)).astype(">i4").tobytes())


def _assemble(tags: dict[bytes, bytes]) -> bytes:
    """The header, the table of tags, and each tag's data on a boundary of four bytes."""
    table, data = struct.pack(">I", len(tags)), b""
    data_start = _HEADER_BYTES + 4 + 12 * len(tags)
    for signature, content in tags.items():
        table += struct.pack(">4sII", signature, data_start + len(data), len(content))
        data += content + bytes(-len(content) % 4)
    header = struct.pack(">I4xI", data_start + len(data), 0x02400000)  # size, version 2.4
    header += b"scnrRGB XYZ "  # device class, its colour space, connection space
    header += struct.pack(">6H", 2025, 1, 1, 0, 0, 0)  # a fixed date keeps the bytes the same
    header += b"acsp" + bytes(28) + _fixed_point(_D50_XYZ)
    return header.ljust(_HEADER_BYTES, b"\0") + table + data
