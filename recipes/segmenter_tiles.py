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
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from msi_core.bundle import open_bundle
from msi_core.runtime import Compute
from wsi_msi.geometry import Frame, Level0Box, Rgb
from wsi_msi.result import Drop
from wsi_msi.sampling import TileWork, draw_sample
from wsi_msi.segmenter.segment import Region, Segmenter
from wsi_msi.settings import Preprocessing
from wsi_msi.slide import Slide, open_slide
from wsi_msi.tiling import TilePlan, plan_grid, tile_box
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

STROKES_A_COLOUR = 72
INKED_FROM_SHARE, BLOODY_FROM_SHARE = 0.1, 0.25
CLEAR_OF_INK_PX = 8


class InkedSlide(Slide):
    """A slide as it would read with ink on it that was drawn at the overview's scale.

    Ink passes a share of the light and adds its own, so two pictures describe it.
    """

    def __init__(self, slide: Slide, glass: Floats, on_white: Scene, on_black: Scene) -> None:
        vars(self).update(vars(slide))
        self._glass = glass
        self._light = [np.exp(-scene.density) for scene in (on_white, on_black)]

    def _read_block(self, box: Level0Box, width_px: int, height_px: int) -> Rgb:
        frame = Frame.of(self._light[0].shape, self.size)
        xs = (box.x + (np.arange(width_px) + 0.5) * box.width / width_px) / frame.x_downsample
        ys = (box.y + (np.arange(height_px) + 0.5) * box.height / height_px) / frame.y_downsample
        places = np.meshgrid(np.float32(xs - 0.5), np.float32(ys - 0.5))
        bright, dark = (
            cv2.remap(light, *places, cv2.INTER_LINEAR, borderValue=(off_canvas,) * 3)
            for light, off_canvas in zip(self._light, (1, 0), strict=True)
        )
        clean = np.exp(-to_density(super()._read_block(box, width_px, height_px), self._glass))
        return to_rgb(-np.log(dark + (bright - dark) * clean), self._glass)


def drops(slide: Slide, plan: TilePlan, chosen: Flags) -> dict[int, Drop]:
    """Those of the chosen tiles that are dropped once read, by their index in the plan."""
    indices = np.flatnonzero(chosen)
    part = replace(plan, coords=plan.coords[indices], draw_order=np.arange(len(indices)))
    read = draw_sample(slide, part, Preprocessing(), len(indices), TileWork(lambda tiles: tiles))
    return {int(indices[index]): drop for index, drop in read.dropped.items()}


def fates(slide: Slide, segmenter: Segmenter, seed: int) -> Iterator[tuple[str, Flags]]:
    """Kinds of tile, each with whether its tiles are planned once a stroke has been drawn."""
    overview, rng = slide.overview(segmenter.mpp, 1), np.random.default_rng(seed)
    glass, shape = glass_colour(overview.rgb), overview.rgb.shape[:2]
    # The slides have no marker, so whatever is not background is tissue.
    tissue = (segmenter.segment(overview.rgb) != Region.BACKGROUND).astype(np.uint8)
    plan = plan_grid(slide, overview, tissue, Preprocessing())
    frame = Frame.of(shape, slide.size)
    boxes = [frame.from_level0(tile_box(corner, plan.size_level0)) for corner in plan.coords]

    def share_of_tiles(flags: Flags) -> np.ndarray:
        return np.array([flags[box.slices].mean() for box in boxes])

    bloody = share_of_tiles(blood_red(Example(overview.rgb, tissue))) >= BLOODY_FROM_SHARE
    dropped_when_clean = drops(slide, plan, np.ones(len(boxes), bool))
    taken_for_ink = [index for index, drop in dropped_when_clean.items() if drop is Drop.MARKER]
    for colour in COLOURS * STROKES_A_COLOUR:
        scene = Scene(to_density(overview.rgb, glass), tissue.copy())
        stroke = ink.draw_stroke(shape, log_uniform(200, 1000, rng) / segmenter.mpp, rng)
        dye = ink.ink_colour(colour, rng)
        plain = [Scene(np.full_like(scene.density, level), tissue.copy()) for level in (0, 20)]
        for each in plain:
            ink.lay_ink(each, stroke, dye, copy.deepcopy(rng))
        ink.lay_ink(scene, stroke, dye, rng)
        rgb = to_rgb(scene.density, glass)
        seen = plan_grid(slide, replace(overview, rgb=rgb), segmenter.segment(rgb), Preprocessing())
        corners = set(map(tuple, seen.coords.tolist()))
        planned = np.array([(x, y) in corners for x, y in plan.coords.tolist()])
        marker = scene.mask == Region.MARKER
        clean = share_of_tiles(morph(marker, cv2.MORPH_DILATE, CLEAR_OF_INK_PX)) == 0
        inked = share_of_tiles(marker) >= INKED_FROM_SHARE
        yield f"inked and planned, {colour}", planned[inked]
        under_ink = InkedSlide(slide, glass, *plain)
        planned[list(drops(under_ink, replace(seen, coords=plan.coords), inked & planned))] = False
        planned[[index for index in taken_for_ink if clean[index]]] = False
        yield f"inked, {colour}", planned[inked]
        yield "strokes over an inked tile that is kept", planned[inked].any(keepdims=True)
        yield f"blood, {colour}", planned[clean & bloody]
        yield f"clean, {colour}", planned[clean]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("bundle", nargs="?", default="segmenter")
    parser.add_argument("--seed", type=int, default=503)
    arguments = parser.parse_args()
    model = Segmenter(open_bundle(arguments.bundle, "segmenter"), Compute(threads=1, device="cpu"))
    tiles: dict[str, list[bool]] = defaultdict(list)
    for path in sorted((arguments.data / "slides").iterdir()):
        with open_slide(path) as opened:
            for kind, kept in fates(opened, model, arguments.seed):
                tiles[kind] += kept.tolist()
    for kind, outcomes in sorted(tiles.items()):
        print(f"{kind}: {sum(outcomes)} of {len(outcomes)}")
