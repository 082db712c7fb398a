"""A folder of ready tiles, laid out as one image so that it is scored and shown as a slide is."""

import math
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image

from msi_core.errors import InputError
from msi_core.fingerprint import fingerprint_file
from wsi_msi.formats import tile_files
from wsi_msi.geometry import PixelBox, Rgb
from wsi_msi.reading.grid import SegmentGrid, decoding_a_segment
from wsi_msi.reading.source import WHITE, Header, UnreadableRegionError, composite

TILE_FOLDER = "tile-folder"
MAX_TILE_PX = 4096

_TILES_SIZED = 16


class TileFolderSource:
    """The tiles lie in an order that their content fixes, so their names play no part."""

    def __init__(self, folder: Path) -> None:
        self._files = sorted(tile_files(folder), key=fingerprint_file)
        if deeper := {file.parent for file in self._files} - {folder}:
            raise InputError(
                f"{min(deeper)} holds pictures, which may be more tiles or something else; "
                "name each folder of tiles in a row of its own, with no pictures below it"
            )
        looks = Counter(filter(None, map(_size_and_profile, self._files[:_TILES_SIZED])))
        if not looks:
            raise InputError(f"{folder} holds no readable tiles (PNG, JPEG, TIFF or WebP)")
        (self._side, height), profile = looks.most_common(1)[0][0]
        if self._side != height or height > MAX_TILE_PX:
            raise InputError(
                f"its tiles are {self._side} by {height} px; "
                f"they must be square, and at most {MAX_TILE_PX} px"
            )
        across = math.ceil(math.sqrt(len(self._files)))
        size = (across * self._side, math.ceil(len(self._files) / across) * self._side)
        places = PixelBox(0, 0, *size).blocks(self._side)[: len(self._files)]
        self._grid = SegmentGrid(size, (self._side, self._side), self._decode)
        self.header = Header(TILE_FOLDER, (size,), None, profile, ready_tiles=tuple(places))

    def read(self, level: int, box: PixelBox) -> Rgb | None:
        return self._grid.read(box)

    def close(self) -> None:
        self._grid.forget()

    def _decode(self, index: int) -> Rgb | None:
        if index >= len(self._files):
            return None
        with decoding_a_segment(), Image.open(self._files[index]) as image:
            if image.size != (self._side, self._side):
                raise UnreadableRegionError("a tile is not the size of the others")
            return composite(np.asarray(image.convert("RGBA")), WHITE)


def _size_and_profile(file: Path) -> tuple[tuple[int, int], bytes | None] | None:
    try:
        with Image.open(file) as image:
            return image.size, image.info.get("icc_profile")
    except OSError, Image.DecompressionBombError:
        return None
