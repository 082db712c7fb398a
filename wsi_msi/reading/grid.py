"""An image that is stored as a grid of segments: tiles, or strips as wide as itself."""

import functools
import math
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import numpy as np

from msi_core.errors import InputError
from wsi_msi.geometry import PixelBox, Rgb
from wsi_msi.reading.source import UnreadableRegionError, blaming_the_file

MAX_SEGMENT_MB = 400

# Enough for the tiles across a biopsy, and for the strips under one row of the overview's blocks.
_LEAST_CACHE_BYTES, _MOST_CACHE_BYTES = 32_000_000, 256_000_000
_TILES_CACHED = 64


def decoding_a_segment() -> AbstractContextManager[None]:
    """Whatever a decoder raises within this is that one segment's fault."""
    return blaming_the_file("a stored tile cannot be decoded", UnreadableRegionError)


def require_segment_within_limit(width_px: int, height_px: int, bytes_per_pixel: int = 3) -> None:
    """A segment is decoded whole, so its size is what reading any part of it costs in memory."""
    if width_px * height_px * bytes_per_pixel > MAX_SEGMENT_MB * 1_000_000:
        raise InputError(
            f"the image is stored in pieces of {width_px:,} by {height_px:,} px, over the limit "
            f"of {MAX_SEGMENT_MB} MB each; save it as a TIFF with small tiles"
        )


class SegmentGrid:
    """Cuts boxes from the image, and remembers the segments that it decoded last."""

    def __init__(
        self,
        size: tuple[int, int],
        segment_size: tuple[int, int],
        decode: Callable[[int], Rgb | None],
    ) -> None:
        """`decode` takes a segment's number, row by row, and gives None for one not stored."""
        require_segment_within_limit(*segment_size)
        self.size = size
        self._segment_size = segment_size
        self._decode = decode
        segment_bytes = segment_size[0] * segment_size[1] * 3
        wanted_bytes = max(_TILES_CACHED * segment_bytes, _LEAST_CACHE_BYTES)
        large = segment_size[0] >= size[0] or wanted_bytes > _MOST_CACHE_BYTES
        cache_bytes = _MOST_CACHE_BYTES if large else wanted_bytes
        self._segment = functools.lru_cache(max(cache_bytes // segment_bytes, 2))(self._attempt)
        # Threads would all want the same large segment, and each decode a copy of its own.
        self._turn = threading.Lock() if large else nullcontext()

    def read(self, box: PixelBox) -> Rgb | None:
        """White where no segment is stored, and None if that is all of the box."""
        wanted = box.within(PixelBox(0, 0, *self.size))
        if wanted is None:
            return None
        width, height = self._segment_size
        across = math.ceil(self.size[0] / width)
        pixels = None
        for y in range(wanted.y - wanted.y % height, wanted.y + wanted.height, height):
            for x in range(wanted.x - wanted.x % width, wanted.x + wanted.width, width):
                with self._turn:
                    stored = self._segment(y // height * across + x // width)
                if isinstance(stored, str):
                    raise UnreadableRegionError(stored)
                if stored is None or not (shared := wanted.within(PixelBox(x, y, width, height))):
                    continue
                part = stored[shared.seen_from(x, y).slices]
                if part.shape != (shared.height, shared.width, 3):
                    raise UnreadableRegionError("a stored tile has the wrong size")
                if pixels is None:
                    pixels = np.full((box.height, box.width, 3), 255, np.uint8)
                pixels[shared.seen_from(box.x, box.y).slices] = part
        return pixels

    def forget(self) -> None:
        self._segment.cache_clear()

    def _attempt(self, index: int) -> Rgb | str | None:
        """A fault is returned as text, so that it too is remembered and not met again."""
        try:
            return self._decode(index)
        except UnreadableRegionError as error:
            return str(error)
