"""What runs inside a worker process. It imports little, so that `prepare` comes first."""

import errno
import importlib
import os
import sys
import threading
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING

from msi_core.errors import describe
from msi_core.outcomes import OUT_OF_MEMORY, Failed

if TYPE_CHECKING:
    from msi_core.runtime import Compute
    from msi_screen.work.tasks import Task


_CANNOT_WRITE = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EFBIG)


def prepare(parent_pid: int) -> None:
    """Set up a new worker."""
    # Our threads each take whole tiles. numpy's own would only spin beside them.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    # OpenVINO starts faster without its model converter, which a worker never needs.
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    threading.Thread(target=_end_with_parent, args=(parent_pid,), daemon=True).start()


def import_modules(modules: Iterable[str]) -> None:
    """What the first task would otherwise wait for."""
    for module in modules:
        importlib.import_module(module)


def perform[T](task: Task[T], compute: Compute) -> T | Failed:
    """Any fault costs this task alone, but for a disk that would fail every other too."""
    try:
        return task.perform(compute)
    except Exception as error:
        if isinstance(error, OSError) and error.errno in _CANNOT_WRITE:
            raise
        # OpenVINO passes C++'s error on as the text of a RuntimeError.
        if isinstance(error, MemoryError) or "std::bad_alloc" in str(error):
            return OUT_OF_MEMORY
        return Failed(describe(error))


def _end_with_parent(parent_pid: int) -> None:
    while os.getppid() == parent_pid:
        time.sleep(0.2)
    os._exit(1)
