"""The ways in which an assay says "cannot tell"."""

from dataclasses import dataclass


@dataclass(frozen=True)
class NotAssessable:
    """The input was read, but cannot support an answer. Trying again will not change that."""

    code: str
    """A short, fixed name for the kind of cause, by which results are counted."""
    reason: str
