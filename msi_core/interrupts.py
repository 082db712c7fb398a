"""Keeps Ctrl-C for the parent, which ends its workers itself."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import resource_tracker


@contextmanager
def starting_deaf_workers() -> Iterator[None]:
    """Processes started in here inherit a mask, so they are deaf to it even while they import."""
    resource_tracker.ensure_running()  # first, because starting this clears the mask
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
