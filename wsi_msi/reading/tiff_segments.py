"""Where one level of a TIFF file keeps its tiles or strips, and the samples in each."""

import bisect
import math
import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tifffile import COMPRESSION, PHOTOMETRIC, TIFF

from msi_core.errors import InputError
from wsi_msi.reading.decoding import decode_jpeg, require_fit
from wsi_msi.reading.grid import decoding_a_segment, require_segment_within_limit
from wsi_msi.reading.source import blaming_the_file
from wsi_msi.reading.tiff_layout import size_of

_RAW_STRIP_ROWS = 32
_TRUNCATED = "the file is truncated: it ends before its pixels do; copy it again"


class TiffSegments:
    """One page, or one for each colour. Of a page with depth it has the middle focal plane."""

    def __init__(self, pages: list[Any], turn: threading.Lock) -> None:
        """`turn` is held by whoever reads the file."""
        self.page = page = pages[0]
        self._turn = turn
        self.size = width, height = size_of(page)
        self._raw = page.is_final and not page.is_tiled  # uncompressed, and all in one piece
        rows = _RAW_STRIP_ROWS if self._raw else page.tilelength or page.rowsperstrip
        self.segment_size = (int(page.tilewidth or width), int(rows))
        if min(*self.size, *self.segment_size) < 1:
            raise InputError("the file is damaged: an image or its tiles have no size")
        bytes_per_pixel = page.tiledepth * page.samplesperpixel * page.dtype.itemsize
        require_segment_within_limit(*self.segment_size, bytes_per_pixel)
        self._grid = (math.ceil(height / rows), math.ceil(width / self.segment_size[0]))
        self._planes = [(each, spans) for each in pages for spans in self._spans(each)]
        self.stored: NDArray[np.bool_] = self._planes[0][1][:, 1].reshape(self._grid) > 0
        """Whether the file holds each segment, with axes (row, column)."""
        self.plain_jpeg = (page.compression, page.shaped[-1]) == (COMPRESSION.JPEG, 3)
        """Whether each segment is a JPEG of three colours."""

    def samples(self, index: int, *, reduction: int = 1) -> NDArray[Any] | None:
        """A segment as it is stored, with axes (row, column, sample). Only JPEG is reduced."""
        if not self.stored.flat[index]:
            return None
        stored = [(page, self._bytes(*spans[index])) for page, spans in self._planes]
        with decoding_a_segment():
            planes = [self._decode(page, data, index, reduction) for page, data in stored]
            return planes[0] if len(planes) == 1 else np.concatenate(planes, axis=2)

    def ends_in_zeros(self) -> bool:
        """Windows gives a copy its full size first. No compressed segment is all zeros."""
        spans = self._planes[-1][1]
        spans = spans[spans[:, 1] > 0]
        spans = spans[np.argsort(spans[:, 0])]

        def written(index: int) -> bytes:
            return self._bytes(*spans[index]).rstrip(b"\0")

        if len(spans) < 2 or written(-1) or written(-2):
            return False
        if self.page.compression != COMPRESSION.NONE:
            return True
        # Plain zeros may be a black margin, but that does not start in the middle of a whole row.
        segments = bisect.bisect(range(len(spans)), False, key=lambda index: not written(index))
        pixel_bytes = self.page.shaped[-1] * self.page.dtype.itemsize
        row_bytes = self.segment_size[0] * pixel_bytes
        last = written(segments - 1) if segments else b""
        into_row = len(last) % row_bytes
        end_of_row_above = last[: len(last) - into_row][-pixel_bytes:]
        return into_row > 0 and end_of_row_above != bytes(pixel_bytes)

    def _spans(self, page: Any) -> NDArray[np.int64]:
        """Offsets and lengths, with axes (plane of samples, segment, 2)."""
        planes = page.shaped[0]
        depth = math.ceil(page.imagedepth / page.tiledepth)
        shape = (planes, depth, math.prod(self._grid))
        count = math.prod(shape)
        if self._raw:
            spans = self._raw_spans(page, planes * depth)
        elif min(len(page.dataoffsets), len(page.databytecounts)) < count:
            raise InputError(
                f"the file is damaged or truncated: it claims {self.size[0]:,} by "
                f"{self.size[1]:,} px, but its index of tiles is too short for that"
            )
        else:
            spans = np.array([page.dataoffsets[:count], page.databytecounts[:count]], np.int64).T
        if spans.min() < 0 or (spans[:, 1] > page.parent.filehandle.size - spans[:, 0]).any():
            raise InputError(_TRUNCATED)
        return spans.reshape(*shape, 2)[:, depth // 2]

    def _raw_spans(self, page: Any, layers: int) -> NDArray[np.int64]:
        """Uncompressed pixels, often stored as one piece, can be cut at any row."""
        if page.dataoffsets[0] + page.nbytes > page.parent.filehandle.size:
            raise InputError(_TRUNCATED)
        height = self.size[1]
        row_bytes = page.nbytes // (layers * height)
        tops = np.arange(0, height, _RAW_STRIP_ROWS)
        offsets = page.dataoffsets[0] + (np.arange(layers)[:, None] * height + tops) * row_bytes
        lengths = np.minimum(height - tops, _RAW_STRIP_ROWS) * row_bytes
        return np.stack([offsets.ravel(), np.tile(lengths, layers)], axis=1)

    def _bytes(self, offset: int, length: int) -> bytes:
        with self._turn, blaming_the_file("the file cannot be read"):
            self.page.parent.filehandle.seek(offset)
            return bytes(self.page.parent.filehandle.read(length))

    def _decode(self, page: Any, data: bytes, index: int, reduction: int) -> NDArray[Any]:
        if self._raw:
            samples = np.frombuffer(data, page.dtype.newbyteorder(page.parent.byteorder))
            return samples.reshape(-1, self.size[0], page.shaped[-1]).astype(page.dtype, copy=False)
        if self.plain_jpeg:
            rgb = page.photometric == PHOTOMETRIC.RGB
            return decode_jpeg(
                data,
                self.segment_size,
                stored_as_rgb=rgb,
                tables=page.jpegtables,
                reduction=reduction,
            )
        if page.compression in TIFF.IMAGE_COMPRESSIONS:  # tifffile bounds the other codecs' output
            require_fit(data, self.segment_size)
        decoded, _, _ = page.decode(data, index, jpegtables=page.jpegtables)
        return np.asarray(decoded[0])
