"""Run one task for each scan of a cohort, in local processes or on a Dask cluster. A failure costs only its scan."""

from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from napari_polypcad.errors import Cancelled, InputError
from napari_polypcad.parallel.cores import thread_count, thread_limits
from napari_polypcad.parallel.workers import WorkerDied, Workers
from napari_polypcad.progress import Progress, silent
from napari_polypcad.storage.crashes import failure_message

Result = TypeVar("Result")
Task = Callable[[Progress], Result]
"""It must pickle."""
_BYTES_A_JOB = 3 * 2**30  # the peak for a scan with ten times the usual voxels
_DIED = "The process working on this scan died, perhaps for lack of memory."
_CONNECT_WITHIN_S = 15
_TRIES_ON_CLUSTER = 3
_beside_dask_worker = Workers()


def _attempt(task: Task[Result], progress: Progress = silent) -> Result | InputError:
    try:
        return task(progress)
    except InputError as error:
        return error
    except Cancelled:
        raise
    except Exception as error:
        return InputError(failure_message(error))


def _attempt_in(workers: Workers, task: Task[Result]) -> Result | InputError:
    try:
        return workers.call(_attempt, task)
    except WorkerDied:
        return InputError(_DIED)


def _in_processes(tasks: Sequence[Task[Result]], jobs: int) -> Generator[Result | InputError]:
    # The workers close first, so that an interrupted run does not wait for the scans that are under way.
    with ThreadPoolExecutor(jobs) as threads, Workers(thread_limits(max(thread_count() // jobs, 1))) as workers:
        yield from threads.map(partial(_attempt_in, workers), tasks)


def _attempt_on_dask_worker(task: Task[Result]) -> Result | InputError:
    """In a child process: Dask would blame a worker's death on every task that was queued on it."""
    return _attempt_in(_beside_dask_worker, task)


def _on_cluster(tasks: Sequence[Task[Result]], address: str) -> Generator[Result | InputError]:
    try:
        import distributed
    except ImportError:
        raise InputError("--scheduler needs Dask: install napari-polypcad with its 'dask' extra.") from None
    try:
        client: Any = distributed.Client(address, timeout=_CONNECT_WITHIN_S, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(f"No Dask scheduler answers at {address}.") from None

    def submit(number: int) -> Any:
        return client.submit(_attempt_on_dask_worker, tasks[number], pure=False, priority=-number)

    def result_of(number: int, future: Any) -> Result | InputError:
        for tries_left in reversed(range(_TRIES_ON_CLUSTER)):
            try:
                return future.result()
            except distributed.KilledWorker:
                future = submit(number) if tries_left else None
        return InputError(_DIED)

    with client:
        futures = deque(map(submit, range(len(tasks))))
        for number in range(len(tasks)):
            yield result_of(number, futures.popleft())  # dropping a future frees its result on the cluster


@dataclass(frozen=True)
class Runner:
    """Where tasks run."""

    jobs: int = 0
    """Local processes; 0 takes as many as cores and memory allow."""
    scheduler: str = ""
    """The address of a Dask scheduler, which is then used in place of local processes."""

    def _local_jobs(self) -> int:
        import psutil

        fitting_in_memory = psutil.virtual_memory().available // _BYTES_A_JOB
        return self.jobs or max(min(thread_count(), fitting_in_memory), 1)

    def run(self, tasks: Sequence[Task[Result]], progress: Progress = silent) -> Generator[Result | InputError]:
        """Each task's result or error, in the order given. A single local task runs in this process."""
        if tasks and self.scheduler:
            results = _on_cluster(tasks, self.scheduler)
        elif len(tasks) > 1:
            results = _in_processes(tasks, min(self._local_jobs(), len(tasks)))
        else:
            yield from (_attempt(task, progress) for task in tasks)
            return
        with closing(results):
            progress(f"0 of {len(tasks)} scans", 0.0)
            for done, result in enumerate(results, 1):
                progress(f"{done} of {len(tasks)} scans", done / len(tasks))
                yield result
