"""Streams tasks through whichever workers the settings ask for."""

import queue
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future
from itertools import islice
from typing import Any, Protocol

from msi_core.outcomes import Failed
from msi_core.progress import Progress
from msi_core.threads import usable_cores
from msi_screen.settings import WorkSettings
from msi_screen.work.local import LocalWorkers
from msi_screen.work.tasks import Task

PATIENCE_S = 10.0


class Workers(Protocol):
    def make_room(self, tasks: int) -> int:
        """Get ready for a stage, and return how many unfinished tasks keep every worker busy."""

    def submit[T](self, task: Task[T]) -> Future[T | Failed]: ...
    def outcome[T](self, future: Future[T | Failed]) -> T | Failed: ...
    def hold_up(self) -> str:
        """What keeps tasks from starting, if anything does."""

    def close(self) -> None: ...


class Dispatcher:
    """Joins a cluster at once, so that a wrong address is refused before any work.

    Local processes start when there is work for them, and stay until it is closed.
    """

    def __init__(self, settings: WorkSettings, progress: Progress) -> None:
        self._progress = progress
        self._workers = _workers_for(settings)

    def each[T, Item](
        self, stage: str, items: Collection[Item], task_for: Callable[[Item], Task[T]]
    ) -> Iterator[tuple[Item, T | Failed]]:
        """Yield each item with its task's outcome, as they finish."""
        if not items:
            return
        finished: queue.SimpleQueue[Future[Any]] = queue.SimpleQueue()
        running: dict[Future[Any], Item] = {}
        waiting = iter(items)

        def hand_out(count: int) -> None:
            for item in islice(waiting, count):
                future = self._workers.submit(task_for(item))
                running[future] = item
                future.add_done_callback(finished.put)

        hand_out(self._workers.make_room(len(items)))
        for done in range(len(items)):
            self._progress(stage, done, len(items))
            while not (future := _next_within_patience(finished)):
                self._progress(stage, done, len(items), self._workers.hold_up())
            hand_out(1)
            yield running.pop(future), self._workers.outcome(future)
        self._progress(stage, len(items), len(items))

    def close(self) -> None:
        self._workers.close()


def _next_within_patience(finished: queue.SimpleQueue[Future[Any]]) -> Future[Any] | None:
    try:
        return finished.get(timeout=PATIENCE_S)
    except queue.Empty:
        return None


def _workers_for(settings: WorkSettings) -> Workers:
    if settings.scheduler or settings.cluster:
        from msi_screen.work.cluster import ClusterWorkers

        return ClusterWorkers(settings)
    return LocalWorkers(
        cores=usable_cores(),
        device=settings.device,
        timeout_s=settings.timeout_s,
        processes=settings.workers,
        threads=settings.threads,
    )
