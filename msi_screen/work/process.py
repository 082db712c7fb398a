"""One worker process, which is replaced when it dies. It imports little, so as to start early."""

import os
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Future
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import pebble
from loky.backend import get_context

from msi_core.interrupts import starting_deaf_workers, uninterrupted
from msi_core.outcomes import Failed
from msi_screen.work import worker

if TYPE_CHECKING:
    from msi_core.runtime import Compute
    from msi_screen.work.tasks import Task


pebble.CONSTS.sleep_unit = 0.02  # closing waits for one such poll, by default of 0.1 s

_START_S = 10.0  # beyond `timeout_s`, so that a short limit does not fail a sound start

_started_early: list[WorkerProcess] = []


class WorkerProcess:
    """A pool of one. In a shared pool, a worker that dies while idle takes the queue's lock."""

    def __init__(self) -> None:
        self._pool = _start_pool()
        self.unfinished: set[Future[Any]] = set()

    def submit[T](self, task: Task[T], compute: Compute, timeout_s: float) -> Future[T | Failed]:
        if not self._pool.active:
            with uninterrupted():
                self.close()
                self._pool = _start_pool()
        future: Future[T | Failed] = self._pool.schedule(
            worker.perform, [task, compute], timeout=timeout_s
        )
        self.unfinished.add(future)
        future.add_done_callback(self.unfinished.discard)
        watch = threading.Timer(timeout_s + _START_S, self._stop_unless_begun, [future])
        watch.daemon = True
        watch.start()
        future.add_done_callback(lambda _: watch.cancel())
        return future

    def _stop_unless_begun(self, future: Future[Any]) -> None:
        """The pool times a task only once its worker has taken it. The next task gets a new one."""
        if not future.running() and not future.done():
            self.stop()
            future.cancel()

    def import_modules(self, modules: Sequence[str]) -> None:
        self._pool.schedule(worker.import_modules, [modules])

    def stop(self) -> None:
        """Begin to close, without waiting."""
        self._pool.stop()

    def close(self) -> None:
        with uninterrupted():
            self.stop()
            self._pool.join()


def outcome_of[T](future: Future[T | Failed], timeout_s: float) -> T | Failed:
    """A task's result, or how its process ended."""
    try:
        return future.result()
    except TimeoutError, CancelledError:
        return Failed(f"stopped after {timeout_s:g} s; timeout_s sets that limit")
    except pebble.ProcessExpired as error:
        return Failed(
            f"its worker crashed (exit code {error.exitcode}): "
            "the file may be damaged, or memory ran out"
        )
    except BrokenExecutor:
        return Failed("its worker ended before it began; memory may have run out")


@contextmanager
def head_start(modules: Sequence[str]) -> Iterator[None]:
    """Let the first worker do its imports while a command does its own and checks its inputs."""
    try:
        with uninterrupted():
            _started_early.append(WorkerProcess())
        _started_early[-1].import_modules(modules)
        yield
    finally:
        while _started_early:
            _started_early.pop().close()


def take_process() -> WorkerProcess:
    """The worker that had a head start, or a new one. The caller must close it."""
    return _started_early.pop() if _started_early else WorkerProcess()


def _start_pool() -> Any:
    # Unlike spawn, loky does not import the caller's script again, and unlike fork it
    # does not inherit the locks of the caller's threads.
    pool = pebble.ProcessPool(1, 0, worker.prepare, [os.getpid()], get_context("loky"))
    with starting_deaf_workers():
        pool.schedule(os.getpid)  # a pool starts with its first task
    return pool
