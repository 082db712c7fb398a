"""Streams work through threads, for native code that releases the interpreter lock."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor


def usable_cores() -> int:
    """The cores that this process may use, which a batch system or a container can limit."""
    import loky

    return int(loky.cpu_count())


def map_in_order[T, U](
    work: Callable[[T], U], items: Iterable[T], *, threads: int, ahead: int | None = None
) -> Iterator[U]:
    """Like `map`, with at most `ahead` results in hand, so memory does not grow with `items`."""
    ahead = ahead or 2 * threads
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[U]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
