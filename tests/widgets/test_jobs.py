import gc
import threading

import pytest
from qtpy.QtCore import QObject

from napari_polypcad.errors import InputError
from napari_polypcad.widgets.jobs import Worker
from napari_polypcad.widgets.waiting import wait_for


def test_only_the_latest_jobs_result_is_delivered(qtbot):
    owner, release, results = QObject(), threading.Event(), []
    worker = Worker(owner)
    worker.start(lambda progress: release.wait() and "stale", results.append)
    worker.start(lambda progress: "fresh", results.append)
    release.set()
    qtbot.waitUntil(lambda: not worker.busy)
    assert results == ["fresh"]


def test_waiting_gives_the_result_or_the_error_and_outlives_garbage_collection(qtbot):
    def refuse(progress):
        raise InputError("No.")

    before = gc.get_threshold()
    gc.set_threshold(1, 1, 1)
    try:
        for number in range(5):
            assert wait_for(lambda progress, number=number: number) == number
            with pytest.raises(InputError, match="No"):
                wait_for(refuse)
            gc.collect()
            qtbot.wait(10)
    finally:
        gc.set_threshold(*before)
