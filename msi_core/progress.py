"""How long work tells its caller where it is. The command line draws bars from it."""

from typing import Protocol


class Progress(Protocol):
    """Called with the name of a stage whenever that stage has moved on."""

    def __call__(self, stage: str, done: int, total: int, note: str = "") -> None: ...


def silent(stage: str, done: int, total: int, note: str = "") -> None:
    """The default: show nothing."""
