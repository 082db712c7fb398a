"""Shares work among the processes that `torchrun` started. Alone, a process does it all."""

import os
from collections.abc import Callable, Sequence
from typing import Any

from msi_core.progress import Progress
from msi_core.threads import map_in_order

# Processes meet after this many items each, so that none waits long enough to time out.
_ITEMS_A_ROUND = 32


def is_leader() -> bool:
    """Whether this is the process that writes the results."""
    return _place()[0] == 0


def share_out[T, U](
    work: Callable[[T], U], items: Sequence[T], stage: str, progress: Progress, *, threads: int = 1
) -> list[U]:
    """`work` on every item, in order. Each process must call this, after `start_fabric`."""
    results: list[U] = []
    rank, processes = _place()
    if processes == 1:
        for result in map_in_order(work, items, threads=threads):
            results.append(result)
            progress(stage, len(results), len(items))
        return results
    from torch import distributed  # here, so that `calibrate` need not load torch

    for start in range(0, len(items), _ITEMS_A_ROUND * processes):
        batch = items[start : start + _ITEMS_A_ROUND * processes]
        shares: list[Any] = [None] * processes
        mine = list(map_in_order(work, batch[rank::processes], threads=threads))
        distributed.all_gather_object(shares, mine)
        results += [shares[index % processes][index // processes] for index in range(len(batch))]
        progress(stage, len(results), len(items))
    return results


def _place() -> tuple[int, int]:
    """This process's rank, and the number of processes."""
    return int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
