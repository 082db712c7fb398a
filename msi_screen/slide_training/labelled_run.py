"""Joins a finished run to a sheet of labels."""

from dataclasses import dataclass, replace
from pathlib import Path

from msi_core.errors import InputError
from msi_core.labels import Label, is_definite
from msi_screen.cases import Case
from msi_screen.runs.views import CaseView
from msi_screen.runs.worklist import Worklist, open_run
from msi_screen.sheet import read_labels
from msi_screen.slide_training.score_table import one_id_a_patient
from msi_screen.slide_training.seen import Memory
from msi_screen.slide_training.selection import linked_groups

_CASES_NAMED = 5


@dataclass(frozen=True)
class RunCase:
    """A case of the run. `case` has the label, patient and columns of the labels' sheet."""

    view: CaseView
    case: Case

    @property
    def labelled(self) -> bool:
        return is_definite(self.case.label)

    @property
    def positive(self) -> bool:
        return self.case.label is Label.MSI_H


@dataclass(frozen=True)
class LabelledRun:
    """The cases of a run that its model never trained on, with or without a label."""

    worklist: Worklist
    cases: list[RunCase]
    unmatched: list[str]
    """The labelled cases of the sheet that the run does not have."""


def open_labelled_run(run: Path | str, labels: Path | str, label: str | None) -> LabelledRun:
    """Refuses an unfinished run, and labels for cases that the model was trained on."""
    worklist = open_run(Path(run))
    if waiting := worklist.manifest.slide_keys.keys() - worklist.results.slides.keys():
        raise InputError(f"{len(waiting):,} slides of {run} are not scored yet; finish the run")
    # It may be the run's own sheet, whose headers the run's settings explain.
    columns = worklist.manifest.settings.columns | ({"label": label} if label else {})
    known = {case.case_id: case for case in read_labels(labels, columns=columns)}
    training = worklist.manifest.model.spec.training
    memory = Memory(training.seen) if training else None
    joined, trained_on, keys = [], [], []
    for view in worklist.cases:
        own = RunCase(view, _with_label(view.case, known.get(view.case.case_id)))
        prints = [s.stored.fingerprint for s in view.slides if s.stored and s.stored.fingerprint]
        patients = {view.case.patient_id, own.case.patient_id}
        if memory and any(memory.has_seen(patient, prints) for patient in patients):
            trained_on += [own.case.case_id] if own.labelled else []
        else:
            joined.append(own)
            keys.append([*patients, *prints])
    if trained_on:
        raise InputError(
            f"the model was trained on the patients or slides of {len(trained_on):,} of the "
            f"labelled cases (such as {', '.join(sorted(trained_on)[:_CASES_NAMED])}), so their "
            f"scores prove nothing; take their labels out of {labels}"
        )
    if not any(own.labelled for own in joined):
        raise InputError(
            f"{labels} has no label of MSI-H or MSS for any case_id of {run}; "
            "if its labels are under another header, name that with --label"
        )
    cases = one_id_a_patient([own.case for own in joined], linked_groups(keys))
    unmatched = [
        key for key, case in known.items() if is_definite(case.label) and key not in worklist.by_id
    ]
    linked = [RunCase(own.view, case) for own, case in zip(joined, cases, strict=True)]
    return LabelledRun(worklist, linked, unmatched)


def _with_label(case: Case, known: Case | None) -> Case:
    if known is None:
        return replace(case, label=None)
    names_patient = known.patient_id != known.case_id
    return replace(
        case,
        label=known.label,
        patient_id=known.patient_id if names_patient else case.patient_id,
        tumor_percent=known.tumor_percent or case.tumor_percent,
        carried=case.carried | {key: text for key, text in known.carried.items() if text},
    )
