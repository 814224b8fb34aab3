"""Reading a scan while the detector loads. This module imports none of the detector."""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from napari_polypcad.ct.reading import ScanSource
from napari_polypcad.ct.scan import Scan
from napari_polypcad.progress import Progress


@dataclass(frozen=True)
class Ahead:
    """Work on one scan that goes on in another thread. Unpacking and hashing leave Python free for other work."""

    scan: Future[Scan]
    seconds: Future[float]
    """That reading took."""
    key: Future[str]
    """Empty unless it was asked for."""


def read_ahead(source: ScanSource, progress: Progress, *, with_key: bool) -> Ahead:
    started = time.perf_counter()
    thread = ThreadPoolExecutor(1)
    scan = thread.submit(source.read, progress)
    seconds = thread.submit(lambda: time.perf_counter() - started)
    key = thread.submit(lambda: scan.result().key if with_key else "")
    thread.shutdown(wait=False)
    return Ahead(scan, seconds, key)
