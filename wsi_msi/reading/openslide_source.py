"""Every format that OpenSlide opens."""

from pathlib import Path

import numpy as np
import openslide
from PIL import ImageColor

from msi_core.errors import InputError
from wsi_msi.geometry import Level0Box, PixelBox, Rgb
from wsi_msi.reading.grid import require_segment_within_limit
from wsi_msi.reading.source import SYNTHETIC_MARK, WHITE, Header, UnreadableRegionError, composite

_DARKEST_GLASS = 200


class OpenSlideSource:
    """A slide read through OpenSlide."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._slide = self._open()
        self._downsamples = self._slide.level_downsamples
        try:
            _require_readable(self._slide)
            self.header = _read_header(self._slide)
        except BaseException:
            self._slide.close()
            raise

    def read(self, level: int, box: PixelBox) -> Rgb | None:
        try:
            rgba = self._read(self._slide, level, box)
        except openslide.OpenSlideError:
            # One error spoils a handle for good, and it may have been another thread's.
            # A handle of our own tells whether this region is at fault.
            fresh = self._open()
            try:
                rgba = self._read(fresh, level, box)
            except openslide.OpenSlideError as error:
                raise UnreadableRegionError(str(error)) from error
            self._slide = fresh
        return composite(rgba, self.header.background) if rgba[..., 3].any() else None

    def close(self) -> None:
        self._slide.close()

    def _open(self) -> openslide.OpenSlide:
        try:
            return openslide.OpenSlide(self._path)
        except openslide.OpenSlideUnsupportedFormatError as error:
            raise InputError("not a slide in any known format, or a damaged one") from error
        except openslide.OpenSlideError as error:
            raise InputError(f"the slide cannot be opened: {error}") from error

    def _read(self, slide: openslide.OpenSlide, level: int, box: PixelBox) -> Rgb:
        # OpenSlide divides the position by its own downsample, and blurs if a fraction is left.
        downsample = self._downsamples[level]
        corner = (round(box.x * downsample), round(box.y * downsample))
        return np.asarray(slide.read_region(corner, level, (box.width, box.height)))


def _require_readable(slide: openslide.OpenSlide) -> None:
    for level in range(slide.level_count):
        if tile := _numbers(slide, f"level[{level}].tile-width", f"level[{level}].tile-height"):
            require_segment_within_limit(int(tile[0]), int(tile[1]))
    if slide.properties.get("dicom.PhotometricInterpretation") == "YBR_ICT":
        # OpenSlide 4.0.1 leaves these in YCbCr if they were converted from Aperio's.
        raise InputError("OpenSlide may give this kind of JPEG 2000 in wrong colours")


def _read_header(slide: openslide.OpenSlide) -> Header:
    mpp = _numbers(slide, "mpp-x", "mpp-y")
    bounds = _numbers(slide, "bounds-x", "bounds-y", "bounds-width", "bounds-height")
    colour = slide.properties.get(openslide.PROPERTY_NAME_BACKGROUND_COLOR, "ffffff")
    background = ImageColor.getrgb(f"#{colour}")[:3]
    return Header(
        vendor=slide.properties[openslide.PROPERTY_NAME_VENDOR],
        level_sizes=slide.level_dimensions,
        mpp=(mpp[0], mpp[1]) if mpp else None,
        # The bytes, since `color_profile` raises on a damaged profile.
        icc_profile=slide.read_region((0, 0), 0, (0, 0)).info.get("icc_profile"),
        scanned=Level0Box(*bounds) if bounds else None,
        # A dark fill around the scan would pass for marker.
        background=background if min(background) >= _DARKEST_GLASS else WHITE,
        synthetic=SYNTHETIC_MARK in slide.properties.get(openslide.PROPERTY_NAME_COMMENT, ""),
    )


def _numbers(slide: openslide.OpenSlide, *names: str) -> list[float]:
    """The values of these properties, or none unless the slide has them all."""
    values = [slide.properties.get(f"openslide.{name}") for name in names]
    return [] if None in values else [float(value or 0) for value in values]
