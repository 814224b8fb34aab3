"""How many threads this process may keep busy."""

import os

_THREAD_VARIABLES = ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")


def thread_count() -> int:
    """The share that `NUMBA_NUM_THREADS` gave this process, or else all its cores."""
    if share := os.environ.get("NUMBA_NUM_THREADS"):
        return int(share)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_limits(threads: int) -> dict[str, str]:
    """The environment variables that give a new process a share of the cores."""
    return dict.fromkeys(_THREAD_VARIABLES, str(threads))
