"""Examines each slide once, as scoring would, and keeps its bag of tiles on disk."""

from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from msi_core import atomic
from msi_core.bundle import Bundle
from msi_core.errors import InputError
from msi_core.fingerprint import digest, sha256_file
from msi_core.records import Record
from msi_core.runtime import Compute
from wsi_msi.examination import Examiner
from wsi_msi.reading.source import blaming_the_file
from wsi_msi.result import SlideResult
from wsi_msi.sampling import TileWork
from wsi_msi.segmenter.segment import Segmenter
from wsi_msi.settings import RULES_VERSION, BagRules, Preprocessing, SlideHints

_TILES_A_WRITE = 16


@dataclass(frozen=True)
class SlideSource:
    """A slide or a tile folder, and what is known of it before it is opened."""

    path: Path
    fingerprint: str
    hints: SlideHints


class CachedSlide(Record):
    """An examined slide. Its tiles lie in a file of bare pixels, so any of them is one read."""

    file: Path
    result: SlideResult
    weight: float
    """How many of the slide's tiles each kept one stands for."""
    side_px: int
    key: str
    """The hash of the kept pixels, by which features and checkpoints are named."""

    @classmethod
    def failure(cls, reason: str) -> Self:
        """A slide that could not be examined, and so has no tiles."""
        result = SlideResult(status="failed", reason=reason)
        return cls(file=Path(), result=result, weight=0, side_px=0, key="")

    def read(self, rows: NDArray[np.int64]) -> NDArray[np.uint8]:
        """Some tiles, with axes (tile, row, column, channel)."""
        shape = (self.result.tiles, self.side_px, self.side_px, 3)
        return np.array(np.memmap(self.file, np.uint8, "r", shape=shape)[rows])

    def is_whole(self) -> bool:
        expected_bytes = self.result.tiles * self.side_px**2 * 3
        return self.file.is_file() and self.file.stat().st_size >= expected_bytes


class TileCache:
    """Entries are named by all that decides them, so recipes and reruns can share one folder."""

    def __init__(
        self,
        folder: Path,
        preprocessing: Preprocessing,
        rules: BagRules,
        segmenter: Bundle,
        threads: int = 1,
    ) -> None:
        self.folder = folder / "tiles"
        self._preprocessing, self._rules, self._segmenter = preprocessing, rules, segmenter
        self._compute = Compute(threads=threads, device="cpu")
        # The network applies the mean and deviation, which are measured on these very tiles.
        look = preprocessing.model_dump(mode="json", exclude={"mean", "std"})
        self._key = digest(RULES_VERSION, look, rules.model_dump(mode="json"), segmenter.checksum)

    def find(self, source: SlideSource) -> CachedSlide | None:
        """The slide, if it was examined earlier. This does not open it."""
        file = self._file(source)
        record = file.with_suffix(".json")
        if not record.is_file():
            return None
        slide = CachedSlide.model_validate_json(record.read_bytes())
        slide = slide.model_copy(update={"file": file})  # the cache may have been moved
        return slide if slide.is_whole() else None

    def get(self, source: SlideSource, scratch: Path | None = None) -> CachedSlide:
        """The slide, examined now or earlier. One that cannot be read is `failed`, and not kept.

        Until they are whole, its pixels lie in `scratch`, which must be on the cache's disk.
        """
        if slide := self.find(source):
            return slide
        file = self._file(source)
        self.folder.mkdir(parents=True, exist_ok=True)
        with atomic.draft_folder(scratch or self.folder) as draft:
            try:
                slide = self._examine(source, draft / file.name)
            except InputError as error:
                return CachedSlide.failure(str(error))
            slide = slide.model_copy(update={"file": slide.file.replace(file)})
        atomic.write_text(file.with_suffix(".json"), slide.model_dump_json())
        return slide

    @cached_property
    def _examiner(self) -> Examiner:
        segmenter = Segmenter(self._segmenter, self._compute)
        return Examiner(self._preprocessing, self._rules, segmenter)

    def _file(self, source: SlideSource) -> Path:
        hints = source.hints
        profiles = {name: sha256_file(path) for name, path in hints.icc_profiles.items()}
        known = hints.model_dump(mode="json") | {"icc_profiles": profiles}
        return self.folder / f"{digest(self._key, source.fingerprint, known)}.pixels"

    def _examine(self, source: SlideSource, file: Path) -> CachedSlide:
        with ExitStack() as stack:
            # A fault in the slide costs one slide. One in writing the cache must end training.
            with blaming_the_file("it cannot be opened"):
                slide = stack.enter_context(self._examiner.open(source.path, source.hints))
            draft = stack.enter_context(atomic.atomic_file(file))
            pixels = stack.enter_context(draft.open("wb"))

            def keep(tiles: NDArray[np.uint8]) -> NDArray[np.bool_]:
                pixels.write(tiles.tobytes())
                return np.ones(len(tiles), bool)

            # With one thread, the tiles are always written in the same order.
            seen = self._examiner.examine(slide, TileWork(keep, _TILES_A_WRITE, threads=1))
        return CachedSlide(
            file=file,
            result=seen.result,
            weight=seen.weight,
            side_px=seen.plan.size_px,
            key=sha256_file(file),
        )
