"""For napari's readers and sample data, which must return their result but need not freeze the window."""

from collections.abc import Callable
from typing import TypeVar

from qtpy.QtCore import QEventLoop, Qt
from qtpy.QtWidgets import QApplication, QProgressDialog

from napari_polypcad.errors import InputError
from napari_polypcad.progress import Progress, silent
from napari_polypcad.widgets.jobs import Worker

Result = TypeVar("Result")


def wait_for(work: Callable[[Progress], Result]) -> Result | None:
    """Run `work` in a thread behind a progress dialog. None if the user cancels."""
    if QApplication.instance() is None:
        return work(silent)
    dialog, loop = QProgressDialog("Opening", "Cancel", 0, 100, QApplication.activeWindow()), QEventLoop()
    dialog.setWindowTitle("PolypCAD")
    dialog.setAutoReset(False)
    dialog.setWindowModality(Qt.WindowModality.ApplicationModal)
    worker = Worker(dialog)
    results: list[Result] = []
    failures: list[str] = []

    def show(stage: str, fraction: float) -> None:
        dialog.setLabelText(stage)
        dialog.setValue(round(100 * fraction))

    # A modal dialog runs events inside setValue, which must not happen within the worker's own timer.
    worker.progressed.connect(show, Qt.ConnectionType.QueuedConnection)  # type: ignore[call-arg]
    worker.failed.connect(failures.append)
    worker.busy_changed.connect(lambda busy: None if busy else loop.quit())
    dialog.canceled.connect(worker.cancel)
    worker.start(work, results.append)
    dialog.show()
    loop.exec()
    dialog.reset()
    dialog.hide()
    if window := dialog.parentWidget():
        window.activateWindow()
    dialog.deleteLater()
    if failures:
        raise InputError(failures[0])
    return results.pop() if results else None
