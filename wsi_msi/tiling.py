"""Decides from the mask which tiles of a slide are worth reading."""

import math
from collections import Counter
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from msi_core.errors import InputError
from msi_core.fingerprint import seed_from
from wsi_msi.geometry import Frame, Level0Box
from wsi_msi.ink_check import usual_warmth
from wsi_msi.result import Drop
from wsi_msi.segmenter.segment import Region
from wsi_msi.settings import WHITE_GLASS, Preprocessing, Triple
from wsi_msi.slide import Overview, Slide
from wsi_msi.stain_check import bare_glass, tissue_density

Coords = NDArray[np.int64]
"""Level-0 x and y of tiles' top left corners, with axes (tile, 2)."""

_HALO_UM = 32  # ink lies above the plane of focus, so it tints what is just outside its mask
_FINEST_STROKE_UM, _WIDEST_STROKE_UM = 36, 1000


@dataclass(frozen=True)
class TilePlan:
    """The tiles that may be scored, row by row."""

    coords: Coords
    size_level0: int
    size_px: int
    """The size at which a tile is read."""
    dropped: Counter[Drop]
    """The rest of the grid."""
    draw_order: NDArray[np.int64]
    """A seeded shuffle of the tiles: a bag is its first so many usable ones."""
    inked_tissue: int = 0
    """Tiles dropped for marker that lie on tissue, as far as the tissue around the ink shows."""
    glass: Triple = WHITE_GLASS
    """The colour of the slide's bare glass."""
    warmth: float | None = None
    """For the check of ink. Ready tiles have none, as they have no glass or surroundings."""


def tile_box(corner: NDArray[np.int64], size_level0: int) -> Level0Box:
    """The region of the tile with this top left corner."""
    return Level0Box(int(corner[0]), int(corner[1]), size_level0, size_level0)


def plan_grid(
    slide: Slide, overview: Overview, mask: NDArray[np.uint8], preprocessing: Preprocessing
) -> TilePlan:
    """Lay a grid from the canvas's corner, and keep the tiles with tissue and no marker."""
    size = max(round(preprocessing.tile_um / slide.mpp), 1)
    frame = Frame.of(mask.shape, slide.size)
    # The grid's lines, at level 0 and in the mask. The last may lie beyond the edge.
    xs, ys = (np.arange(0, side + size, size) for side in slide.size)
    columns = np.rint(xs / frame.x_downsample).astype(int)
    rows = np.rint(ys / frame.y_downsample).astype(int)
    area = np.maximum(np.outer(np.diff(rows), np.diff(columns)), 1)

    def count(pixels: NDArray[np.bool_]) -> NDArray[np.int32]:
        """How many of these mask pixels each tile has."""
        totals = cv2.integral(pixels.view(np.uint8))
        corners = totals[np.ix_(rows.clip(max=mask.shape[0]), columns.clip(max=mask.shape[1]))]
        return np.asarray(np.diff(np.diff(corners, axis=0), axis=1))

    marker = count(_strokes(mask, frame.x_downsample * slide.mpp)) > 0
    # What could not be decoded may be tissue, so it must not pass for glass.
    tissue = count((mask == Region.TISSUE) | overview.damaged) >= preprocessing.min_tissue * area
    row, column = np.nonzero(tissue & ~marker)
    # Each place in the grid has its own lot, so a copy in another format draws the same bag.
    lots = np.random.default_rng(seed_from(area.shape)).random(area.shape)
    return TilePlan(
        coords=np.stack([xs[column], ys[row]], axis=1).astype(np.int64),
        size_level0=size,
        size_px=preprocessing.tile_px,
        dropped=Counter(
            {Drop.MARKER: int(marker.sum()), Drop.GLASS: int((~tissue & ~marker).sum())}
        ),
        draw_order=np.argsort(lots[row, column]),
        inked_tissue=int((marker & _bridged(tissue, preprocessing.tile_um)).sum()),
        glass=tuple(bare_glass(overview.rgb, mask).tolist()),
        warmth=usual_warmth(tissue_density(overview.rgb, mask)),
    )


def _strokes(mask: NDArray[np.uint8], mpp: float) -> NDArray[np.bool_]:
    """The U-Net can take the dark rim of dense tissue for ink, but no pen draws so fine a line."""
    nib, with_halo = (
        np.ones((2 * round(reach_um / mpp) + 1,) * 2, np.uint8)
        for reach_um in (_FINEST_STROKE_UM / 2, _FINEST_STROKE_UM / 2 + _HALO_UM)
    )
    cores = cv2.erode((mask == Region.MARKER).view(np.uint8), nib)
    return np.asarray(cv2.dilate(cores, with_halo)).view(bool)


def _bridged(tissue: NDArray[np.bool_], tile_um: float) -> NDArray[np.bool_]:
    """Fills in a stroke that crosses tissue, but not a ring drawn around it on the glass."""
    span = 2 * math.ceil(_WIDEST_STROKE_UM / 2 / tile_um) + 1
    padded = np.pad(tissue, span).view(np.uint8)
    closed = cv2.morphologyEx(padded, cv2.MORPH_CLOSE, np.ones((span, span), np.uint8))
    return np.asarray(closed[span:-span, span:-span], bool)


def plan_ready_tiles(slide: Slide, preprocessing: Preprocessing) -> TilePlan:
    """Take the middle of each tile of a folder, at the model's scale."""
    places = slide.header.ready_tiles
    stored_px = places[0].width
    available_px = stored_px * slide.mpp / preprocessing.mpp
    size_px = next(
        (px for px in (preprocessing.tile_px, preprocessing.input_px) if px <= 1.05 * available_px),
        None,
    )
    if size_px is None:
        raise InputError(
            f"its tiles span {stored_px * slide.mpp:.0f} µm, "
            f"but the model needs {preprocessing.input_px * preprocessing.mpp:.0f} µm"
        )
    size = min(round(size_px * preprocessing.mpp / slide.mpp), stored_px)
    coords = np.array([(place.x, place.y) for place in places]) + (stored_px - size) // 2
    # The folder's layout is already a shuffle, by content.
    return TilePlan(coords, size, size_px, Counter(), np.arange(len(places)))
