"""A task that does what a native reader can."""

import os
import signal
import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Misbehave:
    kind: str

    def perform(self, compute):
        if self.kind == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        if self.kind == "hang":
            time.sleep(600)
        if self.kind == "raise":
            raise ValueError("no")
        return compute.threads if self.kind == "threads" else os.getpid()
