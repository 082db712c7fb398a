"""Shares the reading among processes, because its time goes to Python's handling of each read."""

from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor

from msi_core.errors import MsiError
from msi_core.interrupts import starting_deaf_workers
from ngs_msi.loci import Locus

_PARTS_PER_PROCESS = 8


def read_in_parts[T](
    read: Callable[[list[Locus]], T], loci: list[Locus], processes: int
) -> Iterator[T]:
    """What `read` makes of each run of `loci`, in their order."""
    from loky import ProcessPoolExecutor

    size = -(-len(loci) // (processes * _PARTS_PER_PROCESS))
    parts = [loci[start : start + size] for start in range(0, len(loci), size)]
    pool = ProcessPoolExecutor(
        processes,
        timeout=10,  # idle seconds: a worker outlives a killed parent no longer
        env={"OPENBLAS_NUM_THREADS": "1"},
    )
    try:
        with starting_deaf_workers():
            # Not `map`, which cancels what is left: loky then fails to kill its workers cleanly.
            answers = [pool.submit(read, part) for part in parts]
        for answer in answers:
            yield answer.result()
    except BrokenExecutor as error:
        raise MsiError("a process that read the files died, perhaps for lack of memory") from error
    except BaseException:
        pool.shutdown(kill_workers=True)
        raise
    pool.shutdown()
