"""SVS, OME-TIFF and plain TIFF, by decoding the stored tiles or strips directly."""

import functools
import logging
import threading
from pathlib import Path
from typing import Any

import numpy as np
import simplejpeg
import tifffile

from msi_core.errors import InputError
from wsi_msi.geometry import PixelBox, Rgb
from wsi_msi.reading import tiff_layout
from wsi_msi.reading.source import (
    SYNTHETIC_MARK,
    WHITE,
    Header,
    UnreadableRegionError,
    assemble,
    composite,
)

MAX_SEGMENT_MB = 400

_RAW_STRIP_ROWS = 32
_INCOMPLETE = "the file is damaged or truncated: its index of tiles is incomplete"
# Enough for a row of tiles across a biopsy, or for the strips under one row of our tiles.
_TILE_CACHE_BYTES, _STRIP_CACHE_BYTES = 32_000_000, 256_000_000
# Says "not YCbCr". Aperio's RGB tiles lack it, and a decoder would take them for YCbCr.
_ADOBE_RGB_MARKER = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"

# What tifffile logs about a damaged file, we raise.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


class TiffSource:
    """A slide whose pixels are read without OpenSlide, at a fraction of the cost."""

    def __init__(self, path: Path) -> None:
        try:
            self._file = tifffile.TiffFile(path)
        except Exception as error:  # a damaged file fails in as many ways as it has fields
            raise InputError(f"the TIFF file is damaged or truncated ({error})") from error
        try:
            image = (
                tiff_layout.ome_image(self._file)
                if self._file.is_ome and self._file.series
                else None
            )
            levels = tiff_layout.channel_pages(self._file, image) or [
                [page] for page in tiff_layout.level_pages(self._file, image)
            ]
            turn = threading.Lock()
            self._levels = [_StoredLevel(level, turn) for level in levels]
            pages = [level[0] for level in levels]
            if len(levels) == 1 and self._levels[0].has_eighths:
                self._levels.append(_StoredLevel(levels[0], turn, shrink=8))
            self.header = Header(
                vendor="aperio" if self._file.is_svs else "generic-tiff",
                level_sizes=tuple(level.size for level in self._levels),
                mpp=tiff_layout.stated_mpp(self._file, pages[0], image),
                icc_profile=pages[0].iccprofile,
                synthetic=SYNTHETIC_MARK in pages[0].description,
            )
        except BaseException:
            self._file.close()
            raise

    def read(self, level: int, box: PixelBox) -> Rgb | None:
        return self._levels[level].read(box)

    def close(self) -> None:
        for level in self._levels:
            level.segment.cache_clear()
        self._file.close()


class _StoredLevel:
    """One page, or one for each colour, as a grid of segments: tiles, or full-width strips."""

    def __init__(self, pages: list[Any], turn: threading.Lock, shrink: int = 1) -> None:
        self._page = page = pages[0]
        self._pages = pages
        self._turn = turn
        self._width, self._height = page.imagewidth, page.imagelength
        self._planes = 3 if page.planarconfig == 2 or len(pages) == 3 else 1
        offsets = np.concatenate([each.dataoffsets for each in pages])
        lengths = np.concatenate([each.databytecounts for each in pages])
        if len(offsets) != len(lengths):
            raise InputError(_INCOMPLETE)
        self._spans = np.stack([offsets, lengths], axis=1).astype(np.int64)
        self._segment_width = page.tilewidth or self._width
        self._segment_height = page.tilelength or min(page.rowsperstrip, self._height)
        if self._spans.sum(axis=1).max(initial=0) > page.parent.filehandle.size:
            raise InputError("the file is truncated: it ends before its pixels do; copy it again")
        self._raw = page.is_final and not page.is_tiled and self._planes == 1
        if self._raw:
            self._cut_into_strips()
        across = -(-self._width // self._segment_width)
        self._per_plane = across * -(-self._height // self._segment_height)
        if len(self._spans) < self._per_plane * self._planes:
            raise InputError(_INCOMPLETE)
        segment_bytes = self._segment_width * self._segment_height * 3
        if segment_bytes > MAX_SEGMENT_MB * 1_000_000:
            raise InputError(
                f"the image is stored in pieces over the limit of {MAX_SEGMENT_MB} MB; "
                "save it as a tiled TIFF"
            )
        self._jpeg = (page.compression, page.samplesperpixel, self._planes) == (
            tiff_layout.JPEG,
            3,
            1,
        )
        self.has_eighths = self._jpeg and page.is_tiled and max(self._width, self._height) > 8192
        self.size = (-(-self._width // shrink), -(-self._height // shrink))
        self._shrink = shrink
        budget = _TILE_CACHE_BYTES if page.is_tiled else _STRIP_CACHE_BYTES
        self.segment = functools.lru_cache(max(budget // segment_bytes, 1))(self._segment)

    def read(self, box: PixelBox) -> Rgb | None:
        segment_size = (self._segment_width // self._shrink, self._segment_height // self._shrink)
        return assemble(box, self.size, segment_size, self.segment)

    def _cut_into_strips(self) -> None:
        """Uncompressed pixels, often stored as one piece, can be read at any row."""
        start, total = self._spans[0][0], self._page.nbytes
        step = _RAW_STRIP_ROWS * total // self._height
        self._spans = np.array(
            [(start + at, min(step, total - at)) for at in range(0, total, step)]
        )
        self._segment_height = _RAW_STRIP_ROWS

    def _segment(self, index: int) -> Rgb | None:
        if self._spans[index][1] == 0:
            return None
        planes = [self._decode(index + plane * self._per_plane) for plane in range(self._planes)]
        pixels = planes[0] if len(planes) == 1 else np.concatenate(planes, axis=2)
        return composite(pixels, WHITE) if pixels.shape[2] == 4 else pixels

    def _decode(self, index: int) -> Rgb:
        offset, length = self._spans[index].tolist()
        number, index = divmod(index, len(self._spans) // len(self._pages))
        page = self._pages[number]
        with self._turn:
            page.parent.filehandle.seek(offset)
            data = page.parent.filehandle.read(length)
        try:
            if self._raw:
                return np.frombuffer(data, np.uint8).reshape(-1, self._width, page.samplesperpixel)
            if self._jpeg:
                return _decode_jpeg(data, page, self._shrink)
            pixels: Rgb = page.decode(data, index, jpegtables=page.jpegtables)[0][0]
        except (ValueError, RuntimeError, IndexError) as error:
            raise UnreadableRegionError(f"a stored tile cannot be decoded ({error})") from error
        return pixels


def _decode_jpeg(data: bytes, page: Any, shrink: int) -> Rgb:
    """Strictly, as OpenSlide does: most decoders paint over damage and say nothing."""
    marker = _ADOBE_RGB_MARKER if page.photometric == tiff_layout.RGB else b""
    tables = page.jpegtables[2:-2] if page.jpegtables else b""
    stream = data[:2] + marker + tables + data[2:]
    least = {"min_width": page.tilewidth // shrink} if shrink > 1 else {}
    pixels: Rgb = simplejpeg.decode_jpeg(stream, strict=True, **least)
    return pixels
