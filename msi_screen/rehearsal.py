"""`run --dry-run`: checks the inputs, and estimates time and disk. The run folder is untouched."""

import statistics
import tempfile
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from msi_core.outcomes import Failed
from msi_core.progress import Progress, silent
from msi_core.runtime import Compute
from msi_core.threads import usable_cores
from msi_screen.inputs import Inputs
from msi_screen.planning.assay import AssayPlan
from msi_screen.planning.plan import Plan
from msi_screen.profiles import unused_profile_notices
from msi_screen.runs.records import AssayResult
from msi_screen.settings import RunSettings
from msi_screen.work.dispatch import Dispatcher
from msi_screen.work.tasks import CallReads, SlideJob

_SLIDES_TIMED = 5
_TILES_TIMED = 32


@dataclass(frozen=True)
class Estimate:
    """The work that `run` has left to do."""

    cases: int
    slides_to_score: int
    pairs_to_call: int
    reused: int
    faults: dict[str, str]
    """Each input that would fail, with the cause."""
    skipped: dict[str, str]
    core_seconds: float
    """For the slides: up to five are tried on a few tiles, and the rest are taken as alike."""
    disk_mb: float
    notices: list[str]

    @property
    def seconds_here(self) -> float:
        return self.core_seconds / usable_cores()


def dry_run(
    inputs: Inputs,
    out: str | Path,
    settings: RunSettings | None = None,
    *,
    progress: Progress = silent,
) -> Estimate:
    """Check what `run` would be given, and open every slide and read file that it would."""
    settings = (settings or RunSettings()).model_copy(update={"scheduler": None, "cluster": None})
    plan = Plan(inputs, Path(out), settings, progress)
    manifest = plan.manifest
    slides = _undone(plan.slides, manifest.slide_keys)
    pairs = _undone(plan.reads, manifest.read_keys)
    faults = {name: plan.slides.sources[name].fault for name in slides}
    with closing(Dispatcher(settings, progress)) as dispatcher:
        present = [name for name in slides if not faults[name]]
        opened = dispatcher.each("Opening slides", present, lambda n: _Open(plan.slides.job(n)))
        faults |= {name: outcome.reason for name, outcome in opened if outcome}
        sound = [name for name in slides if not faults[name]]
        checked = dispatcher.each("Opening reads", pairs, lambda n: _OpenPair(plan.reads.task(n)))
        faults |= {f"reads of {name}": outcome.reason for name, outcome in checked if outcome}
        timed = sound[:: len(sound) // _SLIDES_TIMED + 1]
        pictures = settings.pictures == "always"
        tried = dispatcher.each("Timing", timed, lambda n: _Try(plan.slides.job(n), pictures))
        costs = [cost for _, cost in tried if not isinstance(cost, Failed)] or [(0.0, 0.0)]
    seconds, megabytes = (len(sound) * statistics.fmean(cost) for cost in zip(*costs, strict=True))
    return Estimate(
        cases=len(manifest.cases),
        slides_to_score=len(slides),
        pairs_to_call=len(pairs),
        reused=len(manifest.slide_keys) + len(manifest.read_keys) - len(slides) - len(pairs),
        faults={name: fault for name, fault in faults.items() if fault},
        skipped=manifest.skipped,
        core_seconds=seconds,
        disk_mb=megabytes,
        notices=plan.notices + unused_profile_notices(settings, plan.slides.entries.values()),
    )


def _undone[Result: AssayResult](plan: AssayPlan[Result], keys: dict[str, str]) -> list[str]:
    """A failure that is no longer tried counts too, so that its cause is listed."""

    def is_done(name: str) -> bool:
        found = plan.shelf.find(name, keys[name])
        return found is not None and not found[0].failed and plan.is_settled(found[0])

    return [name for name in keys if not is_done(name)]


@dataclass(frozen=True)
class _Open:
    job: SlideJob

    def perform(self, compute: Compute) -> None:
        self.job.scorer(compute).check(self.job.path, self.job.hints)


@dataclass(frozen=True)
class _OpenPair:
    task: CallReads

    def perform(self, compute: Compute) -> None:
        from ngs_msi.alignments import check_alignments

        for path in filter(None, (self.task.tumor, self.task.normal)):
            check_alignments(path, self.task.reference)


@dataclass(frozen=True)
class _Try:
    """Scores two small bags of different sizes. The difference is the cost of the tiles."""

    job: SlideJob
    pictures: bool

    def perform(self, compute: Compute) -> tuple[float, float]:
        job, scorer = self.job, self.job.scorer(compute)
        seconds, tiles = [], []
        for size in (1, _TILES_TIMED // 4, _TILES_TIMED):  # the first only warms the caches
            with tempfile.TemporaryDirectory() as name:
                started = time.process_time()
                result = scorer.with_bag_size(size).score(
                    job.path, job.hints, Path(name), pictures=self.pictures
                )
                seconds.append(time.process_time() - started)
                tiles.append(result.tiles)
                megabytes = sum(file.stat().st_size for file in Path(name).iterdir()) / 1e6
        per_tile = max(seconds[2] - seconds[1], 0) / max(tiles[2] - tiles[1], 1)
        untried = min(result.tiles + result.unsampled, scorer.model.bag.size) - result.tiles
        return seconds[2] + per_tile * untried, megabytes
