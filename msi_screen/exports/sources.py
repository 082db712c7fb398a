"""The way from a stored result back to its slide file and its pictures."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from msi_core.errors import InputError, MsiError, describe
from msi_screen.profiles import require_same_profile
from msi_screen.runs.folder import Shelf
from msi_screen.runs.records import AssayResult, Stored
from msi_screen.runs.views import SlideView
from msi_screen.runs.worklist import Worklist
from ngs_msi.result import LENGTHS_PLOT, READS_PLOT
from wsi_msi import stored
from wsi_msi.identity import fingerprint_slide
from wsi_msi.pictures.files import draw_pictures
from wsi_msi.slide import Slide, open_slide

SLIDE_PICTURES = {
    stored.HEATMAP: "The slide, where the model looked, and what it found there",
    stored.TILE_SHEET: "The tiles at both ends of evidence and of attention",
}
READ_PICTURES = {
    LENGTHS_PLOT: "Allele lengths in tumour and normal, at the strongest loci",
    READS_PLOT: "The reads at the same loci",
}


class StaleResultError(MsiError):
    """What was asked for belongs to a result that has since been replaced."""


def slide_folder(worklist: Worklist, slide: SlideView) -> Path:
    """Where the files of this very result lie. A later run may have put another in its place."""
    return _checked_folder(worklist.folder.slides, slide.entry.slide_id, slide.stored, "slide")


def reads_folder(worklist: Worklist, case_id: str) -> Path:
    """The same for a case's sequencing call."""
    call = worklist.results.reads.get(case_id)
    return _checked_folder(worklist.folder.reads, case_id, call, "case")


def _checked_folder[Result: AssayResult](
    shelf: Shelf[Result], name: str, result: Stored[Result] | None, kind: str
) -> Path:
    on_disk = result and shelf.load(name, result.key)
    if on_disk is None:
        raise StaleResultError(f"the result of {kind} {name} has been replaced or removed")
    folder = shelf.folder(name)
    for file in folder.iterdir():
        if file.name in on_disk.files and file.stat().st_size != on_disk.files[file.name]:
            raise MsiError(f"{file} is damaged; run again, which makes that result anew")
    return folder


def given_profile(worklist: Worklist, slide: SlideView) -> Path | None:
    """The ICC profile from the settings that corrected this slide, if one did."""
    return worklist.manifest.settings.hints_for(slide.entry).profile_for(slide.result.vendor or "")


@contextmanager
def open_scored_file(worklist: Worklist, slide: SlideView) -> Iterator[Slide]:
    """Open a slide as the run did. `InputError` if it or its profile has gone or changed."""
    path, settings = slide.entry.path, worklist.manifest.settings
    hints = settings.hints_for(slide.entry)
    with ExitStack() as stack:
        try:
            if slide.stored is None or fingerprint_slide(path) != slide.stored.fingerprint:
                raise InputError(f"the slide file has changed since it was scored ({path})")
            if profile := given_profile(worklist, slide):
                made_with = worklist.folder.slides.provenance(slide.entry.slide_id).settings
                require_same_profile(settings, profile, made_with["icc_profiles"])
            opened = stack.enter_context(
                open_slide(path, hints.model_copy(update={"mpp": slide.result.mpp}))
            )
        except OSError as error:
            gone = f"the slide file has moved or been deleted ({path})"
            raise InputError(describe(error) if path.exists() else gone) from error
        yield opened


def slide_pictures(worklist: Worklist, slide: SlideView) -> dict[str, bytes]:
    """Those of SLIDE_PICTURES that there are, drawn now if the run left them to be."""
    if slide.result.size is None:
        return {}
    folder = slide_folder(worklist, slide)
    if (folder / stored.HEATMAP).exists():
        return _read_present(folder, SLIDE_PICTURES)
    # In a scratch folder, since the run may be read-only, or at work.
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        for name in (stored.TILES, stored.MASK, stored.OVERVIEW):
            shutil.copy(folder / name, scratch)
        opened = None
        with suppress(InputError):  # the heatmap needs only what is stored
            opened = stack.enter_context(open_scored_file(worklist, slide))
        synthetic = worklist.manifest.model.synthetic
        draw_pictures(Path(scratch), slide.result, opened, synthetic_model=synthetic)
        return _read_present(Path(scratch), SLIDE_PICTURES)


def why_unopened(worklist: Worklist, slide: SlideView) -> str:
    """What keeps a slide's tiles from being drawn now, if anything does."""
    try:
        with open_scored_file(worklist, slide):
            return ""
    except InputError as error:
        return str(error)


def read_pictures(worklist: Worklist, case_id: str) -> dict[str, bytes]:
    """Those of READ_PICTURES that there are. A pair that was refused has none."""
    if case_id not in worklist.results.reads:
        return {}
    return _read_present(reads_folder(worklist, case_id), READ_PICTURES)


def _read_present(folder: Path, names: dict[str, str]) -> dict[str, bytes]:
    return {name: (folder / name).read_bytes() for name in names if (folder / name).exists()}
