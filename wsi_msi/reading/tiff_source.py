"""SVS, OME-TIFF and plain TIFF, by decoding the stored tiles or strips directly."""

import functools
import logging
import math
import threading
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from msi_core.errors import InputError
from wsi_msi.geometry import PixelBox, Rgb, pyramid
from wsi_msi.reading.grid import SegmentGrid
from wsi_msi.reading.likeness import shows_other_tissue
from wsi_msi.reading.source import SYNTHETIC_MARK, Header, blaming_the_file, require_one_scan
from wsi_msi.reading.tiff_colours import TiffColours, require_decodable
from wsi_msi.reading.tiff_layout import doubtful_reduction, scan_pages, size_of
from wsi_msi.reading.tiff_scale import stated_mpp
from wsi_msi.reading.tiff_segments import TiffSegments

_NEEDS_A_PYRAMID_PX = 8192

# What tifffile logs about a damaged file, we raise.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


class TiffSource:
    """A slide whose pixels are read without OpenSlide, at a fraction of the cost."""

    def __init__(self, path: Path) -> None:
        with blaming_the_file("the TIFF file is damaged or truncated"), ExitStack() as on_failure:
            self._file = on_failure.enter_context(tifffile.TiffFile(path))
            levels = _sound_levels(scan_pages(self._file))
            self._grids = [_grid_of(level) for level in levels]
            _require_no_second_scan(doubtful_reduction(self._file, levels[0].page), self._grids[0])
            reductions = _reductions_to_decode(levels[0], len(levels))
            self._grids += [_reduced_grid(levels[0], factor) for factor in reductions]
            page = levels[0].page
            self.header = Header(
                vendor="aperio" if self._file.is_svs else "generic-tiff",
                level_sizes=tuple(level.size for level in levels),
                decoded_reductions=tuple(reductions),
                mpp=stated_mpp(self._file, page),
                icc_profile=memoryview(page.iccprofile).tobytes() if page.iccprofile else None,
                synthetic=SYNTHETIC_MARK in page.description,
            )
            on_failure.pop_all()

    def read(self, level: int, box: PixelBox) -> Rgb | None:
        return self._grids[level].read(box)

    def close(self) -> None:
        for grid in self._grids:
            grid.forget()
        self._file.close()


def _grid_of(level: TiffSegments) -> SegmentGrid:
    return SegmentGrid(level.size, level.segment_size, TiffColours(level).rgb)


def _require_no_second_scan(page: Any | None, full: SegmentGrid) -> None:
    if page is None:
        return
    try:
        require_decodable([page])
    except InputError:
        return
    require_one_scan(1 + shows_other_tissue(_grid_of(TiffSegments([page], threading.Lock())), full))


def _sound_levels(pages: list[list[Any]]) -> list[TiffSegments]:
    """The full image, and those of its reductions that can stand in for it."""
    require_decodable(pages[0])
    turn = threading.Lock()
    full = TiffSegments(pages[0], turn)
    levels = [full]
    for level in pyramid([size_of(each[0]) for each in pages])[1:]:
        try:
            require_decodable(pages[level.index])
        except InputError:
            continue
        reduced = TiffSegments(pages[level.index], turn)
        if not _has_holes(reduced, full, level.downsample):
            levels.append(reduced)
    if not full.stored.any() or any(level.ends_in_zeros() for level in levels):
        raise InputError(
            "the file is incomplete: it may still be being written or copied; "
            "wait, or copy it again"
        )
    return levels


def _has_holes(reduced: TiffSegments, full: TiffSegments, downsample: float) -> bool:
    """Some Aperio software leaves out reduced tiles over tissue, which would pass for glass."""
    centres = (np.argwhere(full.stored) + 0.5) * full.segment_size[::-1]
    places = (centres / downsample / reduced.segment_size[::-1]).astype(int)
    rows, columns = np.minimum(places, np.subtract(reduced.stored.shape, 1)).T
    return not reduced.stored[rows, columns].all()


def _reductions_to_decode(full: TiffSegments, stored_levels: int) -> list[int]:
    """JPEG gives a half or an eighth of its size for much less work than decoding it whole."""
    if not full.plain_jpeg or full.page.dtype != np.uint8:
        return []
    lacks_a_pyramid = stored_levels == 1 and max(full.size) > _NEEDS_A_PYRAMID_PX
    wanted = (2, 8) if lacks_a_pyramid else (2,)
    return [factor for factor in wanted if math.gcd(*full.segment_size) % factor == 0]


def _reduced_grid(full: TiffSegments, factor: int) -> SegmentGrid:
    (width, height), (tile_width, tile_height) = full.size, full.segment_size
    return SegmentGrid(
        (math.ceil(width / factor), math.ceil(height / factor)),
        (tile_width // factor, tile_height // factor),
        functools.partial(full.samples, reduction=factor),
    )
