"""Turns a TIFF page's samples into 8-bit RGB: from a palette, from 16 bits, from under alpha."""

from contextlib import suppress
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TIFF

from msi_core.errors import InputError
from wsi_msi.geometry import Rgb
from wsi_msi.reading.grid import decoding_a_segment
from wsi_msi.reading.source import WHITE, NotColourError, UnreadableRegionError, composite
from wsi_msi.reading.tiff_segments import TiffSegments

_SEGMENTS_SEARCHED_FOR_WHITE = 16


class UnusualEncodingError(InputError):
    """Colour that is not decoded here, but may be by OpenSlide."""


def require_decodable(pages: list[Any]) -> None:
    """Raise unless `TiffColours` can turn this level into RGB."""
    page = pages[0]
    channels = len(pages) * page.samplesperpixel
    grey = page.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
    if grey and (channels, page.dtype) != (3, "u1"):
        raise NotColourError(
            f"not a brightfield colour scan (grey channels: {channels}, bits: {page.bitspersample})"
        )
    jpeg = page.compression == COMPRESSION.JPEG
    rgb = page.photometric == PHOTOMETRIC.RGB or (page.photometric == PHOTOMETRIC.YCBCR and jpeg)
    palette = page.photometric == PHOTOMETRIC.PALETTE and channels == 1
    if (
        not (grey or palette or (rgb and channels in (3, 4)))
        or page.dtype not in (np.uint8, np.uint16)
        or page.compression == COMPRESSION.APERIO_JP2000_YCBC
        or not (jpeg or page.compression in TIFF.DECOMPRESSORS)
    ):
        # OpenSlide opens a tiled file of any depth, and then fails at every tile.
        raise (UnusualEncodingError if page.dtype == np.uint8 else InputError)(
            f"its pixels are stored in a way that cannot be read (photometric {page.photometric}, "
            f"compression {page.compression}, {channels} of {page.dtype}); save it as an RGB TIFF"
        )


class TiffColours:
    """The colours of one level."""

    def __init__(self, segments: TiffSegments) -> None:
        self._segments = segments
        page = segments.page
        self._palette = page.colormap.T if page.photometric == PHOTOMETRIC.PALETTE else None
        self._fourth = page.extrasamples[0] if page.extrasamples else EXTRASAMPLE.UNASSALPHA
        deep = page.dtype != np.uint8 or self._palette is not None
        self._white = self._find_white() if deep else 255

    def rgb(self, index: int) -> Rgb | None:
        """A segment, on white."""
        samples = self._values(index)
        if samples is None:
            return None
        if samples.dtype != np.uint8:
            samples = cv2.convertScaleAbs(samples, alpha=255 / self._white)
        if samples.shape[2] == 3 or self._fourth == EXTRASAMPLE.UNSPECIFIED:
            return samples[..., :3]
        if self._fourth == EXTRASAMPLE.ASSOCALPHA:
            samples = cv2.cvtColor(samples, cv2.COLOR_mRGBA2RGBA)
        return composite(samples, WHITE)

    def _values(self, index: int) -> NDArray[Any] | None:
        samples = self._segments.samples(index)
        if samples is None or self._palette is None:
            return samples
        with decoding_a_segment():
            return np.asarray(self._palette[samples[..., 0]], np.uint16)

    def _find_white(self) -> int:
        """Cameras put 10, 12 or 14 bits into 16, unscaled and with no tag that can be trusted.

        Each step is fourfold, and some pixel of a brightfield scan has over a quarter of the light.
        """
        stored = np.flatnonzero(self._segments.stored)
        brightest = 0
        for index in stored[:: len(stored) // _SEGMENTS_SEARCHED_FOR_WHITE + 1].tolist():
            with suppress(UnreadableRegionError):
                colours = np.asarray(self._values(index))[..., :3]
                brightest = max(brightest, int(np.percentile(colours, 99.9)))  # not a hot pixel
        return next(white for white in (255, 1023, 4095, 16_383, 65_535) if brightest <= white)
