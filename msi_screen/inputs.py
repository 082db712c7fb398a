"""Turns the slides, folders and sheets that a user names into cases."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msi_core.errors import InputError, listed, refuse_faults
from msi_core.tables import TABLE_SUFFIXES
from msi_core.text import plain_text
from msi_screen.cases import Case, SlideEntry
from msi_screen.settings import RunSettings
from wsi_msi.formats import PICTURE_SUFFIXES, slide_id_of
from wsi_msi.identity import companions, dicom_series, is_dicom, mirax_file_of

# What lies beside slides. Any other file is tried as a slide, and so gets a row.
_OTHER_SUFFIXES = (
    TABLE_SUFFIXES
    | {".bai", ".bam", ".bed", ".crai", ".cram", ".fa", ".fai", ".list"}
    | {".geojson", ".h5", ".icc", ".icm", ".ndpa", ".opt", ".qpdata", ".qpproj", ".xml"}
    | {".db", ".docx", ".html", ".ini", ".json", ".log", ".md", ".md5", ".pdf", ".sha256"}
    | {".yaml", ".yml"}
)
# At the root of a disk or share. They cannot be read, or hold deleted and earlier copies.
_SYSTEM_FOLDERS = {
    *("lost+found", "system volume information", "$recycle.bin"),
    *("#recycle", "#snapshot", "~snapshot", "@eadir"),
}

type Inputs = str | Path | Iterable[str | Path]
"""A slide, folder or case sheet, or several."""


@dataclass
class Found:
    """Every case, and every file that was seen and left out."""

    cases: list[Case] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)


def input_paths(inputs: Inputs) -> list[Path]:
    """Each input once, in order, as an absolute path that a run can record."""
    given = [inputs] if isinstance(inputs, str | Path) else inputs
    paths = list(dict.fromkeys(Path(path).absolute() for path in given))
    for path in paths:
        _require_utf8(path)
    return paths


def gather_inputs(
    inputs: Inputs, settings: RunSettings, out: Path, *, pictures: bool = False
) -> Found:
    """Read sheets and search folders, but never the folder `out`.

    With `pictures`, PNG and JPEG files in a folder count as slides.
    """
    paths = input_paths(inputs)
    found = Found()
    search = _FolderSearch(found.skipped, out, pictures)
    slides: dict[Path, str] = {}
    for path in paths:
        if not os.path.lexists(path):
            raise InputError(f"{path} does not exist")
        path = mirax_file_of(path) or path
        if path.is_dir():
            slides.update(search.slides_in(path))
        elif path.suffix.lower() in TABLE_SUFFIXES:
            found.cases += _sheet_cases(path, settings)
        elif not (is_dicom(path) and slides.keys() & companions(path)):
            slides[path] = slide_id_of(path)
    for path, name in slides.items():
        slide_id = plain_text(name)
        entry = SlideEntry(slide_id=slide_id, path=path)
        found.cases.append(Case(case_id=slide_id, patient_id=slide_id, slides=(entry,)))
    if not found.cases:
        raise InputError(
            f"found no slide in {', '.join(map(str, paths))} ({len(found.skipped)} other files); "
            "a folder of ready tiles goes in the tiles column of a case sheet"
        )
    refuse_faults("the input", _clashes(found.cases))
    return found


def _sheet_cases(path: Path, settings: RunSettings) -> list[Case]:
    cases = settings.read_cases(path, check=_clashes)
    if not any(case.slides or case.tumor_bam or case.outside_result for case in cases):
        raise InputError(
            f"{path} gives no case a slide, tiles, tumor_bam or outside_result; rename the column "
            "that holds them, or name it in the setting `columns: {slide: HEADER}`. A table that "
            "only adds labels or clinical columns goes in the setting clinical_table"
        )
    return cases


class _FolderSearch:
    """Walks folders, following links but entering no folder twice."""

    def __init__(self, skipped: dict[str, str], out: Path, pictures: bool) -> None:
        self._skipped = skipped
        self._out = out.resolve()
        self._entered: set[Path] = set()
        self._others = _OTHER_SUFFIXES if pictures else _OTHER_SUFFIXES | PICTURE_SUFFIXES

    def slides_in(self, folder: Path) -> Iterator[tuple[Path, str]]:
        """Each slide's file and ID."""
        if folder.resolve() in self._entered:
            return
        self._entered.add(folder.resolve())
        try:
            paths = sorted(folder.iterdir())
        except OSError as error:
            raise InputError(f"cannot search {folder}: {error.strerror}") from error
        series = dicom_series(folder)
        for files in series:
            alone = len(series) == 1 and len(files) > 1
            yield files[0], folder.resolve().name if alone else slide_id_of(files[0])
        parts = {file for files in series for file in files}
        for path in paths:
            if path not in parts and path.suffix.lower() in (".mrxs", ".vms", ".vmu"):
                parts |= {path.with_suffix(""), *companions(path)}
        for path in paths:
            if path in parts:
                continue
            if why := self._why_skipped(path):
                self._skipped[_printable(str(path))] = why
            elif not path.is_dir():
                yield path, slide_id_of(path)
            elif path.resolve() != self._out:
                yield from self.slides_in(path)

    def _why_skipped(self, path: Path) -> str | None:
        if path.name.startswith("."):
            return "hidden"
        if path.name.lower() in _SYSTEM_FOLDERS:
            return "a folder of the file system's own"
        _require_utf8(path)
        if path.name == "DICOMDIR" or (path.suffix.lower() in self._others and not path.is_dir()):
            return "not a slide format"
        return None


def _require_utf8(path: Path) -> None:
    if (shown := _printable(str(path))) != str(path):
        raise InputError(f"the path {shown} is not UTF-8; rename the part that shows a ?")


def _printable(name: str) -> str:
    return name.encode(errors="replace").decode()


def _clashes(cases: Sequence[Case]) -> list[str]:
    """One ID for two things would give one of them the other's result."""
    holders = defaultdict(list)
    for case in cases:
        for slide in case.slides:
            holders[slide.slide_id].append((slide.path, case.case_id))
    faults = []
    for slide_id, uses in holders.items():
        if len(uses) == 1:
            continue
        if len({path for path, _ in uses}) > 1:
            faults.append(
                f"{listed([path for path, _ in uses])} would share the slide ID "
                f"'{slide_id}'; rename one, or tell them apart in a sheet's slide_id column"
            )
        else:
            names = listed([case_id for _, case_id in uses])
            faults.append(f"{uses[0][0]} is listed more than once, under case {names}")
    return faults or [
        f"case {case_id} is in more than one input; a table that only adds labels or clinical "
        "columns goes in the setting clinical_table"
        for case_id, count in Counter(case.case_id for case in cases).items()
        if count > 1
    ]
