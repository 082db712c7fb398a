"""Fills the tile cache on the workers of `run`, so that a crash or a hang costs one slide."""

import functools
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from msi_core import atomic
from msi_core.bundle import open_bundle
from msi_core.outcomes import Failed
from msi_core.progress import Progress, silent
from msi_core.runtime import Compute
from msi_core.training.team import own_cores, share_lots
from msi_screen.settings import WorkSettings
from msi_screen.slide_training.recipe import SlideRecipe
from msi_screen.work.dispatch import Dispatcher
from msi_screen.work.tasks import ModelRef
from wsi_msi.settings import BagRules, Preprocessing
from wsi_msi.training.slide.tile_cache import CachedSlide, SlideSource, TileCache

_MOST_SLIDES_AT_ONCE = 16


def cache_slides(
    sources: Sequence[SlideSource],
    preprocessing: Preprocessing,
    rules: BagRules,
    recipe: SlideRecipe,
    cache: Path,
    stage: str,
    progress: Progress,
) -> list[CachedSlide]:
    """Each source's slide, in order. Workers start only for those that the cache lacks."""
    segmenter = open_bundle(recipe.segmenter, "segmenter")
    tiles = TileCache(cache, preprocessing, rules, segmenter)
    atomic.require_writable(tiles.folder)  # a worker would blame each slide for it
    cores = own_cores()
    workers = min(cores, _MOST_SLIDES_AT_ONCE)
    work = WorkSettings(
        workers=workers, threads=cores // workers, device="cpu", timeout_s=recipe.timeout_s
    )
    # A worker that is killed cannot remove its draft, so all of them lie in a folder of ours.
    with (
        atomic.draft_folder(tiles.folder) as scratch,
        closing(Dispatcher(work, silent)) as dispatcher,
    ):
        job = _Job(
            cache.absolute(), preprocessing, rules, ModelRef.of(segmenter), scratch.absolute()
        )

        def examine(lot: Sequence[SlideSource]) -> Iterator[tuple[int, CachedSlide]]:
            lacking = []
            for place, source in enumerate(lot):
                if slide := tiles.find(source):
                    yield place, slide
                else:
                    lacking.append(place)
            for place, outcome in dispatcher.each(stage, lacking, lambda at: _Tile(job, lot[at])):
                yield (
                    place,
                    CachedSlide.failure(outcome.reason) if isinstance(outcome, Failed) else outcome,
                )

        return share_lots(examine, sources, stage, progress)


@dataclass(frozen=True)
class _Job:
    cache: Path
    preprocessing: Preprocessing
    rules: BagRules
    segmenter: ModelRef
    scratch: Path


@dataclass(frozen=True)
class _Tile:
    job: _Job
    source: SlideSource

    def perform(self, compute: Compute) -> CachedSlide:
        return _tile_cache(self.job, compute.threads).get(self.source, self.job.scratch)


@functools.lru_cache(maxsize=1)
def _tile_cache(job: _Job, threads: int) -> TileCache:
    return TileCache(job.cache, job.preprocessing, job.rules, job.segmenter.open(), threads)
