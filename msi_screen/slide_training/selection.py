"""Chooses the cases of a sheet that can be trained on, and says why the others cannot."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from scipy.cluster.hierarchy import DisjointSet

from msi_core.errors import InputError, describe, refuse_faults
from msi_core.fingerprint import digest
from msi_core.labels import Label, is_definite
from msi_core.progress import Progress
from msi_core.tables import is_missing
from msi_core.training.team import share_out
from msi_screen.cases import Case, SlideEntry
from msi_screen.columns import carried_cell
from msi_screen.gleason import grade_outside
from msi_screen.profiles import check_profiles
from msi_screen.slide_training.recipe import Exclusions, SlideRecipe
from wsi_msi.identity import fingerprint_slide, slide_in_folder
from wsi_msi.training.slide.tile_cache import SlideSource


@dataclass(frozen=True)
class Specimen:
    """A labelled case, with the slides that count for it."""

    case: Case
    sources: tuple[SlideSource, ...]
    patient: str = ""
    """Made from content, and the same for patients who share a slide file."""

    @property
    def positive(self) -> bool:
        return self.case.label is Label.MSI_H

    @property
    def content(self) -> str:
        """Orders cases without their names, so that renaming them changes no result."""
        return digest([source.fingerprint for source in self.sources])


@dataclass
class Omissions:
    """The cases that were left out, and what else the user should know."""

    reasons: dict[str, str] = field(default_factory=dict)
    """By case: a short reason, by which they are counted."""
    details: dict[str, str] = field(default_factory=dict)
    """By case: what was wrong with its slides, even if it was kept."""
    copies: int = 0
    """Slides that another case holds too."""
    failed_slides: int = 0

    def note(self, case: Case, detail: str) -> None:
        self.details[case.case_id] = "; ".join(
            filter(None, [self.details.get(case.case_id), detail])
        )


def cell(case: Case, column: str) -> str:
    """A case's value in one of the sheet's own columns, under any usual header; or blank."""
    return carried_cell(case.carried, column)


def require_column(cases: Sequence[Case], column: str, setting: str) -> None:
    """Refuse a setting that names a column in which some case has no value."""
    _require_some(cases, column, setting)
    blank = [case.case_id for case in cases if not cell(case, column)]
    refuse_faults(setting, [f"case {case_id} has no {column}" for case_id in blank])


def _require_some(cases: Sequence[Case], column: str, setting: str) -> None:
    if not any(cell(case, column) for case in cases):
        raise InputError(f"{setting} names the column '{column}', which is absent or empty")


def linked_groups(keys: Sequence[Iterable[Hashable]]) -> list[int]:
    """For each item, the first item that a chain of shared keys joins it to."""
    groups = DisjointSet(range(len(keys)))
    holders: dict[Hashable, int] = {}
    for index, own in enumerate(keys):
        for key in own:
            groups.merge(index, holders.setdefault(key, index))
    first: dict[Hashable, int] = {}
    return [first.setdefault(groups[index], index) for index in range(len(keys))]


def select(
    cases: Sequence[Case], recipe: SlideRecipe, omissions: Omissions, progress: Progress
) -> list[Specimen]:
    """The cases that pass the recipe's exclusions, in an order that their content fixes."""
    # The default's column need not exist, but a mistyped one must not let its slides in.
    for column in sorted(recipe.exclude.where.keys() - Exclusions().where.keys()):
        _require_some(cases, column, "exclude.where")
    check_profiles(recipe.reading, cases)
    eligible = []
    for case in cases:
        if reason := _reason_in_sheet(case, recipe.exclude):
            omissions.reasons[case.case_id] = reason
        else:
            eligible.append(case)
    found = share_out(lambda c: _find_slides(c, recipe), eligible, "Finding slides", progress)
    specimens = []
    for specimen, faults in found:
        for fault in faults:
            omissions.note(specimen.case, fault)
            omissions.failed_slides += 1
        if specimen.sources:
            specimens.append(specimen)
        else:
            omissions.reasons[specimen.case.case_id] = "slide failed"
    specimens = _link_patients(sorted(specimens, key=lambda s: (s.content, s.case.case_id)))
    _note_copies(specimens, omissions)
    if not recipe.exclude.conflicting_labels:
        return specimens
    torn = {s.patient for s in specimens if s.positive}
    torn &= {s.patient for s in specimens if not s.positive}
    for specimen in specimens:
        if specimen.patient in torn:
            omissions.reasons[specimen.case.case_id] = "conflicting labels"
    return [specimen for specimen in specimens if specimen.patient not in torn]


def _note_copies(specimens: Sequence[Specimen], omissions: Omissions) -> None:
    first_holders: dict[str, str] = {}
    for specimen in specimens:
        for source in specimen.sources:
            holder = first_holders.setdefault(source.fingerprint, specimen.case.case_id)
            if holder != specimen.case.case_id:
                omissions.copies += 1
                copy = f"{source.path.name} is a copy of a slide of case {holder}"
                omissions.note(specimen.case, f"{copy}, so the two count as one patient")


def _reason_in_sheet(case: Case, rules: Exclusions) -> str | None:
    if not is_definite(case.label):
        return "equivocal label" if case.label else "no label"
    reasons = [_reason_for_slide(slide, rules) for slide in case.slides] or ["no slide"]
    if all(reasons):
        return reasons[0]
    if grade := grade_outside(case.carried, rules.min_gleason):
        return f"Gleason under {rules.min_gleason}" if grade.score else f"unclear {grade.column}"
    return None


def _reason_for_slide(slide: SlideEntry, rules: Exclusions) -> str | None:
    for column, values in rules.where.items():
        written = carried_cell(slide.carried, column).casefold()
        for value in values:
            if written == value.casefold() or (not written and is_missing(value)):
                return f"{column} is {value}"
    return "benign" if slide.benign else None


def _find_slides(case: Case, recipe: SlideRecipe) -> tuple[Specimen, list[str]]:
    sources, faults = {}, []
    for slide in case.slides:
        if _reason_for_slide(slide, recipe.exclude):
            continue
        try:
            path = slide.path if slide.is_tile_folder else slide_in_folder(slide.path)
            fingerprint = fingerprint_slide(path)
        except (OSError, InputError) as error:
            faults.append(describe(error))
        else:
            sources[fingerprint] = SlideSource(path, fingerprint, recipe.reading.hints_for(slide))
    return Specimen(case, tuple(sources[key] for key in sorted(sources))), faults


def _link_patients(specimens: Sequence[Specimen]) -> list[Specimen]:
    keys = [[s.case.patient_id, *(source.fingerprint for source in s.sources)] for s in specimens]
    return [
        replace(specimen, patient=specimens[first].content)
        for specimen, first in zip(specimens, linked_groups(keys), strict=True)
    ]
