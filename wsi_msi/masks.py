"""Writes the tissue and marker mask of a slide, or of a picture of one."""

from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from msi_core.bundle import Bundle
from msi_core.errors import InputError
from msi_core.runtime import Compute
from wsi_msi.colour import to_srgb
from wsi_msi.examination import region_areas_mm2, require_readable
from wsi_msi.formats import PICTURE_SUFFIXES
from wsi_msi.geometry import Rgb
from wsi_msi.pictures.files import save_image, shrink_to
from wsi_msi.pictures.heatmap import outline_regions
from wsi_msi.reading.picture import on_white
from wsi_msi.segmenter.segment import Segmenter
from wsi_msi.settings import SlideHints
from wsi_msi.slide import open_slide, resize

MAX_PICTURE_MEGAPIXELS = 85

_OVERLAY_PX = 1600


class MaskMaker:
    """A segmenter, loaded once."""

    def __init__(self, bundle: Bundle, compute: Compute) -> None:
        self._segmenter = Segmenter(bundle, compute)
        self._threads = compute.threads

    def write(
        self, path: Path, hints: SlideHints, mask_file: Path, overlay_file: Path
    ) -> tuple[float, float] | None:
        """Write the mask and a picture of it. Returns mm² of tissue and marker, given a scale."""
        if path.suffix.lower() in PICTURE_SUFFIXES:
            rgb, mpp = _read_picture(path), hints.mpp or hints.fallback_mpp
            mask = self._segment_picture(rgb, mpp)
            areas = region_areas_mm2(mask, rgb.shape[1::-1], mpp) if mpp else None
        else:
            with open_slide(path, hints) as slide:
                overview = slide.overview(self._segmenter.mpp, self._threads)
            rgb, mask = overview.rgb, self._segmenter.segment(overview.rgb)
            require_readable(np.count_nonzero(overview.damaged), np.count_nonzero(mask))
            areas = region_areas_mm2(mask, slide.size, slide.mpp)
        small = shrink_to(rgb, _OVERLAY_PX)
        save_image(overlay_file, outline_regions(small, _resize_mask(mask, small)))
        save_image(mask_file, mask)
        return areas

    def _segment_picture(self, rgb: Rgb, mpp: float | None) -> NDArray[np.uint8]:
        """Shrunk to the segmenter's scale if it is known to be finer, and otherwise as it is."""
        scale = min((mpp or np.inf) / self._segmenter.mpp, 1)
        width, height = (max(round(side * scale), 1) for side in rgb.shape[1::-1])
        return _resize_mask(self._segmenter.segment(resize(rgb, width, height)), rgb)


def _resize_mask(mask: NDArray[np.uint8], like: Rgb) -> NDArray[np.uint8]:
    return np.asarray(cv2.resize(mask, like.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT))


def _read_picture(path: Path) -> Rgb:
    try:
        with Image.open(path) as image:
            if image.width * image.height > MAX_PICTURE_MEGAPIXELS * 1e6:
                raise InputError(f"the picture is over {MAX_PICTURE_MEGAPIXELS} megapixels")
            rgb = on_white(image)
            profile = image.info.get("icc_profile") if image.mode in ("RGB", "RGBA") else None
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"the picture cannot be read: {error}") from error
    return to_srgb(profile)(rgb) if profile else rgb
