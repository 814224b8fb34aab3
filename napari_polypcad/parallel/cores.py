"""How many threads this process may keep busy."""

import os

_THREAD_VARIABLES = ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")


def thread_count() -> int:
    """The share that `limit_threads` or the user's `NUMBA_NUM_THREADS` gave this process, or else all its cores."""
    if share := os.environ.get("NUMBA_NUM_THREADS"):
        return int(share)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def limit_threads(threads: int) -> None:
    """Give this process a share of the cores. Call it before NumPy is imported."""
    for variable in _THREAD_VARIABLES:
        os.environ[variable] = str(threads)
