"""What a worker can be asked to do. Tasks carry paths, never pixels, and write only drafts.

The assays are imported where they are used, so that the orchestrator starts without them.
"""

import functools
import shutil
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, Self

from msi_core.bundle import Bundle, open_bundle
from msi_core.errors import InputError
from msi_core.fingerprint import sha256_file
from msi_core.runtime import Compute, Precision
from ngs_msi.result import ReadResult
from ngs_msi.settings import ReadSettings
from wsi_msi.result import SlideResult
from wsi_msi.settings import SlideHints

if TYPE_CHECKING:
    from ngs_msi.caller import Caller
    from ngs_msi.loci import LociList
    from wsi_msi.masks import MaskMaker
    from wsi_msi.scorer import Scorer


class Task[T](Protocol):
    """Anything that can be pickled and performed elsewhere."""

    def perform(self, compute: Compute) -> T: ...


@dataclass(frozen=True)
class Drafted[T]:
    """A result, and the folder that holds its files until the orchestrator stores them."""

    result: T
    draft: Path


@dataclass(frozen=True)
class ModelRef:
    """A bundle, as a worker finds it."""

    folder: Path
    checksum: str

    @classmethod
    def of(cls, bundle: Bundle) -> Self:
        return cls(bundle.folder, bundle.checksum)

    def open(self) -> Bundle:
        bundle = open_bundle(self.folder)
        if bundle.checksum != self.checksum:
            raise InputError(f"the model at {self.folder} changed while the run was under way")
        return bundle


@dataclass(frozen=True)
class SlideJob:
    """A slide, and the models to put it through."""

    path: Path
    hints: SlideHints
    model: ModelRef
    segmenter: ModelRef
    precision: Precision
    scratch: Path

    def scorer(self, compute: Compute) -> Scorer:
        compute = compute.model_copy(update={"precision": self.precision})
        return _scorer(self.model, self.segmenter, compute)


@dataclass(frozen=True)
class ScoreSlide:
    job: SlideJob
    pictures: bool

    def perform(self, compute: Compute) -> Drafted[SlideResult]:
        job, draft = self.job, new_draft(self.job.scratch)
        result = job.scorer(compute).score(job.path, job.hints, draft, pictures=self.pictures)
        return Drafted(result, draft)


@dataclass(frozen=True)
class CompleteHeatmap:
    job: SlideJob
    folder: Path
    result: SlideResult

    def perform(self, compute: Compute) -> Drafted[SlideResult]:
        job, draft = self.job, new_draft(self.job.scratch)
        shutil.copytree(self.folder, draft, dirs_exist_ok=True)
        job.scorer(compute).complete(job.path, job.hints, draft, self.result)
        return Drafted(self.result, draft)


@dataclass(frozen=True)
class CallReads:
    tumor: Path
    normal: Path | None
    loci: Path
    reference: Path | None
    tumor_percent: float | None
    model: ModelRef
    settings: ReadSettings
    precision: Precision
    scratch: Path

    def perform(self, compute: Compute) -> Drafted[ReadResult]:
        draft = new_draft(self.scratch)
        compute = compute.model_copy(update={"precision": self.precision})
        caller = _caller(self.model, self.settings, compute)
        result = caller.call(
            self.tumor,
            self.normal,
            _loci(caller, self.loci, sha256_file(self.loci)),
            reference=self.reference,
            tumor_percent=self.tumor_percent,
            evidence_dir=draft,
        )
        return Drafted(result, draft)


@dataclass(frozen=True)
class SegmentImage:
    path: Path
    hints: SlideHints
    segmenter: ModelRef
    precision: Precision
    mask_file: Path
    overlay_file: Path

    def perform(self, compute: Compute) -> tuple[float, float] | None:
        maker = _mask_maker(
            self.segmenter, compute.model_copy(update={"precision": self.precision})
        )
        return maker.write(self.path, self.hints, self.mask_file, self.overlay_file)


def new_draft(scratch: Path) -> Path:
    """An empty folder. Its name is new, so a task that a cluster restarts meets no remains."""
    draft = scratch / uuid.uuid4().hex
    draft.mkdir(parents=True)
    return draft


@functools.lru_cache(maxsize=1)
def _scorer(model: ModelRef, segmenter: ModelRef, compute: Compute) -> Scorer:
    from wsi_msi.scorer import Scorer

    return Scorer(model.open(), segmenter.open(), compute)


@functools.lru_cache(maxsize=1)
def _caller(model: ModelRef, settings: ReadSettings, compute: Compute) -> Caller:
    from ngs_msi.caller import Caller

    return Caller(model.open(), settings, compute)


@functools.lru_cache(maxsize=1)
def _loci(caller: Caller, path: Path, _checksum: str) -> LociList:
    """By content too, since a cluster's workers outlive a run and its list."""
    return caller.read_loci(path)


@functools.lru_cache(maxsize=1)
def _mask_maker(segmenter: ModelRef, compute: Compute) -> MaskMaker:
    from wsi_msi.masks import MaskMaker

    return MaskMaker(segmenter.open(), compute)
