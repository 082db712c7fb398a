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
from wsi_msi.geometry import Level, Level0Box, PixelBox, Rgb, levels_for, pyramid
from wsi_msi.reading.choice import open_source
from wsi_msi.reading.source import Source, UnreadableRegionError, filled
from wsi_msi.settings import PLAUSIBLE_MPP, SlideHints

MAX_SIDE_MM = 110  # a double-width slide is 76 by 52 mm
MAX_AREA_MM2 = 6_000
MOST_UNREADABLE = 0.2

_OUT_OF_SQUARE = 0.05
_BLOCK_PX = 2048
_SMALLEST_DAMAGE_PX = 128
_DAMAGED_PLACES_ALWAYS_TRACED = 400
_GIVE_MPP = "give the true microns per pixel with --mpp, or in the sheet's mpp column"

ProfileSource = Literal["embedded", "settings", "none", "damaged"]

# Threads work on whole tiles. OpenCV's own would only compete with them.
cv2.setNumThreads(0)


@dataclass(frozen=True)
class Overview:
    """A picture of the slide, and where in it the file could not be decoded."""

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
        self.hints = hints
        self.mpp = self._pixel_size(hints)
        self._check_size()
        self._levels = pyramid(self.header.level_sizes, self.header.decoded_reductions)
        self.profile_source: ProfileSource = "none"
        self._to_srgb = self._colour_conversion(hints)

    def read(self, box: Level0Box, width_px: int, height_px: int) -> Rgb:
        """A region at the given size. `UnreadableRegionError` if any of it cannot be decoded."""
        blocks = self._blocks(box, width_px, height_px)
        if len(blocks) == 1:
            return self._read_block(box, width_px, height_px)
        pixels = np.empty((height_px, width_px, 3), np.uint8)
        for block in blocks:
            part = box.part(block, width_px, height_px)
            pixels[block.slices] = self._read_block(part, block.width, block.height)
        return pixels

    def view(self, box: Level0Box, width_px: int, height_px: int, threads: int = 1) -> Overview:
        """Like `read`, but what cannot be decoded is narrowed down, left blank and marked."""
        shape = (height_px, width_px)
        picture = Overview(np.empty((*shape, 3), np.uint8), np.zeros(shape, bool))
        shrink = self._shrink(box.width / width_px)
        damaged_px: list[int] = []

        def paint(block: PixelBox) -> None:
            try:
                part = box.part(block, width_px, height_px)
                picture.rgb[block.slices] = self._read_block(part, block.width, block.height)
            except UnreadableRegionError as error:
                # Past this share a slide fails anyway, and to trace the rest would take long.
                if len(damaged_px) > _DAMAGED_PLACES_ALWAYS_TRACED and (
                    sum(damaged_px) > MOST_UNREADABLE * width_px * height_px
                ):
                    raise InputError(f"much of the file cannot be decoded: {error}") from error
                side = max(block.width, block.height)
                if side > 1 and side * shrink > _SMALLEST_DAMAGE_PX:
                    for quarter in block.quarters():
                        paint(quarter)
                else:
                    picture.rgb[block.slices] = self._background()
                    picture.damaged[block.slices] = True
                    damaged_px.append(block.width * block.height)

        list(map_in_order(paint, self._blocks(box, width_px, height_px), threads=threads))
        return picture

    def overview(self, mpp: float, threads: int = 1) -> Overview:
        """A view of the whole canvas at about `mpp`."""
        width, height = (max(round(side * self.mpp / mpp), 1) for side in self.size)
        return self.view(Level0Box(0, 0, *self.size), width, height, threads)

    def _blocks(self, box: Level0Box, width_px: int, height_px: int) -> list[PixelBox]:
        """Parts of a picture that each fit in memory, even if the slide has no pyramid."""
        side_px = math.ceil(_BLOCK_PX / max(self._shrink(box.width / width_px), 2))
        return PixelBox(0, 0, width_px, height_px).blocks(side_px)

    def _shrink(self, downsample: float) -> float:
        """How many stored pixels across make one of a picture at this scale."""
        return downsample / levels_for(self._levels, downsample)[0].downsample

    def _read_block(self, box: Level0Box, width_px: int, height_px: int) -> Rgb:
        pixels = None
        if self.header.scanned is None or self.header.scanned.overlaps(box):
            pixels = self._stored_pixels(box, levels_for(self._levels, box.width / width_px))
        if pixels is None:
            return filled(self._background(), width_px, height_px)
        return self._srgb(resize(pixels, width_px, height_px))

    def _stored_pixels(self, box: Level0Box, levels: list[Level]) -> Rgb | None:
        """From the cheapest level or, where that is damaged, a finer one if the box is small."""
        level, *finer = levels
        try:
            return self._source.read(level.index, level.frame.from_level0(box))
        except UnreadableRegionError:
            if not finer or box.width / finer[0].downsample > _BLOCK_PX:
                raise
        return self._stored_pixels(box, finer)

    def _srgb(self, pixels: Rgb) -> Rgb:
        return self._to_srgb(pixels) if self._to_srgb else pixels

    def _background(self) -> Rgb:
        return self._srgb(np.array([[self.header.background]], np.uint8))

    def _pixel_size(self, hints: SlideHints) -> float:
        if hints.mpp:
            return hints.mpp
        across, down = self.header.mpp or (0.0, 0.0)
        if all(PLAUSIBLE_MPP[0] <= side <= PLAUSIBLE_MPP[1] for side in (across, down)):
            if abs(across / down - 1) > _OUT_OF_SQUARE:
                raise InputError(
                    f"its pixels are not square ({across:.3g} by {down:.3g} µm); resample it or, "
                    "if the file is wrong, give the true size in the sheet's mpp column"
                )
            return (across + down) / 2
        if hints.fallback_mpp:
            return hints.fallback_mpp
        if not (across or down):
            raise InputError(f"the file states no pixel size; {_GIVE_MPP}")
        stated = f"{across:.5g}" if across == down else f"{across:.5g} by {down:.5g}"
        raise InputError(f"the file states an implausible pixel size of {stated} µm; {_GIVE_MPP}")

    def _check_size(self) -> None:
        width_mm, height_mm = (side * self.mpp / 1000 for side in self.size)
        if max(width_mm, height_mm) > MAX_SIDE_MM or width_mm * height_mm > MAX_AREA_MM2:
            raise InputError(
                f"at {self.mpp:.3g} µm/px the slide is {width_mm:.0f} by {height_mm:.0f} mm, over "
                f"the limit of {MAX_SIDE_MM} mm a side or {MAX_AREA_MM2:,} mm²; "
                "if that pixel size is wrong, give the true one in the sheet's mpp column"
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
