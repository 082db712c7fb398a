"""Writes a slide's picture files."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from msi_core.atomic import atomic_file
from msi_core.errors import MsiError
from wsi_msi import stored
from wsi_msi.geometry import Rgb
from wsi_msi.pictures.heatmap import draw_heatmap, frame_tissue
from wsi_msi.pictures.tile_sheet import draw_tile_sheet
from wsi_msi.result import SlideResult
from wsi_msi.slide import Slide, resize
from wsi_msi.stored import StoredTiles

_OVERVIEW_PX, _THUMBNAIL_PX = 2048, 256
_MOST_ENLARGED = 2  # on a huge canvas, the stored overview gives a biopsy only a few pixels


def save_image(path: Path, image: NDArray[np.uint8]) -> None:
    """Write RGB or a mask, in the format that the name says, with no metadata."""
    pixels = cv2.cvtColor(image, cv2.COLOR_RGB2BGR) if image.ndim == 3 else image
    options = [cv2.IMWRITE_JPEG_QUALITY, 88] if path.suffix == ".jpg" else []
    with atomic_file(path) as draft:
        draft.write_bytes(cv2.imencode(path.suffix, pixels, options)[1].tobytes())


def load_image(path: Path) -> NDArray[np.uint8]:
    """Read what `save_image` wrote."""
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise MsiError(f"{path} is damaged; delete it and run again")
    return np.asarray(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB) if pixels.ndim == 3 else pixels)


def shrink_to(rgb: Rgb, longest_px: int) -> Rgb:
    """The picture with no side longer than `longest_px`."""
    scale = min(longest_px / max(rgb.shape[:2]), 1)
    return resize(rgb, max(round(rgb.shape[1] * scale), 1), max(round(rgb.shape[0] * scale), 1))


def save_overview(folder: Path, overview: Rgb, mask: NDArray[np.uint8]) -> None:
    """Keep what the other pictures can be drawn from once the slide file has gone."""
    small = shrink_to(overview, _OVERVIEW_PX)
    save_image(folder / stored.MASK, mask)
    save_image(folder / stored.OVERVIEW, small)
    save_image(folder / stored.THUMBNAIL, shrink_to(small, _THUMBNAIL_PX))


def draw_pictures(
    folder: Path, result: SlideResult, slide: Slide | None, *, synthetic_model: bool
) -> None:
    """Draw the heatmap from a slide's stored files and, if the slide is open, the tile sheet."""
    if result.size is None or result.mpp is None:
        return  # it could not be opened
    tiles = StoredTiles.read(folder / stored.TILES)
    overview, mask = load_image(folder / stored.OVERVIEW), load_image(folder / stored.MASK)
    alerts = ["SYNTHETIC DATA."] if result.synthetic or synthetic_model else []
    if result.status == "scored":
        alerts.append("For research use. A screen, not a diagnosis.")
    else:
        alerts.append(f"Not assessable: {result.reason}")
    alert = " ".join(alerts)
    caption = f"{result.tissue_mm2:.1f} mm² of tissue, {len(tiles.coords):,} tiles scored"

    def write_tile_sheet() -> None:
        if slide and len(tiles.coords):
            save_image(folder / stored.TILE_SHEET, draw_tile_sheet(slide, tiles, alert))

    with ThreadPoolExecutor(1) as beside:
        sheet = beside.submit(write_tile_sheet)
        panel = frame_tissue(overview, mask, result.size)
        height, width = panel.mask.shape
        if (
            slide
            and width * result.size[0] > _MOST_ENLARGED * panel.shown.width * overview.shape[1]
        ):
            panel = replace(panel, rgb=slide.view(panel.shown, width, height).rgb)
        save_image(folder / stored.HEATMAP, draw_heatmap(panel, tiles, result.mpp, caption, alert))
    sheet.result()
