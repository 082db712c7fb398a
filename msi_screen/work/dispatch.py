"""Streams tasks through whichever workers the settings ask for."""

import math
import queue
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future
from typing import Any, Protocol, TypeVar

from msi_core.outcomes import Failed
from msi_core.progress import Progress
from msi_core.runtime import count_gpus
from msi_core.threads import usable_cores
from msi_screen.settings import RunSettings
from msi_screen.work.local import LocalWorkers
from msi_screen.work.tasks import Task

T = TypeVar("T")
Item = TypeVar("Item")


class Workers(Protocol):
    backlog: int

    def submit(self, task: Task[T]) -> Future[T | Failed]: ...
    def outcome(self, future: Future[T | Failed]) -> T | Failed: ...
    def close(self) -> None: ...


class Dispatcher:
    """Starts workers when there is first work for them, and keeps them until it is closed."""

    def __init__(self, settings: RunSettings, progress: Progress, most_tasks: int) -> None:
        self._settings = settings
        self._progress = progress
        self._most_tasks = max(most_tasks, 1)
        self._workers: Workers | None = None

    def connect(self) -> Workers:
        """Start or join the workers now, so that a wrong address is refused before any work."""
        if self._workers:
            return self._workers
        settings = self._settings
        if settings.scheduler or settings.cluster:
            from msi_screen.work.cluster import ClusterWorkers

            self._workers = ClusterWorkers(settings)
        else:
            processes, threads = local_shape(settings, self._most_tasks)
            self._workers = LocalWorkers(
                processes=processes,
                threads=threads,
                device=settings.device,
                timeout_s=settings.timeout_s,
            )
        return self._workers

    def each(
        self, stage: str, items: Collection[Item], task_for: Callable[[Item], Task[T]]
    ) -> Iterator[tuple[Item, T | Failed]]:
        """Yield each item with its task's outcome, as they finish."""
        if not items:
            return
        workers = self.connect()
        finished: queue.SimpleQueue[Future[Any]] = queue.SimpleQueue()
        running: dict[Future[Any], Item] = {}
        waiting = list(items)[::-1]
        for done in range(len(items)):
            self._progress(stage, done, len(items))
            while waiting and len(running) < workers.backlog:
                item = waiting.pop()
                future = workers.submit(task_for(item))
                running[future] = item
                future.add_done_callback(finished.put)
            future = finished.get()
            yield running.pop(future), workers.outcome(future)
        self._progress(stage, len(items), len(items))

    def close(self) -> None:
        if self._workers:
            self._workers.close()


def local_shape(settings: RunSettings, tasks: int) -> tuple[int, int]:
    """The number of processes, and of threads in each."""
    cores = usable_cores()
    processes = min(settings.workers or cores, count_gpus(settings.device) or math.inf, tasks)
    # At least two, so that the last slides of a batch use the cores that have come free.
    threads = settings.threads or min(max(math.ceil(cores / processes), 2), cores)
    return int(processes), threads
