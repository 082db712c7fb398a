"""Tells a reduced copy of a scan from a second scan, where the file's tags do not."""

from contextlib import suppress
from itertools import product

import cv2
import numpy as np

from wsi_msi.geometry import PixelBox
from wsi_msi.reading.grid import SegmentGrid
from wsi_msi.reading.source import UnreadableRegionError

_PLACES_ACROSS, _PLACES_COMPARED = 12, 7
_PATCH_PX, _COMPARED_PX = 64, 8
_TISSUE_CONTRAST = 3.0
_LEAST_CORRELATION = 0.4


def shows_other_tissue(smaller: SegmentGrid, full: SegmentGrid) -> bool:
    """Whether the most detailed of some places in `smaller` look unlike those places in `full`."""
    lefts, tops = (
        np.linspace(0, max(side - _PATCH_PX, 0), _PLACES_ACROSS).astype(int).tolist()
        for side in smaller.size
    )
    boxes = [PixelBox(x, y, _PATCH_PX, _PATCH_PX) for y, x in product(tops, lefts)]
    patches = sorted(((_pattern(smaller, box), box) for box in boxes), key=lambda p: -p[0].std())
    scale = full.size[0] / smaller.size[0]
    correlations = []
    for patch, box in patches[:_PLACES_COMPARED]:
        if patch.std() > _TISSUE_CONTRAST:
            sides = (box.x, box.y, box.width, box.height)
            twin = _pattern(full, PixelBox(*(round(side * scale) for side in sides)))
            correlations.append((patch * twin).mean() / max(patch.std() * twin.std(), 1))
    return bool(correlations) and bool(np.median(correlations) < _LEAST_CORRELATION)


def _pattern(image: SegmentGrid, box: PixelBox) -> np.ndarray:
    """The green of a box, coarse enough to forgive a small shift, less its mean."""
    with suppress(UnreadableRegionError):
        if (pixels := image.read(box)) is not None:
            green = cv2.resize(pixels[..., 1], (_COMPARED_PX,) * 2, interpolation=cv2.INTER_AREA)
            return np.asarray(green - green.mean())
    return np.zeros((_COMPARED_PX,) * 2)
