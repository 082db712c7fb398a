"""Shares work among the processes that `torchrun` started. Alone, a process does it all."""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from msi_core.progress import Progress
from msi_core.threads import map_in_order, usable_cores

# Processes meet after this many items each, so that none waits long enough to time out.
_ITEMS_A_ROUND = 32


def is_leader() -> bool:
    """Whether this is the process that writes the results."""
    return _place()[0] == 0


def own_cores() -> int:
    """This process's share of its machine's cores."""
    return max(usable_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", 1)), 1)


def share_out[T, U](
    work: Callable[[T], U], items: Sequence[T], stage: str, progress: Progress
) -> list[U]:
    """`work` on every item, in order. Each process must call this, after `start_fabric`."""
    return share_lots(
        lambda lot: enumerate(map_in_order(work, lot, threads=1)), items, stage, progress
    )


def share_lots[T, U](
    work: Callable[[Sequence[T]], Iterable[tuple[int, U]]],
    items: Sequence[T],
    stage: str,
    progress: Progress,
) -> list[U]:
    """`share_out`, for `work` that takes a lot and yields each place and result as it finishes."""
    rank, processes = _place()
    if processes == 1:
        finished: dict[int, U] = {}
        for place, result in work(items):
            finished[place] = result
            progress(stage, len(finished), len(items))
        return [finished[place] for place in range(len(items))]
    from torch import distributed  # here, so that `calibrate` need not load torch

    results: list[U] = []
    for start in range(0, len(items), _ITEMS_A_ROUND * processes):
        batch = items[start : start + _ITEMS_A_ROUND * processes]
        shares: list[Any] = [None] * processes
        distributed.all_gather_object(shares, dict(work(batch[rank::processes])))
        results += [shares[index % processes][index // processes] for index in range(len(batch))]
        progress(stage, len(results), len(items))
    return results


def _place() -> tuple[int, int]:
    """This process's rank, and the number of processes."""
    return int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
