"""The rule that turns a case's score into a triage. It reads no file and keeps no state."""

from enum import StrEnum
from typing import NamedTuple


class Triage(StrEnum):
    """What the slides say. Only `not_flagged` means low risk."""

    FLAGGED = "flagged"
    NOT_FLAGGED = "not_flagged"
    UNVALIDATED = "unvalidated"
    INCOMPLETE = "incomplete"


class SlideFindings(NamedTuple):
    """All that triage depends on. Each text is a reason in a user's words."""

    score: float | None
    threshold: float | None
    gaps: tuple[str, ...] = ()
    """Slides that failed, or that hold H&E tissue which went unscored."""
    strange: tuple[str, ...] = ()
    """Why the threshold does not apply to these slides at all."""
    outside_population: str | None = None


def triage(findings: SlideFindings) -> tuple[Triage, str]:
    """A case's triage, and the reason for it."""
    gaps = findings.gaps
    if findings.score is None:
        return Triage.INCOMPLETE, "; ".join(gaps) or "it has no slide"
    if findings.threshold is None:
        return Triage.UNVALIDATED, "; ".join(["the model has no validated threshold", *gaps])
    if findings.strange:
        return Triage.UNVALIDATED, "; ".join([*findings.strange, *gaps])
    if findings.score >= findings.threshold:
        above = f"the score reaches the threshold of {findings.threshold:.3g}"
        return Triage.FLAGGED, "; ".join([above, *gaps])
    if gaps:
        return Triage.INCOMPLETE, "; ".join(["what was scored does not flag the case", *gaps])
    if findings.outside_population:
        return Triage.UNVALIDATED, findings.outside_population
    return Triage.NOT_FLAGGED, f"the score is under the threshold of {findings.threshold:.3g}"
