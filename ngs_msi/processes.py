"""Shares the reading among processes, because its time goes to Python's handling of each read."""

import multiprocessing
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass
from typing import Any, Protocol

from msi_core.errors import InputError, MsiError
from msi_core.interrupts import starting_deaf_workers
from msi_core.outcomes import Failed


class ReaderError(MsiError):
    """A process that read the files crashed, hung or failed in some way that is no refusal."""


class Workers(Protocol):
    """Processes whose crashes and hangs come back as `Failed`: the orchestrator's dispatcher."""

    def each[Item](
        self, stage: str, items: Collection[Item], task_for: Callable[[Item], Any]
    ) -> Iterator[tuple[Item, Any]]: ...


def read_each[T, Item](
    read: Callable[[Item], T],
    items: Sequence[Item],
    workers: Workers | None,
    processes: int = 1,
) -> Iterator[T]:
    """What `read` makes of each item, in their order.

    With `workers`, htslib never runs in this process. Without, it is the caller that needs
    guarding, as a worker does, and up to `processes` are started only for speed.
    A daemon, such as a worker of `multiprocessing.Pool`, may start none, so it reads by itself.
    """
    if multiprocessing.current_process().daemon:
        return map(read, items)
    if workers:
        return _on_workers(read, items, workers)
    if min(processes, len(items)) == 1:
        return map(read, items)
    return _on_own_pool(read, items, processes)


@dataclass(frozen=True)
class _Task[T, Item]:
    read: Callable[[Item], T]
    item: Item

    def perform(self, _compute: object) -> T | InputError:
        """A refusal is returned, since a worker would turn it into a failure."""
        try:
            return self.read(self.item)
        except InputError as refusal:
            return refusal


def _on_workers[T, Item](
    read: Callable[[Item], T], items: Sequence[Item], workers: Workers
) -> Iterator[T]:
    places = range(len(items))
    finished = workers.each("Reading", places, lambda place: _Task(read, items[place]))
    outcomes: dict[int, T | InputError | Failed] = {}
    for place in places:
        while place not in outcomes:
            outcomes.update([next(finished)])
        outcome = outcomes.pop(place)
        if isinstance(outcome, InputError):
            raise outcome
        if isinstance(outcome, Failed):
            raise ReaderError(outcome.reason)
        yield outcome


def _on_own_pool[T, Item](
    read: Callable[[Item], T], items: Sequence[Item], processes: int
) -> Iterator[T]:
    from loky import ProcessPoolExecutor

    pool = ProcessPoolExecutor(
        processes,
        timeout=10,  # idle seconds: a worker outlives a killed parent no longer
        env={"OPENBLAS_NUM_THREADS": "1"},
    )
    try:
        with starting_deaf_workers():
            # Not `map`, which cancels what is left: loky then fails to kill its workers cleanly.
            answers = [pool.submit(read, item) for item in items]
        for answer in answers:
            yield answer.result()
    except BrokenExecutor as error:
        raise ReaderError(
            "a process that read the files died, perhaps for lack of memory"
        ) from error
    except BaseException:
        pool.shutdown(kill_workers=True)
        raise
    pool.shutdown()
