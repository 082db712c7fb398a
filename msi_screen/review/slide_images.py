"""Pixels for the viewer: from the file that was scored or, without it, the stored overview."""

import math
import threading
import weakref
from collections import OrderedDict
from contextlib import ExitStack

import numpy as np
import simplejpeg
from PIL import Image

from msi_core.errors import InputError
from msi_screen.exports.sources import given_profile, open_scored_file, slide_folder
from msi_screen.review.live_run import NotFoundError
from msi_screen.review.rereading import file_stamp
from msi_screen.runs.views import SlideView
from msi_screen.runs.worklist import Worklist
from wsi_msi import stored
from wsi_msi.geometry import Frame, Level0Box, PixelBox, Rgb
from wsi_msi.pictures.files import load_image
from wsi_msi.slide import Slide

TILE_PX, OVERLAP_PX = 510, 1

_OPEN_SLIDES = 8
_MARGIN_PX = 4  # what interpolation reads around a box
_JPEG_QUALITY = 90


class SlideImage:
    """One slide's main image, in corrected colours. Label and macro images are never read."""

    def __init__(self, worklist: Worklist, slide: SlideView) -> None:
        if slide.result.size is None:
            raise NotFoundError(f"slide {slide.entry.slide_id} has no image")
        self.size = slide.result.size
        self._overview = Image.fromarray(
            load_image(slide_folder(worklist, slide) / stored.OVERVIEW)
        )
        self._frame = Frame.of(self._overview.size[::-1], self.size)
        self._file: Slide | None = None
        self.fault = ""
        """Why only the overview can be shown, if that is so."""
        closing = ExitStack()
        # Closed when the last request lets go of it, not while another thread still reads.
        weakref.finalize(self, closing.close)
        try:
            self._file = closing.enter_context(open_scored_file(worklist, slide))
        except InputError as error:
            self.fault = str(error)

    @property
    def finest_downsample(self) -> float:
        return 1.0 if self._file else self._frame.x_downsample

    def tile(self, level: int, column: int, row: int) -> Rgb:
        """A Deep Zoom tile. Level 0 is one pixel, and the last is full size."""
        last_level = (max(self.size) - 1).bit_length()
        if not 0 <= level <= last_level:
            raise NotFoundError(f"the slide has no level {level}")
        downsample = 2 ** (last_level - level)
        # The last pixel hangs over the edge, and the viewer crops it. Stretching would misalign.
        spans = []
        for index, side in zip((column, row), self.size, strict=True):
            side_px = math.ceil(side / downsample)
            if not 0 <= index * TILE_PX < side_px:
                raise NotFoundError(f"level {level} has no tile {column}, {row}")
            start = max(index * TILE_PX - OVERLAP_PX, 0)
            spans.append((start, min((index + 1) * TILE_PX + OVERLAP_PX, side_px) - start))
        (x, width), (y, height) = spans
        box = Frame(downsample, downsample).to_level0(PixelBox(x, y, width, height))
        return self.read(box, width, height)

    def read(self, box: Level0Box, width_px: int, height_px: int) -> Rgb:
        across, down = box.width / width_px, box.height / height_px
        if self._file is None or max(across, down) >= self._frame.x_downsample:
            return self._from_overview(box, width_px, height_px)
        try:
            view = self._file.view(box, width_px, height_px)
        except InputError:
            return self._from_overview(box, width_px, height_px)
        if view.damaged.any():  # the overview has these places coarse, or blank
            view.rgb[view.damaged] = self._from_overview(box, width_px, height_px)[view.damaged]
        return view.rgb

    def _from_overview(self, box: Level0Box, width_px: int, height_px: int) -> Rgb:
        """To a fraction of a pixel, and white beyond the slide's edge."""
        x, y = box.x / self._frame.x_downsample, box.y / self._frame.y_downsample
        width, height = box.width / self._frame.x_downsample, box.height / self._frame.y_downsample
        left, top = max(int(x) - _MARGIN_PX, 0), max(int(y) - _MARGIN_PX, 0)
        extent = (x - left, y - top, x - left + width, y - top + height)
        size = (math.ceil(extent[2]) + _MARGIN_PX, math.ceil(extent[3]) + _MARGIN_PX)
        part = Image.new("RGB", size, "white")
        part.paste(self._overview, (-left, -top))
        return np.asarray(part.resize((width_px, height_px), Image.Resampling.BICUBIC, extent))


class SlideImages:
    """The last few slides, kept open. One is opened anew if its files or result change."""

    def __init__(self) -> None:
        self._open: OrderedDict[object, SlideImage] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, worklist: Worklist, slide: SlideView) -> SlideImage:
        path, profile = slide.entry.path, given_profile(worklist, slide)
        stamps = file_stamp(path), profile and file_stamp(profile)
        key = (path, stamps, slide.stored and slide.stored.key)
        with self._lock:
            if key not in self._open:
                self._open[key] = SlideImage(worklist, slide)
                if len(self._open) > _OPEN_SLIDES:
                    self._open.popitem(last=False)
            self._open.move_to_end(key)
            return self._open[key]


def jpeg(pixels: Rgb) -> bytes:
    """With full colour resolution, which nuclei need."""
    contiguous = np.ascontiguousarray(pixels)
    return bytes(simplejpeg.encode_jpeg(contiguous, _JPEG_QUALITY, colorsubsampling="444"))
