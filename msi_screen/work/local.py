"""Shares tasks and cores among processes on this machine. A crash or a hang costs one task."""

import math
from concurrent.futures import Future

import psutil

from msi_core.interrupts import uninterrupted
from msi_core.outcomes import Failed
from msi_core.runtime import Compute, Device, count_gpus
from msi_screen.work.process import WorkerProcess, outcome_of, take_process
from msi_screen.work.tasks import Task

_MOST_BY_DEFAULT = 64  # each holds seven open files; more cores become threads
_PROCESS_BYTES = 750_000_000  # a large resection takes about 450 MB, and the rest is headroom


class LocalWorkers:
    """Processes that keep their models loaded. With GPUs, there is one process for each."""

    def __init__(
        self,
        *,
        cores: int,
        device: Device,
        timeout_s: float,
        processes: int | None = None,
        threads: int | None = None,
    ) -> None:
        self._cores, self._threads, self._timeout_s = cores, threads, timeout_s
        self._gpus = count_gpus(device)
        fit = max(psutil.virtual_memory().total // _PROCESS_BYTES, 1)
        self._most = processes or min(cores, fit, self._gpus or _MOST_BY_DEFAULT)
        self._processes: list[WorkerProcess] = []
        self._at_once = 0

    def make_room(self, tasks: int) -> int:
        """Start the processes that so many tasks can use, and return their number."""
        self._at_once = min(tasks, self._most)
        while len(self._processes) < self._at_once:
            with uninterrupted():  # until `close` knows of it
                self._processes.append(take_process())
        return self._at_once

    def submit[T](self, task: Task[T]) -> Future[T | Failed]:
        place = min(range(self._at_once), key=lambda at: len(self._processes[at].unfinished))
        # At least two, so that the last slides of a batch use the cores that have come free.
        share = min(max(math.ceil(self._cores / self._at_once), 2), self._cores)
        compute = Compute(
            threads=self._threads or share,
            device="cuda" if self._gpus else "cpu",
            gpu=place % max(self._gpus, 1),
        )
        return self._processes[place].submit(task, compute, self._timeout_s)

    def outcome[T](self, future: Future[T | Failed]) -> T | Failed:
        return outcome_of(future, self._timeout_s)

    def hold_up(self) -> str:
        return ""

    def close(self) -> None:
        with uninterrupted():
            for process in self._processes:
                process.stop()
            for process in self._processes:
                process.close()
