"""Detection on many scans. Results are kept scan by scan, so a rerun resumes and the widget opens them at once."""

import io
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from napari_polypcad.ct.batch.record import detection_record
from napari_polypcad.ct.geometry.sampling import sample_points
from napari_polypcad.ct.model.scoring import Model
from napari_polypcad.ct.pipeline import detect
from napari_polypcad.ct.reading import ScanSource
from napari_polypcad.ct.review.detections import detection_path, write_detection
from napari_polypcad.errors import InputError
from napari_polypcad.parallel.cohort import Runner
from napari_polypcad.progress import Progress, silent
from napari_polypcad.storage.archive import reading_json, write_json
from napari_polypcad.storage.files import replacing
from napari_polypcad.storage.home import data_folder

FORMAT, FORMAT_VERSION = "polypcad detection record", 1
Record = dict[str, Any]


@dataclass(frozen=True)
class _Found:
    record: Record
    key: str
    archive: bytes


def _detect(source: ScanSource, model: Model, keep: bool, progress: Progress) -> _Found:
    """The archive travels back as bytes: a cluster's workers need not see the user's data folder."""
    archive = io.BytesIO()
    # Unpacking and hashing leave a core free, for starting numba and for the detection.
    with ThreadPoolExecutor(1) as beside:
        beside.submit(sample_points, np.zeros((2, 2, 2), np.int16), np.zeros(3))
        started = time.perf_counter()
        scan = source.read(progress)
        read_seconds = time.perf_counter() - started
        key = beside.submit(lambda: scan.key if keep else "")
        detection = detect(scan, model=model, progress=progress)
    if keep:
        write_detection(archive, detection)
    return _Found(detection_record(source, detection, read_seconds), key.result(), archive.getvalue())


def _record_path(source: ScanSource, model: Model) -> Path:
    return data_folder() / "records" / f"{source.signature(model.fingerprint)}.json"


def _earlier_record(source: ScanSource, model: Model) -> Record | None:
    try:
        with reading_json(_record_path(source, model), FORMAT, FORMAT_VERSION) as content:
            is_whole = detection_path(content["key"]).exists()
            return {**content["record"], "scan": str(source.path), "resumed": True} if is_whole else None
    except InputError:
        return None


def _keep(source: ScanSource, model: Model, found: _Found) -> Record:
    try:
        with replacing(detection_path(found.key)) as scratch:
            scratch.write_bytes(found.archive)
        write_json(_record_path(source, model), FORMAT, FORMAT_VERSION, {"key": found.key, "record": found.record})
    except InputError as error:
        return {**found.record, "notes": [*found.record["notes"], f"This result was not kept for later: {error}"]}
    return found.record


def detect_all(
    sources: Sequence[ScanSource],
    model: Model,
    runner: Runner,
    *,
    resume: bool = True,
    keep: bool = True,
    progress: Progress = silent,
) -> Iterator[tuple[ScanSource, Record | InputError]]:
    """Each scan's record, or why there is none, in the order given."""
    earlier = [_earlier_record(source, model) if resume else None for source in sources]
    tasks = [
        partial(_detect, source, model, keep) for source, record in zip(sources, earlier, strict=True) if record is None
    ]
    results = runner.run(tasks, progress)
    for source, record in zip(sources, earlier, strict=True):
        if record is not None:
            yield source, record
        elif isinstance(found := next(results), InputError):
            yield source, found
        else:
            yield source, _keep(source, model, found) if keep else found.record
