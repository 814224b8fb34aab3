"""Compiled kernels and the threads that run them.

Kernels release the GIL and are spread over plain threads. numba's own `parallel=True` is avoided: its fallback
threading layer aborts the process when two jobs overlap, as a preview and a full run do.
"""

from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import pairwise
from typing import Any, TypeVar, cast

import numba
import numpy as np

from napari_polypcad.parallel.cores import thread_count

Function = TypeVar("Function", bound=Callable[..., Any])

_FAST_MATH = {"contract", "reassoc", "arcp", "nsz", "afn"}  # all but the flags that assume away NaN and infinity
_OPTIONS: dict[str, Any] = {"cache": True, "nogil": True, "fastmath": _FAST_MATH, "error_model": "numpy"}
_CHUNKS_PER_THREAD = 4  # ranges differ in their work, so no thread is left with the last large one
_HELPERS = ThreadPoolExecutor(thread_count(), "polypcad-kernel")  # kept, since starting one takes a millisecond


def kernel(function: Function) -> Function:
    """Compile `function` on first use and cache the result on disk."""
    return cast(Function, numba.njit(**_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """A kernel's helper: a loop that makes calls cannot be vectorised."""
    return cast(Function, numba.njit(forceinline=True, **_OPTIONS)(function))


def in_threads(work: Callable[..., Any], count: int, *arguments: Any) -> list[Any]:
    """Call `work(start, stop, *arguments)` on ranges that cover `range(count)`; return the results in order."""
    threads = thread_count()
    edges = np.linspace(0, count, max(1, min(count, threads * _CHUNKS_PER_THREAD)) + 1).astype(int).tolist()
    waiting = deque(enumerate(pairwise(edges)))
    results: list[Any] = [None] * len(waiting)

    def take_turns() -> None:
        try:
            while True:
                try:
                    number, (start, stop) = waiting.popleft()
                except IndexError:
                    return
                results[number] = work(start, stop, *arguments)
        finally:
            waiting.clear()  # after an error, the other threads stop too

    # The caller works as well, and waits only for helpers that have begun. So calls may nest or overlap.
    helpers = [_HELPERS.submit(take_turns) for _ in range(min(threads, len(results)) - 1)]
    try:
        take_turns()
    finally:
        begun = [helper for helper in helpers if not helper.cancel()]
        wait(begun)
    for helper in begun:
        helper.result()
    return results
