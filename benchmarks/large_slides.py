"""Slides at the far end of size and format, made by repeating a square of real tissue.

`python -m benchmarks.large_slides 0.25` makes every side a quarter as long, for a quick trial.
"""

import functools
import itertools
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile

from benchmarks.slides import BIOPSY, cached, ours
from tests.builders import dicom
from tests.builders.slides import shrunk, tiles_of
from wsi_msi.geometry import Level0Box, Rgb
from wsi_msi.slide import open_slide

Size = tuple[int, int]

_TISSUE = Level0Box(10_500, 7_000, 4096, 4096)  # about 1 mm a side
_TILES_ACROSS_SQUARE = 16
_JPEG = functools.partial(imagecodecs.jpeg8_encode, level=70)
_JPEG_2000 = functools.partial(
    imagecodecs.jpeg2k_encode, level=36, codecformat="j2k", reversible=False
)


@dataclass(frozen=True)
class Scan:
    """How a slide is stored. By default as Aperio stores a 20x scan."""

    mpp: float = 0.5
    tile_px: int = 256
    downsamples: tuple[int, ...] = (1, 4, 16)
    encode: Callable[[Rgb], bytes] = _JPEG

    def levels(self, size: Size) -> Iterator[tuple[int, Size, list[bytes]]]:
        """Each distinct tile is encoded once, so that even a resection is written in seconds."""
        repeats = round(self.mpp / 0.25)
        side_px = _TILES_ACROSS_SQUARE * self.tile_px // repeats
        with open_slide(BIOPSY) as slide:
            square = np.tile(slide.read(_TISSUE, side_px, side_px), (repeats, repeats, 1))
        for factor in self.downsamples:
            distinct = [self.encode(t) for t in tiles_of(shrunk(square, factor), self.tile_px)]
            period = _TILES_ACROSS_SQUARE // factor
            width, height = size[0] // factor, size[1] // factor
            places = itertools.product(*(range(-(-n // self.tile_px)) for n in (height, width)))
            tiles = [distinct[row % period * period + column % period] for row, column in places]
            yield factor, (width, height), tiles

    def write_svs(self, size: Size, folder: Path) -> None:
        jpeg = self.encode is _JPEG
        with tifffile.TiffWriter(folder / "slide.svs", bigtiff=True) as file:
            for _, (width, height), tiles in self.levels(size):
                file.write(
                    iter(tiles),
                    shape=(height, width, 3),
                    dtype="u1",
                    tile=(self.tile_px, self.tile_px),
                    compression="jpeg" if jpeg else "aperio_jp2000_rgb",
                    photometric="ycbcr" if jpeg else "rgb",
                    description=f"Aperio layout\n|MPP = {self.mpp}",
                    metadata=None,
                )

    def write_dicom(self, size: Size, folder: Path, encoding: str = "jpeg") -> None:
        for factor, level_size, tiles in self.levels(size):
            file = folder / f"{factor}.dcm"
            dicom.write_instance(file, tiles, level_size, self.mpp * factor, encoding=encoding)


_DICOM = Scan(encode=functools.partial(_JPEG, subsampling="422"))
_SMALL_AND_TENFOLD = [(6_400, 4_800), (20_000, 15_400)]
# What is timed: its writer, and its sizes in pixels.
SLIDES: dict[str, tuple[Callable[[Size, Path], None], list[Size]]] = {
    "40x resection": (Scan(mpp=0.25).write_svs, [(100_000, 80_000)]),
    "40x without a pyramid": (Scan(mpp=0.25, downsamples=(1,)).write_svs, [(40_000, 40_000)]),
    "20x SVS with 240 px tiles": (Scan(tile_px=240).write_svs, _SMALL_AND_TENFOLD),
    "20x JPEG 2000": (Scan(encode=_JPEG_2000).write_svs, _SMALL_AND_TENFOLD),
    "20x DICOM": (_DICOM.write_dicom, _SMALL_AND_TENFOLD),
    "20x DICOM through wsidicom": (
        functools.partial(_DICOM.write_dicom, encoding="jpeg that openslide refuses"),
        _SMALL_AND_TENFOLD,
    ),
}


def main(scale: float = 1.0) -> None:
    """The starter model on each, through the whole command."""
    for kind, (write, sizes) in SLIDES.items():
        for width, height in (np.array(sizes) * scale).astype(int).tolist():
            name = f"{kind} {width} {height}".replace(" ", "-")
            taken, tiles = ours(cached(name, functools.partial(write, (width, height))))
            print(f"{kind}, {width:,} x {height:,} px, {tiles:,} tiles: {taken}", flush=True)


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
