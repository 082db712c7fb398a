"""Keeps Ctrl-C for the parent, which ends its workers itself."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing import resource_tracker


@contextmanager
def starting_deaf_workers() -> Iterator[None]:
    """Processes started in here inherit a mask, so they are deaf to it even while they import.

    This process hears it afterwards, since a worker that is left half started prints a traceback.
    """
    with uninterrupted():
        resource_tracker.ensure_running()  # first, because starting this clears the mask
        before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            yield
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Put off Ctrl-C and SIGTERM. A mask would not do: any other thread may take the signal."""
    heard: list[int] = []
    try:
        with ExitStack() as handlers:
            for number in (signal.SIGINT, signal.SIGTERM):
                is_ours = callable(signal.getsignal(number))
                if is_ours and threading.current_thread() is threading.main_thread():
                    before = signal.signal(number, lambda number, _: heard.append(number))
                    handlers.callback(signal.signal, number, before)
            yield
    finally:
        if heard:
            signal.raise_signal(heard[0])
