"""Writes a run's cases in one format, a file for each case or slide."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from pydantic_core import to_json

from msi_core import atomic
from msi_core.errors import InputError, MsiError, describe, refuse_faults
from msi_core.names import file_name_for
from msi_core.progress import Progress, silent
from msi_screen.exports.fhir import case_bundle
from msi_screen.exports.formats import Format
from msi_screen.exports.qupath import slide_geojson, why_no_geojson
from msi_screen.exports.report import case_report
from msi_screen.exports.score_chart import ScoreChart
from msi_screen.runs.folder import RunFolder
from msi_screen.runs.views import CaseView, SlideView
from msi_screen.runs.worklist import Worklist, load_worklist
from msi_screen.triage import Triage

SUFFIXES = {Format.REPORT: ".html", Format.QUPATH: ".geojson", Format.FHIR: ".fhir.json"}


@dataclass(frozen=True)
class Document:
    """One file of an export, not yet made."""

    name: str
    make: Callable[[], str]
    why_not: str | None = None
    """Why there can be no such file. That is an answer, not a fault."""


@dataclass
class Exported:
    """What became of each file. The reasons are by file name."""

    written: list[Path] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)


def export_run(
    run: str | Path,
    form: Format | str,
    out: str | Path,
    *,
    cases: Collection[str] = (),
    triages: Collection[Triage] = (),
    cropped: bool = True,
    progress: Progress = silent,
) -> Exported:
    """Export a run into the folder `out`, replacing earlier exports of the same cases.

    Args:
        cases: Only the cases with these IDs. By default, all.
        triages: Only the cases with one of these triages. By default, all.
        cropped: False for images that QuPath imported with `--no-crop`.
    """
    if form not in list(Format):
        raise InputError(f"'{form}' is not a format; use one of: {', '.join(Format)}")
    folder, form = Path(out), Format(form)
    atomic.require_writable(folder)
    if folder.resolve() == Path(run).resolve():
        raise InputError(f"{folder} is the run itself; name another folder with --out")
    # Only a report sets a case among the others.
    worklist = _read(run, cases, whole=form is Format.REPORT or not cases, progress=progress)
    folder.mkdir(parents=True, exist_ok=True)
    views = [worklist.by_id[case] for case in dict.fromkeys(cases)] or worklist.cases
    views = [view for view in views if not triages or view.triage in triages]
    chart = ScoreChart(worklist)
    exported = Exported()
    for done, view in enumerate(views, 1):
        for document in documents(worklist, view, form, chart, cropped=cropped):
            _write(document, folder, exported)
        progress("Exporting", done, len(views))
    return exported


def _read(run: str | Path, cases: Collection[str], *, whole: bool, progress: Progress) -> Worklist:
    """The whole run, or only these cases of it. Refuses one that it does not have."""
    folder = RunFolder(Path(run))
    manifest = folder.read_manifest()
    known = {case.case_id: case for case in manifest.cases}
    refuse_faults(run, [f"it has no case {case}" for case in cases if case not in known])
    if not whole:
        manifest = manifest.model_copy(update={"cases": tuple(known[name] for name in set(cases))})
    return load_worklist(folder, manifest, progress)


def documents(
    worklist: Worklist, view: CaseView, form: Format, chart: ScoreChart, *, cropped: bool = True
) -> Iterator[Document]:
    """A case's files in one format. QuPath's are one for each slide, in the slides' order."""

    def name(identifier: str) -> str:
        return file_name_for(identifier) + SUFFIXES[form]

    def geojson(slide: SlideView) -> str:
        return to_json(slide_geojson(worklist, view, slide, cropped=cropped)).decode()

    def bundle() -> str:
        return to_json(case_bundle(view), indent=1).decode()

    if form is Format.QUPATH:
        for slide in view.slides:
            yield Document(
                name(slide.entry.slide_id), partial(geojson, slide), why_no_geojson(slide)
            )
    elif form is Format.FHIR:
        yield Document(name(view.case.case_id), bundle)
    else:
        yield Document(name(view.case.case_id), partial(case_report, worklist, view, chart))


def _write(document: Document, folder: Path, exported: Exported) -> None:
    path = folder / document.name
    earlier = "; the file there is from an earlier export" if path.exists() else ""
    if document.why_not:
        exported.left_out[document.name] = document.why_not + earlier
        return
    try:
        text = document.make()
    except (MsiError, OSError) as error:  # one damaged result must not cost the others
        exported.failed[document.name] = describe(error) + earlier
        return
    try:
        atomic.write_text(path, text)
    except OSError as error:  # as on a full disk, where the others would fail too
        raise MsiError(
            f"cannot write {path}: {error.strerror}. Files already there are whole; "
            "make room, and export again"
        ) from error
    exported.written.append(path)
