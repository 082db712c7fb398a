"""Where things lie in a run folder, and how they get there."""

import io
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import filelock
from pydantic import BaseModel, ValidationError

from msi_core import atomic
from msi_core.errors import InputError
from msi_core.names import file_name_for
from msi_core.resources import VERSION
from msi_screen.runs.records import FORMAT_VERSION, AssayResult, Manifest, Provenance, Stored
from ngs_msi.result import ReadResult
from wsi_msi.result import SlideResult

MANIFEST = "run.json"
LEDGER = "decisions.sqlite"
SLIDES_TABLE, CASES_TABLE, NGS_TABLE = "slides.csv", "cases.csv", "ngs.csv"
SKIPPED_TABLE, SUMMARY = "skipped.csv", "summary.html"
DERIVED = (SLIDES_TABLE, CASES_TABLE, NGS_TABLE, SKIPPED_TABLE, SUMMARY)

_RESULT = "result.json"
_LOCK = ".run.lock"
_KEY_IN_NAME = 16


@dataclass(frozen=True)
class Shelf[Result: AssayResult]:
    """The results of one assay: a folder for each ID, and a history of those it replaced."""

    root: Path
    history: Path
    scratch: Path
    record: type[Stored[Result]]

    def folder(self, identifier: str) -> Path:
        return Path(self._place(identifier))

    def _place(self, identifier: str) -> str:
        """As text, since making paths would be a third of the cost of opening an archive."""
        return f"{self.root}/{file_name_for(identifier)}"

    def load(self, identifier: str, key: str) -> Stored[Result] | None:
        """The stored result, if it is there and was made from what `key` stands for."""
        return self._read(self._place(identifier), identifier, key)

    def provenance(self, identifier: str) -> Provenance:
        """What made the stored result."""
        content = json.loads((self.folder(identifier) / _RESULT).read_bytes())
        return Provenance.model_validate(content["provenance"])

    def find(self, identifier: str, key: str) -> tuple[Stored[Result], Path | None] | None:
        """Like `load`, but its files must be whole. With its folder, if that is in the history."""
        if stored := self._whole(self._place(identifier), identifier, key):
            return stored, None
        history = f"{self.history}/{file_name_for(identifier)}"
        if not os.path.isdir(history):  # noqa: PTH112
            return None
        for folder in sorted(Path(history).glob(f"{key[:_KEY_IN_NAME]}-*")):
            stored = self._whole(folder, identifier, key)
            if stored and not stored.failed:
                return stored, folder
        return None

    def reuse(self, identifier: str, key: str) -> Stored[Result] | None:
        """Like `find`, and what is found in the history comes back from it."""
        stored, in_history = self.find(identifier, key) or (None, None)
        if in_history:
            self._publish(in_history, identifier)
        return stored

    def every_result(self, identifier: str) -> list[Stored[Result]]:
        """The stored result and those of the history, latest first."""
        folders = [self.folder(identifier), *(self.history / file_name_for(identifier)).glob("*")]
        found = {folder: stored for folder in folders if (stored := self._read(folder))}
        by_age = sorted(found, key=lambda folder: -(folder / _RESULT).stat().st_mtime_ns)
        return [found[folder] for folder in by_age]

    def store(
        self, stored: Stored[Result], provenance: Provenance, draft: Path | None
    ) -> Stored[Result]:
        """Make `draft`, with the files in it, the folder of this result. A failure has none."""
        draft = draft or self.scratch / uuid.uuid4().hex
        draft.mkdir(parents=True, exist_ok=True)
        sizes = {file.name: file.stat().st_size for file in sorted(draft.iterdir())}
        sizes.pop(_RESULT, None)
        stored = stored.model_copy(update={"files": sizes})
        content = {
            "format_version": FORMAT_VERSION,
            "product_version": VERSION,
            **stored.model_dump(mode="json"),
            "provenance": provenance.model_dump(mode="json"),
        }
        (draft / _RESULT).write_text(json.dumps(content, indent=1), encoding="utf-8")
        self._publish(draft, stored.id)
        return stored

    def _publish(self, draft: Path, identifier: str) -> None:
        folder = self.folder(identifier)
        old = self._read(folder)
        name = f"{old.key[:_KEY_IN_NAME] if old else 'damaged'}-{uuid.uuid4().hex[:8]}"
        atomic.publish_folder(draft, folder, keep_old_as=self.history / folder.name / name)

    def _whole(self, folder: str | Path, identifier: str, key: str) -> Stored[Result] | None:
        stored = self._read(folder, identifier, key)
        try:
            for name, size in stored.files.items() if stored else ():
                if os.stat(f"{folder}/{name}").st_size != size:  # noqa: PTH116
                    return None
        except FileNotFoundError:
            return None
        return stored

    def _read(self, folder: str | Path, *wanted: str) -> Stored[Result] | None:
        try:
            with io.FileIO(f"{folder}/{_RESULT}") as file:
                stored = self.record.model_validate_json(file.readall())
        except FileNotFoundError, NotADirectoryError, ValidationError:
            return None
        return stored if not wanted or wanted == (stored.id, stored.key) else None


class RunFolder:
    """One run's folder. Only the holder of `exclusive()` changes its results."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.scratch = self.path / ".scratch"
        """Where workers write. Nothing in it is trusted."""
        self.slides = self._shelf("slides", Stored[SlideResult])
        self.reads = self._shelf("reads", Stored[ReadResult])

    def _shelf[Result: AssayResult](self, name: str, record: type[Stored[Result]]) -> Shelf[Result]:
        return Shelf(self.path / name, self.path / "history" / name, self.scratch, record)

    def read_manifest(self) -> Manifest:
        file = self.path / MANIFEST
        if not file.is_file():
            raise InputError(f"{self.path} is not a run folder: it has no {MANIFEST}")
        try:
            manifest = Manifest.model_validate_json(file.read_bytes())
        except ValidationError as error:
            self.earlier_case_ids()  # which names a newer version, if that is the cause
            raise InputError(
                f"{file} is damaged; run again, which keeps every result and decision"
            ) from error
        self._require_known(manifest.format_version)
        return manifest

    def begin(self, manifest: Manifest) -> None:
        """Start a run. One that is killed must not leave the last one's answers."""
        with self.tables_lock():
            atomic.remove_drafts(self.path)
            for name in DERIVED:
                (self.path / name).unlink(missing_ok=True)
            self.write_manifest(manifest)

    def write_manifest(self, manifest: Manifest) -> None:
        atomic.write_text(self.path / MANIFEST, manifest.model_dump_json())

    def earlier_case_ids(self) -> set[str]:
        """The cases of the run before, if any. Refuses a folder that is not ours to write in."""
        try:
            content = json.loads((self.path / MANIFEST).read_bytes(), object_hook=_case_as_id)
            earlier = _Outline.model_validate(content)
        except FileNotFoundError, ValueError:
            ours = (MANIFEST, *DERIVED, "slides", "reads", "history")
            taken = [name for name in ours if (self.path / name).exists()]
            # A stored result shows that the folder is ours, and only its manifest is lost.
            if taken and not any(self.path.glob(f"*/*/{_RESULT}")):
                raise InputError(
                    f"{self.path} holds {taken[0]} but is not a run folder; name a new folder"
                ) from None
            return set()
        self._require_known(earlier.format_version)
        return earlier.cases

    def _require_known(self, format_version: int) -> None:
        if format_version > FORMAT_VERSION:
            raise InputError(f"{self.path} was written by a newer msi-screen; upgrade to open it")

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Hold the folder for one run. The system frees the lock of a run that dies."""
        lock = filelock.FileLock(self.path / _LOCK)
        try:
            lock.acquire(timeout=0.5)  # `is_busy` holds it for a moment
        except filelock.Timeout as error:
            raise InputError(f"another run is at work in {self.path}; wait for it") from error
        try:
            shutil.rmtree(self.scratch, ignore_errors=True)
            yield
        finally:
            shutil.rmtree(self.scratch, ignore_errors=True)
            lock.release()

    def is_busy(self) -> bool:
        """Whether a run is at work here now."""
        try:
            with filelock.FileLock(self.path / _LOCK, timeout=0.1):
                return False
        except filelock.Timeout:
            return True
        except OSError:  # a read-only copy
            return False

    def tables_lock(self) -> filelock.BaseFileLock:
        """Held while the tables are written, by a run or by the review page."""
        return filelock.FileLock(self.path / ".tables.lock")


def _case_as_id(values: dict[str, object]) -> object:
    """Drops the rest of each case as it is parsed, or an archive's would all be held at once."""
    return values["case_id"] if {"case_id", "patient_id"} <= values.keys() else values


class _Outline(BaseModel):
    """The part of `run.json` that the next run needs, and that every version has."""

    format_version: int
    cases: set[str] = set()
