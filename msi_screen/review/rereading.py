"""Reads a run folder again and again, and each time only what has changed in it."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic_core import to_json

from msi_core.names import file_name_for
from msi_core.progress import Progress, silent
from msi_screen.runs.folder import MANIFEST, RunFolder
from msi_screen.runs.records import AssayResult, Stored
from msi_screen.runs.views import CaseView
from msi_screen.runs.worklist import Results, Worklist

Stamp = tuple[int, int, int] | None
Marks = dict[str, int]
"""By the name of each result's folder, the hash of its stamp, which takes less memory."""


def file_stamp(path: Path | os.DirEntry[str]) -> Stamp:
    """Changes when a file or folder is written or replaced. Stamps compare by age."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino


@dataclass(frozen=True)
class Reading:
    """A worklist, and how its files stood just before they were read."""

    worklist: Worklist
    manifest_stamp: Stamp
    slide_marks: Marks
    read_marks: Marks

    def still_holds(self, view: CaseView) -> bool:
        """Whether the case has this result on disk now. No other case is read."""
        folder, manifest = self.worklist.folder, self.worklist.manifest
        if file_stamp(folder.path / MANIFEST) != self.manifest_stamp and not self._is_asked(view):
            return False
        results = Results()
        results.load_missing(folder, manifest, [view.case])
        return results.view(view.case, manifest).result_id == view.result_id

    def forget(self, view: CaseView) -> None:
        """Have the next reading load this case again, whether or not its folders look changed."""
        self.read_marks[file_name_for(view.case.case_id)] = 0
        for slide in view.case.slides:
            self.slide_marks[file_name_for(slide.slide_id)] = 0

    def _is_asked(self, view: CaseView) -> bool:
        """Whether a new run's manifest has the same model, and the same case with the same keys.

        Its text is searched, since to parse an archive's would keep a reviewer waiting.
        """
        manifest, case = self.worklist.manifest, view.case
        keys = [manifest.slide_keys[slide.slide_id] for slide in case.slides]
        if case.case_id in manifest.read_keys:
            keys.append(manifest.read_keys[case.case_id])
        text = (self.worklist.folder.path / MANIFEST).read_bytes()
        return all(to_json(part) in text for part in (manifest.model, case, *keys))


def read_run(
    folder: RunFolder, earlier: Reading | None = None, progress: Progress = silent
) -> Reading:
    """The folder as it is now. That is `earlier` itself, if nothing has changed."""
    stamp = file_stamp(folder.path / MANIFEST)
    slide_marks, read_marks = _marks(folder.slides.root), _marks(folder.reads.root)
    if earlier and earlier.manifest_stamp == stamp:
        if (earlier.slide_marks, earlier.read_marks) == (slide_marks, read_marks):
            return earlier
        manifest = earlier.worklist.manifest
    else:
        manifest = folder.read_manifest()
    results = Results()
    if earlier:
        known = earlier.worklist.results
        results = Results(
            _unchanged(known.slides, manifest.slide_keys, earlier.slide_marks, slide_marks),
            _unchanged(known.reads, manifest.read_keys, earlier.read_marks, read_marks),
        )
    results.load_missing(folder, manifest, manifest.cases, progress)
    return Reading(Worklist(folder, manifest, results), stamp, slide_marks, read_marks)


def _marks(shelf: Path) -> Marks:
    """A run never edits a result: it puts another folder in its place."""
    with suppress(FileNotFoundError), os.scandir(shelf) as entries:
        return {entry.name: hash(file_stamp(entry)) for entry in entries}
    return {}


def _unchanged[Result: AssayResult](
    results: Mapping[str, Stored[Result]], keys: Mapping[str, str], before: Marks, now: Marks
) -> dict[str, Stored[Result]]:
    kept = {}
    for identifier, stored in results.items():
        name = file_name_for(identifier)
        if stored.key == keys.get(identifier) and name in now and now[name] == before.get(name):
            kept[identifier] = stored
    return kept
