"""The errors that the product raises on purpose. Each message names the cause and the remedy."""

from collections.abc import Collection, Sequence
from itertools import islice

FAULTS_SHOWN = 50

_NAMES_SHOWN = 4


class MsiError(Exception):
    """Base of every error whose message is meant for a user."""


class InputError(MsiError):
    """A file, a setting or a request cannot be used as it is."""


def refuse_faults(source: object, faults: Sequence[str]) -> None:
    """Raise one error that lists all that is wrong with `source`, if anything is."""
    if not faults:
        return
    if len(faults) == 1:
        raise InputError(f"{source}: {faults[0]}")
    lines = [f"{source} has {len(faults)} faults:", *faults[:FAULTS_SHOWN]]
    if len(faults) > FAULTS_SHOWN:
        lines.append(f"and {len(faults) - FAULTS_SHOWN} more")
    raise InputError("\n  ".join(lines))


def listed(names: Collection[object]) -> str:
    """The first few, for a fault that a whole archive may share."""
    more = [f"{len(names) - _NAMES_SHOWN:,} more"] if len(names) > _NAMES_SHOWN else []
    return " and ".join([*map(str, islice(names, _NAMES_SHOWN)), *more])


def describe(error: BaseException) -> str:
    """One line for a result's `reason` or the terminal, in place of a traceback."""
    if isinstance(error, MsiError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    return f"{type(error).__name__}: {error}"
