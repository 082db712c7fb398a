"""Endless tissue: two textures, drawn once a process, seen from any place and at any angle."""

import functools

import cv2
import numpy as np

from wsi_msi.geometry import Rgb
from wsi_msi.synthetic.canvas import CANVAS_MPP, Densities
from wsi_msi.synthetic.histology import draw_glands, draw_sheets
from wsi_msi.synthetic.stain import Stain

_TEXTURE_SEED = 4


@functools.cache
def _drawing(planted: bool) -> Densities:
    draw = draw_sheets if planted else draw_glands
    return draw(np.random.default_rng(_TEXTURE_SEED))


@functools.lru_cache(maxsize=6)
def _texture(planted: bool, mpp: float) -> Densities:
    """The drawing, averaged down to about `mpp` so that sampling it does not alias."""
    drawing = _drawing(planted)
    if mpp <= CANVAS_MPP:
        return drawing
    side_px = max(round(len(drawing) * CANVAS_MPP / mpp), 1)
    return np.asarray(cv2.resize(drawing, (side_px, side_px), interpolation=cv2.INTER_AREA))


class TissuePlane:
    """A texture repeated without end, under a random shift, turn and flip."""

    def __init__(self, mpp: float, planted: bool, rng: np.random.Generator) -> None:
        self._texture = _texture(planted, mpp)
        side_px = len(self._texture)
        step = mpp / CANVAS_MPP * side_px / len(_drawing(planted))
        angle, flip = rng.uniform(0, 2 * np.pi), rng.choice([-1, 1])
        cos, sin = np.cos(angle), np.sin(angle)
        self._turn = step * np.array([[cos, -sin * flip], [sin, cos * flip]])
        self._origin = rng.uniform(0, side_px, 2)

    def read(self, left: int, top: int, width: int, height: int) -> Densities:
        """A window, in pixels of the plane."""
        corner = self._origin + self._turn @ (left + 0.5, top + 0.5) - 0.5
        to_texture = np.column_stack([self._turn, corner % len(self._texture)])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        window = cv2.warpAffine(
            self._texture, to_texture, (width, height), flags=flags, borderMode=cv2.BORDER_WRAP
        )
        return np.asarray(window)


def tissue_tiles(count: int, tile_px: int, mpp: float, seed: int, planted: bool = False) -> Rgb:
    """sRGB tiles with axes (tile, row, column, channel), each stained a little differently.

    They show glands in stroma or, if `planted`, sheets of tumour cells with lymphocytes.
    """
    rng = np.random.default_rng(seed)
    tiles = np.empty((count, tile_px, tile_px, 3), np.uint8)
    for tile in tiles:
        stain = Stain(strength=rng.uniform(0.85, 1.15), hue=rng.uniform(-0.5, 0.5))
        tile[:] = stain(TissuePlane(mpp, planted, rng).read(0, 0, tile_px, tile_px))
    return tiles
