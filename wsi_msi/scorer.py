"""Scores slides with one model, and writes what is kept for each."""

import copy
import functools
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from msi_core.atomic import atomic_file
from msi_core.bundle import Bundle
from msi_core.pooling import Bag
from msi_core.runtime import Compute, load_network
from wsi_msi import stored
from wsi_msi.examination import Examiner
from wsi_msi.model import SlideModel
from wsi_msi.pictures.files import draw_pictures, save_overview
from wsi_msi.reading.source import NotColourError
from wsi_msi.result import Cause, SlideResult
from wsi_msi.sampling import Sample, TileWork, central_crop, draw_sample
from wsi_msi.segmenter.segment import Segmenter
from wsi_msi.settings import SlideHints
from wsi_msi.stored import StoredTiles
from wsi_msi.tiling import TilePlan

if TYPE_CHECKING:
    from torch import nn


class Scorer:
    """A slide model and a segmenter, loaded once and used for many slides."""

    def __init__(self, bundle: Bundle, segmenter: Bundle, compute: Compute) -> None:
        self.model = bundle.spec(SlideModel)
        self._synthetic = bundle.manifest.synthetic
        with ThreadPoolExecutor(1) as beside:  # each network compiles on one core
            loading = beside.submit(Segmenter, segmenter, compute)
            self._network = load_network(bundle, compute, functools.partial(_build, self.model))
        self._examiner = Examiner(self.model.preprocessing, self.model.bag, loading.result())
        self._work = TileWork(self._tile_logits, self._network.batch_size, compute.threads)

    def check(self, path: Path, hints: SlideHints) -> None:
        """Raise `InputError` if the slide cannot be opened."""
        with suppress(NotColourError), self._examiner.open(path, hints):
            pass

    def with_bag_size(self, size: int) -> Self:
        """A scorer that shares these networks, but draws bags of another size."""
        other = copy.copy(self)
        rules = self.model.bag.model_copy(update={"size": size})
        other._examiner = replace(self._examiner, rules=rules)
        return other

    def score(
        self, path: Path, hints: SlideHints, folder: Path, *, pictures: bool = True
    ) -> SlideResult:
        """Score a slide or a tile folder, and write its files into the empty `folder`."""
        try:
            return self._score(path, hints, folder, pictures)
        except NotColourError as error:
            # Most likely fluorescence, but unseen, so it may be H&E that went unscored.
            return SlideResult(
                status="not_assessable", cause=Cause.NOT_HE, reason=str(error), tissue_unscored=True
            )

    def _score(self, path: Path, hints: SlideHints, folder: Path, pictures: bool) -> SlideResult:
        with self._examiner.open(path, hints) as slide:
            seen = self._examiner.examine(slide, self._work)
            tiles = self._stored(seen.plan, seen.sample, seen.weight)
            result = seen.result
            if result.status == "scored":
                scored = {"bag": tiles.bag.summary(), "numeric_path": self._network.numeric_path}
                result = result.model_copy(update=scored)
            tiles.write(folder / stored.TILES, synthetic=result.synthetic or self._synthetic)
            save_overview(folder, seen.overview, seen.mask)
            if pictures:
                draw_pictures(folder, result, slide, synthetic_model=self._synthetic)
        return result

    def complete(self, path: Path, hints: SlideHints, folder: Path, result: SlideResult) -> None:
        """Score the tiles that the bag left out, for the heatmap alone. The score stays."""
        before = StoredTiles.read(folder / stored.TILES)
        order = np.arange(len(before.unsampled))
        plan = TilePlan(
            before.unsampled,
            before.size_level0,
            before.size_px,
            Counter(),
            order,
            glass=result.glass,
            warmth=result.warmth,
        )
        with self._examiner.open(path, hints) as slide:
            sample = draw_sample(slide, plan, self.model.preprocessing, len(order), self._work)
            tiles = before.joined(self._stored(plan, sample, weight=0))
            with atomic_file(folder / stored.TILES) as draft:
                tiles.write(draft, synthetic=result.synthetic or self._synthetic)
            draw_pictures(folder, result, slide, synthetic_model=self._synthetic)

    def _tile_logits(self, tiles: NDArray[np.uint8]) -> NDArray[np.float32]:
        logits = self._network(central_crop(tiles, self.model.preprocessing))
        if not np.isfinite(logits).all():
            raise FloatingPointError("the network gave a value that is not a number")
        return logits

    def _stored(self, plan: TilePlan, sample: Sample, weight: float) -> StoredTiles:
        indices = sorted(sample.results)
        logits = np.array([sample.results[index] for index in indices], np.float32)
        logits = logits.reshape(len(indices), self.model.architecture.members, 2)
        return StoredTiles(
            coords=plan.coords[indices],
            size_level0=plan.size_level0,
            size_px=plan.size_px,
            bag=Bag(logits[..., 0], logits[..., 1], np.full(len(indices), float(weight))),
            unsampled=np.delete(plan.coords, [*indices, *sample.dropped], axis=0),
        )


def _build(model: SlideModel) -> nn.Module:
    from wsi_msi.network import build_network

    return build_network(model)
