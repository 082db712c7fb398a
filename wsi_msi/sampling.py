"""Reads a plan's tiles, drops the unusable ones, and streams the rest through a network."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from msi_core.threads import map_in_order
from wsi_msi import macenko
from wsi_msi.geometry import Rgb
from wsi_msi.ink_check import InkCheck
from wsi_msi.reading.source import UnreadableRegionError
from wsi_msi.result import Drop
from wsi_msi.settings import Preprocessing
from wsi_msi.slide import Slide
from wsi_msi.tile_quality import focus_or_fault, measure_traits
from wsi_msi.tiling import TilePlan, tile_box


@dataclass(frozen=True)
class TileWork:
    """What is done with usable tiles: a network scores them, or training keeps them."""

    apply: Callable[[NDArray[np.uint8]], NDArray[Any]]
    """From tiles with axes (tile, row, column, channel) to a result for each. Thread-safe."""
    batch_size: int = 1
    threads: int = 1


@dataclass
class Sample:
    """The tiles that were read, by their index in the plan."""

    results: dict[int, NDArray[Any]] = field(default_factory=dict)
    traits: list[NDArray[np.float64]] = field(default_factory=list)
    dropped: dict[int, Drop] = field(default_factory=dict)

    @property
    def examined(self) -> int:
        return len(self.results) + len(self.dropped)


def central_crop(tiles: NDArray[np.uint8], preprocessing: Preprocessing) -> NDArray[np.uint8]:
    """The part of each tile that is scored."""
    start = (tiles.shape[-2] - preprocessing.input_px) // 2
    middle = slice(start, start + preprocessing.input_px)
    return tiles[..., middle, middle, :]


def draw_sample(
    slide: Slide, plan: TilePlan, preprocessing: Preprocessing, size: int, work: TileWork
) -> Sample:
    """Take tiles in the plan's draw order until `size` are usable, or none is left."""
    ink_check = None if plan.warmth is None else InkCheck(plan.glass, plan.warmth)

    def process(indices: NDArray[np.int64]) -> Sample:
        part = Sample()
        usable: dict[int, Rgb] = {}
        for index in indices.tolist():
            box = tile_box(plan.coords[index], plan.size_level0)
            try:
                tile = slide.read(box, plan.size_px, plan.size_px)
            except UnreadableRegionError:
                part.dropped[index] = Drop.UNREADABLE
                continue
            verdict = focus_or_fault(tile, preprocessing.mpp)
            if isinstance(verdict, Drop):
                part.dropped[index] = verdict
                continue
            if ink_check and ink_check.finds_ink(slide, box, tile):
                part.dropped[index] = Drop.MARKER
                continue
            part.traits.append(measure_traits(tile, verdict))
            stain = preprocessing.stain
            usable[index] = macenko.normalise(tile, stain, plan.glass) if stain else tile
        if usable:
            results = work.apply(np.stack(list(usable.values())))
            part.results = dict(zip(usable, results, strict=True))
        return part

    sample = Sample()
    while len(sample.results) < size and sample.examined < len(plan.coords):
        wanted = size - len(sample.results)
        # Row by row, so that neighbours share the stored tiles that they overlap.
        indices = np.sort(plan.draw_order[sample.examined : sample.examined + wanted])
        batches = np.split(indices, range(work.batch_size, len(indices), work.batch_size))
        for part in map_in_order(process, batches, threads=work.threads, ahead=4 * work.threads):
            sample.results |= part.results
            sample.traits += part.traits
            sample.dropped |= part.dropped
    return sample
