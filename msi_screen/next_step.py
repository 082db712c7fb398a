"""The rule that says what to do with a case. It reads no file and keeps no state."""

from enum import StrEnum
from functools import cache
from typing import NamedTuple

from msi_core.labels import Label
from msi_screen.triage import Triage
from ngs_msi.result import Call


class NextStep(StrEnum):
    """The fixed codes of `next_step`."""

    SEQUENCE = "sequence"
    WAITLIST = "waitlist"
    AWAITING_RESULT = "awaiting_result"
    RESCAN = "rescan"
    REPEAT_OR_IHC = "repeat_or_ihc"
    REFER = "refer"
    REVIEW = "review"
    NONE = "none"


class Action(StrEnum):
    """What a reviewer can decide."""

    SEND = "send"
    DECLINE = "decline"
    RESCAN = "rescan"


ADVICE = {
    NextStep.SEQUENCE: "Send to sequencing",
    NextStep.WAITLIST: "Flagged; waits for sequencing capacity",
    NextStep.AWAITING_RESULT: "Awaiting the sequencing result",
    NextStep.RESCAN: "Rescan, or supply another tumour slide",
    NextStep.REPEAT_OR_IHC: "Repeat the test, or use MMR IHC",
    NextStep.REFER: "Refer to oncology and germline counselling (MSI-high can mean Lynch syndrome)",
    NextStep.REVIEW: "The model cannot decide; a pathologist must",
    NextStep.NONE: "Nothing to do",
}


class CaseState(NamedTuple):
    """All that the next step depends on."""

    triage: Triage
    has_gaps: bool = False
    ngs_call: Call | None = None
    reads_pending: bool = False
    outside_result: Label | None = None
    action: Action | None = None
    """The reviewer's latest decision, if it still stands."""
    picked: bool = False
    rationed: bool = False
    """A capacity is set, so a flagged case must be picked before it is sequenced."""


@cache  # there are few states, and each case of an archive is asked many times
def next_step(state: CaseState) -> NextStep:
    """A test result comes before a reviewer's decision, and that before the slides."""
    results = {state.ngs_call, state.outside_result} - {None}
    if Label.MSI_H in results:
        return NextStep.REFER
    if Label.MSS in results:
        return NextStep.NONE
    if state.reads_pending:
        return NextStep.AWAITING_RESULT
    if results:
        return NextStep.REPEAT_OR_IHC
    if state.action:
        return {
            Action.SEND: NextStep.AWAITING_RESULT,
            Action.DECLINE: NextStep.NONE,
            Action.RESCAN: NextStep.RESCAN,
        }[state.action]
    if state.picked:
        return NextStep.SEQUENCE
    if state.triage is Triage.FLAGGED:
        return NextStep.WAITLIST if state.rationed else NextStep.SEQUENCE
    if state.triage is Triage.NOT_FLAGGED:
        return NextStep.NONE
    if state.triage is Triage.INCOMPLETE or state.has_gaps:
        return NextStep.RESCAN
    return NextStep.REVIEW
