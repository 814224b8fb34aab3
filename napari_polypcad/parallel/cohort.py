"""Run one task for each scan of a cohort, in local processes or on a Dask cluster. A failure costs only its scan."""

import multiprocessing
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

from napari_polypcad.errors import Cancelled, InputError
from napari_polypcad.parallel.cores import limit_threads, thread_count
from napari_polypcad.progress import Progress, silent
from napari_polypcad.storage.crashes import record_crash

Result = TypeVar("Result")
Task = Callable[[Progress], Result]
"""It must pickle."""
_BYTES_A_JOB = 3 * 2**30
_DIED = "The process working on this scan died, perhaps for lack of memory."
_CONNECT_WITHIN_S = 15


def _attempt(task: Task[Result], progress: Progress = silent) -> Result | InputError:
    try:
        return task(progress)
    except InputError as error:
        return error
    except MemoryError:
        return InputError("There is not enough memory for this scan.")
    except Cancelled:
        raise
    except Exception as error:
        return InputError(record_crash(error))


def _in_processes(tasks: Sequence[Task[Result]], jobs: int, cores: int) -> Iterator[Result | InputError]:
    """A pool for each job: when a process of a shared pool dies, the whole pool's work is lost."""
    new_pool = partial(
        ProcessPoolExecutor, 1, multiprocessing.get_context("spawn"), limit_threads, (max(cores // jobs, 1),)
    )
    idle: SimpleQueue[ProcessPoolExecutor] = SimpleQueue()
    for _ in range(jobs):
        idle.put(new_pool())

    def run(task: Task[Result]) -> Result | InputError:
        pool = idle.get()
        try:
            return pool.submit(_attempt, task).result()
        except BrokenProcessPool:
            pool = new_pool()
            return InputError(_DIED)
        finally:
            idle.put(pool)

    threads = ThreadPoolExecutor(jobs)
    try:
        yield from threads.map(run, tasks)
    finally:
        threads.shutdown(cancel_futures=True)
        while not idle.empty():
            idle.get().shutdown()


def _on_cluster(tasks: Sequence[Task[Result]], address: str) -> Iterator[Result | InputError]:
    try:
        import distributed
    except ImportError:
        raise InputError("--scheduler needs Dask: install napari-polypcad with its 'dask' extra.") from None
    try:
        client: Any = distributed.Client(address, timeout=_CONNECT_WITHIN_S, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(f"No Dask scheduler answers at {address}.") from None
    with client:
        futures = [client.submit(_attempt, task, pure=False, priority=-n) for n, task in enumerate(tasks)][::-1]
        while futures:
            try:
                yield futures.pop().result()
            except distributed.KilledWorker:
                yield InputError(_DIED)


@dataclass(frozen=True)
class Runner:
    jobs: int = 0
    """Local processes; 0 takes as many as cores and memory allow."""
    scheduler: str = ""

    def run(self, tasks: Sequence[Task[Result]], progress: Progress = silent) -> Iterator[Result | InputError]:
        """Each task's result or error, in the order given. A single task runs in this process."""
        if len(tasks) <= 1 and not (tasks and self.scheduler):
            yield from (_attempt(task, progress) for task in tasks)
            return
        import psutil

        cores = thread_count()
        jobs = self.jobs or max(min(cores, psutil.virtual_memory().available // _BYTES_A_JOB), 1)
        results = (
            _on_cluster(tasks, self.scheduler) if self.scheduler else _in_processes(tasks, min(jobs, len(tasks)), cores)
        )
        progress(f"0 of {len(tasks)} scans", 0.0)
        for done, result in enumerate(results, 1):
            progress(f"{done} of {len(tasks)} scans", done / len(tasks))
            yield result
