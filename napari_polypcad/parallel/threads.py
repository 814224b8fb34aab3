"""Working on several frames at once."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from threadpoolctl import threadpool_limits

from napari_polypcad.parallel.cores import thread_count

Item = TypeVar("Item")
Result = TypeVar("Result")
_MOST_THREADS = 8


def ordered_map(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `Executor.map`, which however would first read all of `items`, a whole video, into memory."""
    threads = min(thread_count(), _MOST_THREADS)
    pending: deque[Future[Result]] = deque()
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
