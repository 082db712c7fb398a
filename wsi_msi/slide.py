"""An open slide: sRGB pixels for any region, at any scale."""

import math
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from msi_core.errors import InputError
from msi_core.threads import map_in_order
from wsi_msi.colour import ToSrgb, to_srgb
from wsi_msi.geometry import Frame, Level0Box, PixelBox, Rgb, levels_for, pyramid
from wsi_msi.reading.choice import open_source
from wsi_msi.reading.source import Source, UnreadableRegionError, filled
from wsi_msi.settings import PLAUSIBLE_MPP, SlideHints

MAX_SIDE_MM = 110  # a double-width slide is 76 by 52 mm
MAX_AREA_MM2 = 6_000
MAX_DAMAGED_PLACES = 400

_OUT_OF_SQUARE = 0.05
_BLOCK_PX = 2048
_SMALLEST_DAMAGE_PX = 128
_GIVE_MPP = "give the true microns per pixel with --mpp, or in the sheet's mpp column"

ProfileSource = Literal["embedded", "settings", "none", "damaged"]

# Threads work on whole tiles. OpenCV's own would only compete with them.
cv2.setNumThreads(0)


@dataclass(frozen=True)
class Overview:
    """The whole canvas as one picture, and where in it the file could not be decoded."""

    rgb: Rgb
    damaged: NDArray[np.bool_]


class Slide:
    """Whatever reads a slide (segmenter, scorer, pictures, viewer) gets its pixels from here."""

    def __init__(self, source: Source, hints: SlideHints) -> None:
        self._source = source
        self.header = source.header
        self.size = self.header.level_sizes[0]
        """Width and height in level-0 pixels."""
        self.notes: list[str] = []
        """What a user should know about how the slide was read."""
        self.mpp = self._pixel_size(hints)
        self._check_size()
        self._levels = pyramid(self.header.level_sizes)
        self.profile_source: ProfileSource = "none"
        self._to_srgb = self._colour_conversion(hints)

    def read(self, box: Level0Box, width_px: int, height_px: int) -> Rgb:
        """A region at the given size, from the cheapest level with enough detail."""
        levels = levels_for(self._levels, box.width / width_px)
        in_level = max(box.width, box.height) / levels[0].downsample
        if in_level > 2 * _BLOCK_PX and max(width_px, height_px) > 1:
            return self._read_in_quarters(box, width_px, height_px)
        scanned = self.header.scanned is None or self.header.scanned.overlaps(box)
        pixels = None
        for level in levels if scanned else []:
            try:
                pixels = self._source.read(level.index, level.frame.from_level0(box))
                break
            except UnreadableRegionError:
                if level is levels[-1] or box.width / level.downsample > _BLOCK_PX / 4:
                    raise  # otherwise a finer level may still hold the region
        if pixels is None:
            return filled(self._background(), width_px, height_px)
        return self._srgb(resize(pixels, width_px, height_px))

    def overview(self, mpp: float, threads: int = 1) -> Overview:
        """The whole canvas at about `mpp`, read in blocks so that no level need fit in memory."""
        width, height = (max(round(side * self.mpp / mpp), 1) for side in self.size)
        picture = Overview(np.empty((height, width, 3), np.uint8), np.zeros((height, width), bool))
        frame = Frame.of(picture.rgb.shape, self.size)
        shrink = frame.x_downsample / levels_for(self._levels, frame.x_downsample)[0].downsample
        damaged_places: list[PixelBox] = []

        def paint(block: PixelBox) -> None:
            try:
                pixels = self.read(frame.to_level0(block), block.width, block.height)
                picture.rgb[block.slices] = pixels
            except UnreadableRegionError as error:
                if len(damaged_places) > MAX_DAMAGED_PLACES:
                    raise InputError(f"much of the file cannot be decoded: {error}") from error
                side = max(block.width, block.height)
                if side > 1 and side * shrink > _SMALLEST_DAMAGE_PX:
                    for quarter in block.quarters():
                        paint(quarter)
                else:
                    picture.rgb[block.slices] = self._background()
                    picture.damaged[block.slices] = True
                    damaged_places.append(block)

        blocks = PixelBox(0, 0, width, height).blocks(min(math.ceil(_BLOCK_PX / shrink), 1024))
        list(map_in_order(paint, blocks, threads=threads))
        return picture

    def _read_in_quarters(self, box: Level0Box, width_px: int, height_px: int) -> Rgb:
        """So that a wide view of a slide without a pyramid need not fit in memory."""
        pixels = np.empty((height_px, width_px, 3), np.uint8)
        for quarter in PixelBox(0, 0, width_px, height_px).quarters():
            part = box.part(quarter, width_px, height_px)
            pixels[quarter.slices] = self.read(part, quarter.width, quarter.height)
        return pixels

    def _srgb(self, pixels: Rgb) -> Rgb:
        return self._to_srgb(pixels) if self._to_srgb else pixels

    def _background(self) -> Rgb:
        return self._srgb(np.array([[self.header.background]], np.uint8))

    def _pixel_size(self, hints: SlideHints) -> float:
        if hints.mpp:
            return hints.mpp
        across, down = self.header.mpp or (0.0, 0.0)
        stated = (across + down) / 2
        if not stated:
            fault = "the file states no pixel size"
        elif not PLAUSIBLE_MPP[0] <= stated <= PLAUSIBLE_MPP[1]:
            fault = f"the file states an implausible pixel size of {stated:.5g} µm"
        elif abs(across / down - 1) > _OUT_OF_SQUARE:
            fault = f"the file states pixels that are not square ({across:.3g} by {down:.3g} µm)"
        else:
            return stated
        if not hints.fallback_mpp:
            raise InputError(f"{fault}; {_GIVE_MPP}")
        return hints.fallback_mpp

    def _check_size(self) -> None:
        width_mm, height_mm = (side * self.mpp / 1000 for side in self.size)
        if max(width_mm, height_mm) > MAX_SIDE_MM or width_mm * height_mm > MAX_AREA_MM2:
            raise InputError(
                f"at {self.mpp:.3g} µm/px the slide is {width_mm:.0f} by {height_mm:.0f} mm, over "
                f"the limit of {MAX_SIDE_MM} mm a side or {MAX_AREA_MM2:,} mm²; "
                "check its pixel size"
            )

    def _colour_conversion(self, hints: SlideHints) -> ToSrgb | None:
        given = hints.profile_for(self.header.vendor)
        if given:
            self.profile_source = "settings"
            return to_srgb(given.read_bytes())
        if not self.header.icc_profile:
            return None
        try:
            conversion = to_srgb(self.header.icc_profile)
        except InputError:
            self.profile_source = "damaged"
            self.notes.append("its ICC profile is damaged, so its colours were not corrected")
            return None
        self.profile_source = "embedded"
        return conversion


@contextmanager
def open_slide(path: Path, hints: SlideHints | None = None) -> Iterator[Slide]:
    """Open a slide. A file that cannot be used raises `InputError` with the cause."""
    with closing(open_source(path)) as source:
        yield Slide(source, hints or SlideHints())


def resize(rgb: Rgb, width_px: int, height_px: int) -> Rgb:
    """Resample so that sharpness depends as little as it can on the scanner's pixel size.

    Averaging areas is right for large ratios, but blurs near one, where this interpolates.
    """
    if rgb.shape[:2] == (height_px, width_px):
        return rgb
    ratio = rgb.shape[1] / width_px
    if 1.5 < ratio < 2.6:
        # Averaging is ten times faster at exactly two to one, and reaching that loses little.
        method = cv2.INTER_CUBIC if ratio < 1.8 else cv2.INTER_LINEAR
        rgb = cv2.resize(rgb, (2 * width_px, 2 * height_px), interpolation=method)
    method = cv2.INTER_AREA if ratio > 1.5 else cv2.INTER_CUBIC
    resized: Rgb = cv2.resize(rgb, (width_px, height_px), interpolation=method)
    return resized
