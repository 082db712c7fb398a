"""The ways in which an assay says "cannot tell"."""

from dataclasses import dataclass


@dataclass(frozen=True)
class NotAssessable:
    """The input was read, but cannot support an answer. Trying again will not change that."""

    code: str
    """A short, fixed name for the kind of cause, by which results are counted."""
    reason: str


@dataclass(frozen=True)
class Failed:
    """The work could not be done. It may succeed once the cause is put right."""

    reason: str


OUT_OF_MEMORY = Failed("memory ran out; allow more or use fewer workers, and run again")
