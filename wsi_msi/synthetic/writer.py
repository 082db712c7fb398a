"""Writes pixels as a slide file in the SVS layout."""

from pathlib import Path

import cv2
import tifffile

from msi_core.atomic import atomic_file
from wsi_msi.geometry import Rgb
from wsi_msi.reading.source import SYNTHETIC_MARK
from wsi_msi.synthetic.scanners import icc_profile, to_scanner

_TILE_PX = 256
_LEVEL_STEP = 4
_SMALLEST_LEVEL_PX = 128
_JPEG_QUALITY = 88


def write_slide(
    path: Path, pixels: Rgb, mpp: float, scanner: str | None = None, *, marked: bool = True
) -> None:
    """Write sRGB `pixels` as a pyramid of JPEG tiles.

    With a `scanner` from SCANNERS, the file holds that scanner's colours and its profile.
    A test that needs a slide to pass for a real one sets `marked` to False.
    """
    levels = _pyramid(to_scanner(pixels, scanner) if scanner else pixels)
    # Readers know the layout by the description's first word.
    description = f"Aperio layout\n{SYNTHETIC_MARK if marked else 'slide'}|MPP = {mpp}"
    if scanner:
        description += f"|ScanScope ID = {scanner}"
    # The layout keeps its second page for a thumbnail, which is told by having no tiles.
    tile = (_TILE_PX, _TILE_PX)
    pages = [(levels[0], tile), (levels[-1], None), *((level, tile) for level in levels[1:])]
    with atomic_file(path) as draft, tifffile.TiffWriter(draft) as file:
        for image, page_tile in pages:
            file.write(
                image,
                tile=page_tile,
                photometric="rgb",
                compression="jpeg",
                compressionargs={"level": _JPEG_QUALITY},
                description=description,
                iccprofile=icc_profile(scanner) if scanner else None,
                metadata=None,
                maxworkers=1,
            )


def _pyramid(full: Rgb) -> list[Rgb]:
    levels = [full]
    while True:
        height, width = (side // _LEVEL_STEP for side in levels[-1].shape[:2])
        if max(height, width) < _SMALLEST_LEVEL_PX or not min(height, width):
            return levels
        whole = levels[-1][: height * _LEVEL_STEP, : width * _LEVEL_STEP]
        levels.append(cv2.resize(whole, (width, height), interpolation=cv2.INTER_AREA))
