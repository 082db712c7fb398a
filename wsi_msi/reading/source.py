"""What every file format's reader provides."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import cv2
import numpy as np

from msi_core.errors import InputError
from wsi_msi.geometry import Level0Box, PixelBox, Rgb

WHITE = (255, 255, 255)
SYNTHETIC_MARK = "msi-screen synthetic"


class UnreadableRegionError(InputError):
    """Part of a slide cannot be decoded. The rest may be sound."""


@dataclass(frozen=True)
class Header:
    """All that is taken from a file's metadata. Anything else in it may identify the patient."""

    vendor: str
    level_sizes: tuple[tuple[int, int], ...]
    mpp: tuple[float, float] | None
    """Across and down, as stated and however implausible."""
    icc_profile: bytes | None
    scanned: Level0Box | None = None
    """The part of the canvas that holds pixels, where the format says."""
    background: tuple[int, int, int] = WHITE
    synthetic: bool = False
    ready_tiles: tuple[PixelBox, ...] = ()
    """Where each tile lies, if this is a folder of tiles and not a scan."""


class Source(Protocol):
    """An open slide file. `read` may be called from several threads."""

    header: Header

    def read(self, level: int, box: PixelBox) -> Rgb | None:
        """Pixels in the scanner's colours, on the background. None if nothing was scanned there."""

    def close(self) -> None: ...


def assemble(
    box: PixelBox,
    size: tuple[int, int],
    segment_size: tuple[int, int],
    segment: Callable[[int], Rgb | None],
) -> Rgb | None:
    """Cut a box from an image that is stored as a grid of segments, numbered row by row."""
    left, right = max(box.x, 0), min(box.x + box.width, size[0])
    top, bottom = max(box.y, 0), min(box.y + box.height, size[1])
    if left >= right or top >= bottom:
        return None
    width, height = segment_size
    across = -(-size[0] // width)
    pixels = None
    for y in range(top - top % height, bottom, height):
        for x in range(left - left % width, right, width):
            stored = segment(y // height * across + x // width)
            if stored is None:
                continue
            if pixels is None:
                pixels = np.full((box.height, box.width, 3), 255, np.uint8)
            x0, x1, y0, y1 = (
                max(x, left),
                min(x + width, right),
                max(y, top),
                min(y + height, bottom),
            )
            part = stored[y0 - y : y1 - y, x0 - x : x1 - x]
            if part.shape != (y1 - y0, x1 - x0, 3):
                raise UnreadableRegionError("a stored tile has the wrong size")
            pixels[y0 - box.y : y1 - box.y, x0 - box.x : x1 - box.x] = part
    return pixels


def composite(rgba: Rgb, background: tuple[int, int, int]) -> Rgb:
    """Lay straight RGBA over the background. Dropping alpha would turn unscanned glass black."""
    rgb: Rgb = cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB)
    alpha = cv2.extractChannel(rgba, 3)
    if alpha.min() == 255:
        return rgb
    cover = alpha.astype(np.float32)
    behind = filled(np.array(background, np.uint8), *alpha.shape[::-1])
    blended: Rgb = cv2.blendLinear(rgb, behind, cover, 255 - cover)
    return blended


def filled(colour: Rgb, width_px: int, height_px: int) -> Rgb:
    """A picture of one colour. By rows, which is thirty times faster than `np.full`."""
    return np.tile(colour.reshape(1, 1, 3), (1, width_px, 1)).repeat(height_px, axis=0)
