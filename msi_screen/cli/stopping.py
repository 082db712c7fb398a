"""How the program takes Ctrl-C, and the SIGTERM with which a batch system ends a job."""

import os
import signal
import sys
import time

from msi_screen.cli.statuses import INTERRUPTED

_TIDYING_S = 5.0


class Stopper:
    """The first signal interrupts. Others leave time to tidy up, and then end the program."""

    def __init__(self) -> None:
        self._since: float | None = None
        signal.signal(signal.SIGTERM, self._hear)
        if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:  # as in a shell's background job
            signal.signal(signal.SIGINT, self._hear)
        self._report, sys.unraisablehook = sys.unraisablehook, self._unraisable

    @property
    def is_stopping(self) -> bool:
        return self._since is not None

    def begin(self) -> None:
        """Raise nothing from now on."""
        self._since = self._since or time.monotonic()

    def _hear(self, *_: object) -> None:
        if self._since is None:
            self.begin()
            raise KeyboardInterrupt
        if time.monotonic() - self._since > _TIDYING_S:
            os._exit(INTERRUPTED)  # workers end with their parent

    def _unraisable(self, event: sys.UnraisableHookArgs) -> None:
        """Python drops an interrupt that lands in a finaliser, so it is sent again."""
        if not isinstance(event.exc_value, KeyboardInterrupt):
            self._report(event)
            return
        from threading import Timer

        self._since = None
        Timer(0.05, os.kill, [os.getpid(), signal.SIGTERM]).start()
