"""Calls in other processes, so that a crash or a lack of memory costs one call and no more.

The pools of `multiprocessing` do not serve here: one dead process fails all the pool's work, its processes outlive a
killed parent, they cannot be started from a Dask worker, and they run the user's script again on starting.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from queue import SimpleQueue
from typing import Any, Self, TypeVar

import cloudpickle

Result = TypeVar("Result")


class WorkerDied(Exception):
    """The process crashed, was killed or ran out of time."""


class Workers:
    """Processes that start when needed and are used again. As many run as there are threads that `call`.

    They end with `close`, or with this process, however that ends.
    """

    def __init__(self, environment: Mapping[str, str] = {}, *, quiet: bool = False) -> None:
        """With `quiet`, what the processes print is dropped."""
        self._environment, self._quiet = environment, quiet
        self._idle: list[subprocess.Popen[bytes]] = []
        self._all: set[subprocess.Popen[bytes]] = set()
        self._lock = threading.Lock()
        self._is_closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _borrow(self) -> Any:
        with self._lock:
            if self._is_closed:
                raise WorkerDied
            while self._idle:
                if (process := self._idle.pop()).poll() is None:
                    return process
            process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"import {__name__} as workers; workers.serve()"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL if self._quiet else None,
                env={**os.environ, **self._environment, "PYTHONPATH": os.pathsep.join(sys.path)},
            )
            self._all.add(process)
            return process

    def _end(self, process: Any) -> None:
        self._all.discard(process)
        process.kill()
        with suppress(OSError), process:  # closes its pipes and waits for it
            pass

    def call(self, function: Callable[..., Result], *arguments: Any, within_s: float | None = None) -> Result:
        """`function(*arguments)` in a process of its own. Raises what the function raises, or `WorkerDied`."""
        request = cloudpickle.dumps((function, arguments))
        process = self._borrow()
        try:
            with _deadline(process, within_s):
                pickle.dump(request, process.stdin)
                process.stdin.flush()
                result, error = pickle.load(process.stdout)
        except BaseException as interruption:
            self._end(process)
            if isinstance(interruption, OSError | EOFError | ValueError | pickle.UnpicklingError):
                raise WorkerDied from None
            raise
        self._idle.append(process)
        if error is not None:
            raise error
        return result

    def close(self) -> None:
        """End the processes at once. Calls that are under way raise `WorkerDied`."""
        with self._lock:
            self._is_closed = True
        for process in list(self._all):
            self._end(process)


@contextmanager
def _deadline(process: subprocess.Popen[bytes], seconds: float | None) -> Iterator[None]:
    timer = threading.Timer(seconds or threading.TIMEOUT_MAX, process.kill)
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def _listen(requests: SimpleQueue[bytes]) -> None:
    """The pipe closes when the parent ends, even by SIGKILL. This process then stops in the middle of its work."""
    try:
        while True:
            requests.put(pickle.load(sys.stdin.buffer))
    finally:
        os._exit(0)


def serve() -> None:
    """What each worker runs."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C reaches every process of a terminal; the parent decides
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a library prints must not mix with the replies
    requests: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_listen, args=(requests,), daemon=True).start()
    while True:
        try:
            function, arguments = pickle.loads(requests.get())
            replies.write(cloudpickle.dumps((function(*arguments), None)))
        except Exception as error:
            replies.write(cloudpickle.dumps((None, error)))
        replies.flush()
