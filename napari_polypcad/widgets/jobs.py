"""Work off the GUI thread, with progress and cancelling."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from qtpy.QtCore import QCoreApplication, QObject, QTimer, Signal
from qtpy.QtWidgets import QHBoxLayout, QProgressBar, QPushButton, QWidget

from napari_polypcad.errors import Cancelled, InputError
from napari_polypcad.progress import Progress
from napari_polypcad.storage.crashes import failure_message

Result = TypeVar("Result")
_POLL_MS = 15


_FAREWELLS: set[Callable[[], None]] = set()


def when_destroyed(owner: QObject, action: Callable[[], None]) -> None:
    """Python may collect a slot along with its sender just before Qt calls it, which crashes. So it is kept here."""

    def farewell() -> None:
        _FAREWELLS.discard(farewell)
        action()

    _FAREWELLS.add(farewell)
    owner.destroyed.connect(farewell)


@dataclass
class _Job:
    done: Callable[[Any], None]
    future: Future[Any] = field(default_factory=Future)
    stage: str = ""
    fraction: float = 0.0
    cancelled: bool = False

    def report(self, stage: str, fraction: float) -> None:
        if self.cancelled:
            raise Cancelled
        self.stage, self.fraction = stage, fraction


class Worker(QObject):
    """Runs one job at a time. A new job cancels the one before, whose result is then never delivered.

    The thread touches no Qt object; a timer looks in on it. So the window may close at any moment.
    """

    progressed = Signal(str, float)
    busy_changed = Signal(bool)
    failed = Signal(str)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._pool = ThreadPoolExecutor(1, thread_name_prefix="polypcad")
        self._current: list[_Job] = []
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._look_in)
        when_destroyed(self, partial(_abandon, self._current))
        if application := QCoreApplication.instance():
            application.aboutToQuit.connect(self.cancel)

    @property
    def busy(self) -> bool:
        return bool(self._current)

    def start(self, work: Callable[[Progress], Result], done: Callable[[Result], None]) -> None:
        """Call `work(progress)` in the thread, then `done(result)` on the GUI thread."""
        _abandon(self._current)
        job = _Job(done)
        job.future = self._pool.submit(work, job.report)
        self._current.append(job)
        self._timer.start(_POLL_MS)
        self.busy_changed.emit(True)

    def cancel(self) -> None:
        _abandon(self._current)
        self._timer.stop()
        self.busy_changed.emit(False)

    def _look_in(self) -> None:
        job = self._current[0]
        if not job.future.done():
            self.progressed.emit(job.stage, job.fraction)
            return
        self.cancel()
        try:
            job.done(job.future.result())
        except Exception as error:
            self.failed.emit(failure_message(error))
            if not isinstance(error, InputError | MemoryError):
                raise


def _abandon(jobs: list[_Job]) -> None:
    for job in jobs:
        job.cancelled = True
        job.future.cancel()
    jobs.clear()


class WorkerBar(QWidget):
    """A worker's stage and progress with a cancel button, shown while it is busy."""

    def __init__(self, worker: Worker) -> None:
        super().__init__()
        self.bar = QProgressBar()
        self.bar.setToolTip("The running stage, and how much of it is done")
        self.cancel_button = QPushButton("Cancel")
        self.cancel_button.setToolTip("Stop; what is shown stays as it is")
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.bar, 1)
        layout.addWidget(self.cancel_button)
        self.cancel_button.clicked.connect(worker.cancel)
        worker.progressed.connect(self._show)
        worker.busy_changed.connect(self.setVisible)
        self.hide()

    def _show(self, stage: str, fraction: float) -> None:
        self.bar.setFormat(stage or "Starting")
        self.bar.setValue(round(100 * fraction))
