"""Work on the review store off the GUI thread. The store may be locked by another window, or on a slow disk."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

from qtpy.QtCore import QObject, QTimer, Signal

from napari_polypcad.storage.crashes import failure_message

Result = TypeVar("Result")
_POLL_MS = 5


class StoreQueue(QObject):
    """Runs every job, in the order given. Unlike a `Worker`'s, none is ever dropped: Python waits for them at exit."""

    failed = Signal(str)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._pool = ThreadPoolExecutor(1, thread_name_prefix="polypcad-store")
        self._pending: deque[tuple[Future[Any], Callable[[Any], None] | None, Callable[[], None] | None]] = deque()
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._deliver)

    @property
    def busy(self) -> bool:
        return bool(self._pending)

    def submit(
        self,
        work: Callable[[], Result],
        done: Callable[[Result], None] | None = None,
        undone: Callable[[], None] | None = None,
    ) -> None:
        """Call `work()` in the thread, then `done(result)` on the GUI thread; or `undone()` and `failed`."""
        self._pending.append((self._pool.submit(work), done, undone))
        self._timer.start(_POLL_MS)

    def flush(self) -> None:
        """Wait for all jobs and deliver their results, as when the widget closes."""
        while self._pending:
            wait([self._pending[-1][0]])
            self._deliver()

    def _deliver(self) -> None:
        while self._pending and self._pending[0][0].done():
            future, done, undone = self._pending.popleft()
            if error := future.exception():
                if undone:
                    undone()
                self.failed.emit(failure_message(error))
            elif done:
                done(future.result())
        if not self._pending:
            self._timer.stop()
