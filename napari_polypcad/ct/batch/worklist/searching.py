"""Detection ahead of the reader, in a process of its own, so that the window keeps its speed and its memory."""

import os
from collections.abc import Sequence

import psutil

from napari_polypcad.ct.reading import ScanSource
from napari_polypcad.ct.review import store
from napari_polypcad.ct.review.membership import describe
from napari_polypcad.ct.review.opening import keep_search, searched
from napari_polypcad.ct.review.position import ScanData
from napari_polypcad.errors import InputError
from napari_polypcad.parallel.cores import thread_count, thread_limits
from napari_polypcad.parallel.workers import WorkerDied, Workers

_LOW_PRIORITY = getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", 10)  # Windows has classes, and the rest niceness


def search_study(sources: Sequence[ScanSource]) -> None:
    """Search each scan that has no cached detection, with the chosen model and its own settings, and keep that."""
    for source in sources:
        scan = source.read()
        record = store.load(scan.key)
        data = searched(record if record.opened else describe(scan, source), ScanData(scan, source))
        assert data.detection is not None
        keep_search(scan, source, data.detection)


def _search_politely(sources: Sequence[ScanSource]) -> None:
    process = psutil.Process()
    if os.name == "nt" or process.nice() < _LOW_PRIORITY:
        process.nice(_LOW_PRIORITY)
    search_study(sources)


class Searcher:
    """It leaves one core to the window. `close` ends a search that is under way."""

    def __init__(self) -> None:
        self._workers = Workers(thread_limits(max(thread_count() - 1, 1)))

    def search(self, sources: Sequence[ScanSource]) -> None:
        """As `search_study`."""
        try:
            self._workers.call(_search_politely, sources)
        except WorkerDied:
            raise InputError("The search stopped, perhaps for lack of memory.") from None

    def close(self) -> None:
        self._workers.close()
