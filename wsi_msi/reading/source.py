"""What every file format's reader provides."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

import cv2
import numpy as np

from msi_core.errors import InputError, describe
from wsi_msi.geometry import Level0Box, PixelBox, Rgb

WHITE = (255, 255, 255)
SYNTHETIC_MARK = "msi-screen synthetic"


class UnreadableRegionError(InputError):
    """Part of a slide cannot be decoded. The rest may be sound."""


class NotColourError(InputError):
    """A sound file that holds no colour picture: most often a fluorescence scan."""


@dataclass(frozen=True)
class Header:
    """All that is taken from a file's metadata. Anything else in it may identify the patient."""

    vendor: str
    level_sizes: tuple[tuple[int, int], ...]
    mpp: tuple[float, float] | None
    """Across and down, as stated and however implausible."""
    icc_profile: bytes | None
    decoded_reductions: tuple[int, ...] = ()
    """The downsamples of further levels, after the stored ones, that are decoded from level 0."""
    scanned: Level0Box | None = None
    """The part of the canvas that holds pixels, where the format says."""
    background: tuple[int, int, int] = WHITE
    synthetic: bool = False
    other_stain: bool = False
    """The file itself says that it is not H&E."""
    ready_tiles: tuple[PixelBox, ...] = ()
    """Where each tile lies, if this is a folder of tiles and not a scan."""


class Source(Protocol):
    """An open slide file. `read` may be called from several threads."""

    header: Header

    def read(self, level: int, box: PixelBox) -> Rgb | None:
        """Pixels in the scanner's colours, on the background. None if nothing was scanned there."""

    def close(self) -> None: ...


@contextmanager
def blaming_the_file(fault: str, kind: type[InputError] = InputError) -> Iterator[None]:
    """Around a parser or decoder, which fails in as many ways as a damaged file has fields."""
    try:
        yield
    except InputError, MemoryError:
        raise
    except Exception as error:
        raise kind(f"{fault} ({describe(error)})") from error


def require_one_scan(count: int) -> None:
    """Scoring only one of several would pass over tissue without a word."""
    if count > 1:
        raise InputError(f"the slide holds {count} scans; export each as a slide of its own")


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
    """A picture of one colour. By rows, which is many times faster than `np.full`."""
    return np.tile(colour.reshape(1, 1, 3), (1, width_px, 1)).repeat(height_px, axis=0)
