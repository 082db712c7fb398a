"""Chooses which cases go to sequencing, and says what that is expected to find."""

from collections.abc import Sequence
from dataclasses import dataclass

from msi_core.fingerprint import seed_from
from msi_screen.next_step import NextStep
from msi_screen.runs.ledger import Pick
from msi_screen.runs.views import CaseView
from msi_screen.triage import Triage

_LOTS = 1_000_000_000
_PATIENT_IS_SERVED = (NextStep.AWAITING_RESULT, NextStep.REFER)


def pick_for_capacity(cases: Sequence[CaseView], capacity: int) -> list[Pick]:
    """The best flagged cases of the ranked `cases`, one a patient, to fill what capacity is free.

    An earlier pick holds its place until it is ordered, declined or closed.
    """
    open_picks = [view for view in cases if view.pick and view.next_step is NextStep.SEQUENCE]
    free = capacity - sum(view.pick.kind == "capacity" for view in open_picks if view.pick)
    served = {view.case.patient_id for view in open_picks}
    served |= {view.case.patient_id for view in cases if view.next_step in _PATIENT_IS_SERVED}
    picks: list[Pick] = []
    for view in cases:
        if len(picks) >= free:
            break
        if view.next_step is NextStep.WAITLIST and view.case.patient_id not in served:
            served.add(view.case.patient_id)
            picks.append(Pick(case_id=view.case.case_id, kind="capacity", score=view.score))
    return picks


def pick_for_audit(cases: Sequence[CaseView], share: float, seed: int) -> list[Pick]:
    """A random share of the unflagged cases. Each has its own lot, which no other case moves."""
    if share == 0:
        return []
    return [
        Pick(case_id=view.case.case_id, kind="audit", score=view.score)
        for view in cases
        if view.triage is Triage.NOT_FLAGGED
        and view.pick is None
        and seed_from("audit", seed, view.case.case_id) % _LOTS < share * _LOTS
    ]


@dataclass(frozen=True)
class Outlook:
    """Sums of calibrated probabilities, over validated cases that no test has yet decided."""

    to_sequence: int
    expected_found: float
    """Among the cases to be sequenced, and those that await a result."""
    expected_missed: float
    """Among the rest: waitlisted, declined or not flagged."""


def outlook(cases: Sequence[CaseView]) -> Outlook:
    """How many MSI-high cases this worklist should find and miss."""
    tested = (NextStep.SEQUENCE, NextStep.AWAITING_RESULT, NextStep.REPEAT_OR_IHC)
    validated = (Triage.FLAGGED, Triage.NOT_FLAGGED)
    steps = [view.next_step for view in cases]
    found = missed = 0.0
    for view, step in zip(cases, steps, strict=True):
        if view.triage in validated and view.confirmed is None:
            if step in tested:
                found += view.score or 0.0
            else:
                missed += view.score or 0.0
    return Outlook(steps.count(NextStep.SEQUENCE), found, missed)
