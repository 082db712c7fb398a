"""Counts the tiles that a segmenter lets through when ink is drawn on real slides.

    python recipes/segmenter_tiles.py DATA [BUNDLE]

Strokes of 0.2 to 1 mm, of every opacity that training draws, are laid on the overview of each slide
in DATA/slides. Tiles are then planned as for scoring, at the default of 128 µm. An inked one that
is planned gets its ink at full size too, and meets the checks of a tile's own pixels.
"""

import argparse
import copy
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from msi_core.bundle import open_bundle
from msi_core.runtime import Compute
from wsi_msi.geometry import Frame, PixelBox, Rgb
from wsi_msi.result import Drop
from wsi_msi.segmenter.segment import Region, Segmenter
from wsi_msi.settings import Preprocessing
from wsi_msi.slide import Slide, open_slide
from wsi_msi.tile_quality import focus_or_fault
from wsi_msi.tiling import plan_grid, tile_box
from wsi_msi.training.segmenter import ink
from wsi_msi.training.segmenter.evaluate import COLOURS
from wsi_msi.training.segmenter.images import (
    Example,
    Flags,
    Floats,
    Scene,
    blood_red,
    glass_colour,
    log_uniform,
    morph,
    to_density,
    to_rgb,
)

STROKES_A_COLOUR = 24
INKED_FROM_SHARE, BLOODY_FROM_SHARE = 0.1, 0.25
CLEAR_OF_INK_PX = 8


def under_ink(tile: Rgb, box: PixelBox, glass: Floats, on_white: Floats, on_black: Floats) -> Rgb:
    """Ink passes a share of the light and adds its own, so two densities describe it."""
    bright, dark = (
        cv2.resize(np.exp(-density[box.slices]), tile.shape[:2]) for density in (on_white, on_black)
    )
    return to_rgb(-np.log(dark + (bright - dark) * np.exp(-to_density(tile, glass))), glass)


def fates(slide: Slide, segmenter: Segmenter, seed: int) -> Iterator[tuple[str, Flags]]:
    """Kinds of tile, each with whether its tiles are planned once a stroke has been drawn."""
    overview, rng = slide.overview(segmenter.mpp, 1), np.random.default_rng(seed)
    glass, shape = glass_colour(overview.rgb), overview.rgb.shape[:2]
    # The slides have no marker, so whatever is not background is tissue.
    tissue = (segmenter.segment(overview.rgb) != Region.BACKGROUND).astype(np.uint8)
    plan = plan_grid(slide, tissue, overview.damaged, Preprocessing())
    frame = Frame.of(shape, slide.size)
    boxes = [frame.from_level0(tile_box(corner, plan.size_level0)) for corner in plan.coords]

    def share_of_tiles(flags: Flags) -> np.ndarray:
        return np.array([flags[box.slices].mean() for box in boxes])

    bloody = share_of_tiles(blood_red(Example(overview.rgb, tissue))) >= BLOODY_FROM_SHARE
    for colour in COLOURS * STROKES_A_COLOUR:
        scene = Scene(to_density(overview.rgb, glass), tissue.copy())
        stroke = ink.draw_stroke(shape, log_uniform(200, 1000, rng) / segmenter.mpp, rng)
        dye = ink.ink_colour(colour, rng)
        plain = [Scene(np.full_like(scene.density, level), tissue.copy()) for level in (0, 20)]
        for each in plain:
            ink.lay_ink(each, stroke, dye, copy.deepcopy(rng))
        ink.lay_ink(scene, stroke, dye, rng)
        mask = segmenter.segment(to_rgb(scene.density, glass))
        kept = plan_grid(slide, mask, overview.damaged, Preprocessing()).coords
        corners = set(map(tuple, kept.tolist()))
        planned = np.array([(x, y) in corners for x, y in plan.coords.tolist()])
        marker = scene.mask == Region.MARKER
        clean = share_of_tiles(morph(marker, cv2.MORPH_DILATE, CLEAR_OF_INK_PX)) == 0
        inked = share_of_tiles(marker) >= INKED_FROM_SHARE
        for index in np.flatnonzero(inked & planned):
            box = tile_box(plan.coords[index], plan.size_level0)
            tile = slide.read(box, plan.size_px, plan.size_px)
            tile = under_ink(tile, boxes[index], glass, *(each.density for each in plain))
            planned[index] = not isinstance(focus_or_fault(tile, Preprocessing().mpp), Drop)
        yield f"inked, {colour}", planned[inked]
        yield "strokes over an inked tile that is kept", planned[inked].any(keepdims=True)
        yield f"blood, {colour}", planned[clean & bloody]
        yield f"clean, {colour}", planned[clean]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("bundle", nargs="?", default="segmenter")
    parser.add_argument("--seed", type=int, default=31)
    arguments = parser.parse_args()
    model = Segmenter(open_bundle(arguments.bundle, "segmenter"), Compute(threads=1, device="cpu"))
    tiles: dict[str, list[bool]] = defaultdict(list)
    for path in sorted((arguments.data / "slides").iterdir()):
        with open_slide(path) as opened:
            for kind, kept in fates(opened, model, arguments.seed):
                tiles[kind] += kept.tolist()
    for kind, outcomes in sorted(tiles.items()):
        print(f"{kind}: {sum(outcomes)} of {len(outcomes)}")
