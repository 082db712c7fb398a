"""Runs tasks in processes on this machine. A crash or a hang costs one task."""

import os
from concurrent.futures import Future
from typing import Any, TypeVar

import pebble
from loky.backend import get_context

from msi_core.outcomes import Failed
from msi_core.runtime import Compute, Device, count_gpus
from msi_screen.work import worker
from msi_screen.work.tasks import Task

T = TypeVar("T")


class LocalWorkers:
    """Processes that keep their models loaded. With GPUs, there is one process for each."""

    def __init__(self, *, processes: int, threads: int, device: Device, timeout_s: float) -> None:
        gpus = count_gpus(device)
        self._timeout_s = timeout_s
        # Unlike spawn, loky does not import the caller's script again, and unlike fork it
        # does not inherit the locks of the caller's threads.
        context = get_context("loky")
        self._pools = {
            Compute(threads=threads, device="cuda" if gpus else "cpu", gpu=gpu): pebble.ProcessPool(
                1 if gpus else processes, 0, worker.prepare, [os.getpid()], context
            )
            for gpu in range(min(gpus, processes) or 1)
        }
        self._unfinished: dict[Compute, set[Future[Any]]] = {c: set() for c in self._pools}
        self.backlog = 2 * (len(self._pools) if gpus else processes)
        """How many unfinished tasks keep every worker busy."""

    def submit(self, task: Task[T]) -> Future[T | Failed]:
        compute = min(self._pools, key=lambda compute: len(self._unfinished[compute]))
        future: Future[T | Failed] = self._pools[compute].schedule(
            worker.perform, [task, compute], timeout=self._timeout_s
        )
        self._unfinished[compute].add(future)
        future.add_done_callback(self._unfinished[compute].discard)
        return future

    def outcome(self, future: Future[T | Failed]) -> T | Failed:
        try:
            return future.result()
        except TimeoutError:
            return Failed(f"stopped after {self._timeout_s:g} s; timeout_s sets that limit")
        except pebble.ProcessExpired as error:
            return Failed(
                f"its worker crashed (exit code {error.exitcode}): "
                "the file may be damaged, or memory ran out"
            )

    def close(self) -> None:
        for pool in self._pools.values():
            pool.stop()
            pool.join()
