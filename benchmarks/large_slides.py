"""Slides at the far end of size and format, made by repeating a square of real tissue."""

import itertools
from pathlib import Path

import cv2
import imagecodecs
import tifffile

from benchmarks.slides import BIOPSY, DATA, cached, ours
from wsi_msi.geometry import Level0Box
from wsi_msi.slide import open_slide

_SQUARE_PX, _TILE_PX, _MPP = 4096, 256, 0.25


def repeated(name: str, width: int, height: int, downsamples: tuple[int, ...]) -> Path:
    """Each distinct tile is encoded once, so that even a resection is written in seconds."""

    def make(folder: Path) -> None:
        with open_slide(BIOPSY) as slide:
            square = slide.read(Level0Box(10_500, 7_000, *[_SQUARE_PX] * 2), *[_SQUARE_PX] * 2)
        with tifffile.TiffWriter(folder / f"{name}.tif", bigtiff=True) as file:
            for factor in downsamples:
                level = cv2.resize(
                    square, (_SQUARE_PX // factor,) * 2, interpolation=cv2.INTER_AREA
                )
                starts = range(0, len(level), _TILE_PX)
                encoded = {
                    (y, x): imagecodecs.jpeg8_encode(level[y:, x:][:_TILE_PX, :_TILE_PX].copy(), 70)
                    for y, x in itertools.product(starts, starts)
                }
                shape = (height // factor, width // factor, 3)
                corners = itertools.product(*(range(0, side, _TILE_PX) for side in shape[:2]))
                file.write(
                    (encoded[y % len(level), x % len(level)] for y, x in corners),
                    shape=shape,
                    dtype="u1",
                    tile=(_TILE_PX, _TILE_PX),
                    compression="jpeg",
                    photometric="ycbcr",
                    subfiletype=int(factor > 1),
                    resolution=(1e4 / _MPP / factor,) * 2,
                    resolutionunit="CENTIMETER",
                    metadata=None,
                )

    return cached(name, make)


def main() -> None:
    """The starter model on each, through the whole command."""
    awkward = DATA / "awkward"
    inputs = {
        "A resection of 100,000 x 80,000 px": [repeated("resection", 100_000, 80_000, (1, 4, 16))],
        "40,000 x 40,000 px without a pyramid": [repeated("flat", 40_000, 40_000, (1,))],
        "JPEG 2000": [awkward / "jpeg2000-no-mpp.svs", "--mpp", 0.5],
        "DICOM through wsidicom": [awkward / "dicom-ybr-full", "--mpp", 0.5],
    }
    for name, arguments in inputs.items():
        taken, tiles = ours(*arguments)
        print(f"{name}, {tiles:,} tiles: {taken}", flush=True)


if __name__ == "__main__":
    main()
