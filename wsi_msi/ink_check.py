"""Finds translucent marker that the segmenter took for tissue, from a close look at a tile.

From afar, red ink over tissue looks like blood, and faint blue like haematoxylin. Close up, tissue
and blood have gaps through which the lamp shows, whereas ink tints even the palest spot under it.
"""

import functools
import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from wsi_msi.geometry import Level0Box, PixelBox, Rgb
from wsi_msi.settings import Triple
from wsi_msi.slide import Slide, resize
from wsi_msi.stain_model import Floats

_GAP_UM = 1
_COARSEST_MPP = 2.0  # beyond this, the gaps cannot be seen
_CELL_UM = 8
_WINDOW_CELLS = 11  # fits well within a fine pen's stroke of 0.2 mm
_HALO_CELLS = 4  # a stroke's edge is out of focus, and fades over about this distance
# At a tile's edge, so few cells with this share of ink's tint are reason to look beyond it.
_SUSPECT_CELLS, _SUSPECT_SHARE = 8, 0.8
_BEYOND_USUAL = 1.5
_LOG = np.log(np.arange(256, dtype=np.float32).clip(1))


@dataclass(frozen=True)
class InkCheck:
    """The check for one slide."""

    glass: Triple
    warmth: float
    """How much more blue than red its tissue usually absorbs. Ink must go well beyond that."""

    def finds_ink(self, slide: Slide, box: Level0Box, tile: Rgb) -> bool:
        """Whether marker lies on or just beside this tile, whose pixels have been read."""
        side_um = box.width * slide.mpp
        if max(side_um / len(tile), slide.mpp) > _COARSEST_MPP:
            return False
        if len(tile) > 1.5 * side_um / _GAP_UM:  # a camera's noise must not pass for a gap
            tile = resize(tile, round(side_um / _GAP_UM), round(side_um / _GAP_UM))
        cells = round(side_um / _CELL_UM)
        beyond = _WINDOW_CELLS - 1
        # Black hides nothing, so a window that reaches beyond the tile is judged on the rest.
        padded = np.zeros((cells + 2 * beyond, cells + 2 * beyond, 3), np.uint8)
        padded[beyond:-beyond, beyond:-beyond] = _palest_by_cell(tile, cells, cells)
        suspect = (self._tint(padded) >= _SUSPECT_SHARE) & _sees_enough(cells)
        if not suspect.any():
            return False
        x, y, width, height = cv2.boundingRect(suspect.view(np.uint8))
        before, extra = beyond + _HALO_CELLS, beyond + 2 * _HALO_CELLS
        around = PixelBox(x - before, y - before, width + extra, height + extra)
        return self._fills_a_window(slide, box.part(around, cells, cells), around)

    def _fills_a_window(self, slide: Slide, region: Level0Box, cells: PixelBox) -> bool:
        cell_px = _CELL_UM // _GAP_UM
        rgb = slide.view(region, cells.width * cell_px, cells.height * cell_px).rgb
        return bool(self._tint(_palest_by_cell(rgb, cells.width, cells.height)).max() >= 1)

    def _tint(self, cells: Rgb) -> Floats:
        """How far each window's palest colour is from any mix of H&E. From 1 on, it is ink."""
        inner = slice(_WINDOW_CELLS // 2, -(_WINDOW_CELLS // 2))
        palest = cv2.dilate(cells, np.ones((_WINDOW_CELLS,) * 2, np.uint8))[inner, inner]
        # JPEG's ringing can outshine tinted glass in one channel, which is no colour.
        red, green, blue = (
            np.maximum(math.log(lamp) - light, 0)
            for lamp, light in zip(self.glass, cv2.split(cv2.LUT(palest, _LOG)), strict=True)
        )
        # Both dyes absorb green most, and differ little between red and blue unless they are deep.
        magenta, warmth = green - red, blue - red
        eosin = np.maximum(magenta, 0)
        leeway = 0.3 * eosin
        usual = _BEYOND_USUAL * self.warmth
        too_warm = warmth / np.maximum(leeway, max(0.15, usual))
        too_cold = -warmth / np.maximum(leeway + 0.12, -usual)
        as_red = np.minimum(too_warm, magenta / 0.1)  # old mountant is warm too, but yellow
        as_green = -magenta / 0.1
        as_grey = (np.minimum(red, blue) - 3 * eosin) / 0.2
        return np.asarray(np.maximum.reduce([as_red, too_cold, as_green, as_grey]))


def usual_warmth(density: Floats) -> float:
    """`InkCheck.warmth`, from the absorbance of a sample of tissue pixels."""
    return float(np.median(density[:, 2] - density[:, 0])) if len(density) else 0.0


def _palest_by_cell(rgb: Rgb, columns: int, rows: int) -> Rgb:
    """Each channel's highest value in each cell of a grid."""
    palest = cv2.dilate(rgb, np.ones((math.ceil(len(rgb) / rows),) * 2, np.uint8))
    return np.asarray(cv2.resize(palest, (columns, rows), interpolation=cv2.INTER_NEAREST_EXACT))


@functools.cache
def _sees_enough(cells: int) -> NDArray[np.bool_]:
    """Which of the windows that overlap a tile of so many cells a side do so by enough."""
    shared = np.convolve(np.ones(cells), np.ones(_WINDOW_CELLS))
    return np.outer(shared, shared) >= _SUSPECT_CELLS
