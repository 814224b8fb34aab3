"""Detection on many scans. Results are kept scan by scan, so a rerun resumes and the widget opens them at once."""

import io
import json
import zipfile
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from napari_polypcad.ct.batch.ahead import Ahead, read_ahead
from napari_polypcad.ct.batch.record import detection_record
from napari_polypcad.ct.geometry.sampling import sample_points
from napari_polypcad.ct.model.scoring import Model
from napari_polypcad.ct.pipeline import detect
from napari_polypcad.ct.reading import ScanSource
from napari_polypcad.ct.review import detections
from napari_polypcad.ct.settings import DEFAULTS, Settings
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
    """The detection's file. It travels back as bytes: a cluster's workers need not see the user's data folder."""


def _detect(source: ScanSource, model: Model, keep: bool, ahead: Ahead | None, progress: Progress) -> _Found:
    ahead = ahead or read_ahead(source, progress, with_key=keep)
    sample_points(np.zeros((2, 2, 2), np.int16), np.zeros(3))  # numba starts up on its first call, while the scan loads
    detection = detect(ahead.scan.result(), model=model, progress=progress)
    archive = io.BytesIO()
    if keep:
        detections.write_detection(archive, detection)
    return _Found(detection_record(source, detection, ahead.seconds.result()), ahead.key.result(), archive.getvalue())


def _record_path(source: ScanSource, model: Model) -> Path:
    return data_folder() / "records" / f"{source.signature(model.fingerprint)}.json"


def _earlier_record(source: ScanSource, model: Model) -> Record | None:
    with suppress(InputError), reading_json(_record_path(source, model), FORMAT, FORMAT_VERSION) as content:
        if detections.detection_path(content["key"]).exists():
            folder = {"folder": str(source.location)} if source.series else {}
            return {**content["record"], "scan": str(source.path), **folder, "resumed": True}
    return None


def _may_replace(path: Path) -> bool:
    """Not a search that the reader tuned, whose settings may be stored nowhere else; nor a later version's file."""
    try:
        with zipfile.ZipFile(path) as archive, archive.open("header.npy") as member:
            header = json.loads(np.load(member).tobytes())
        if header["version"] > detections.FORMAT_VERSION:
            return False
        is_default = header["settings"] == json.loads(json.dumps(asdict(DEFAULTS)))
        return is_default or not Settings.from_json(header["settings"]).departures(DEFAULTS)
    except (OSError, ValueError, LookupError, zipfile.BadZipFile, InputError):  # absent or damaged
        return True


def _keep(source: ScanSource, model: Model, found: _Found) -> InputError | None:
    path = detections.detection_path(found.key)
    try:
        if _may_replace(path):
            with replacing(path) as scratch:
                scratch.write_bytes(found.archive)
        write_json(_record_path(source, model), FORMAT, FORMAT_VERSION, {"key": found.key, "record": found.record})
    except InputError as error:
        return error
    return None


def detect_all(
    sources: Sequence[ScanSource],
    model: Model,
    runner: Runner,
    *,
    resume: bool = True,
    keep: bool = True,
    progress: Progress = silent,
    ahead: Ahead | None = None,
) -> Generator[tuple[ScanSource, Record | InputError]]:
    """Search each scan with the default settings.

    Parameters
    ----------
    resume : bool
        Take the kept results of scans whose files, model and program are unchanged.
    keep : bool
        Keep the results in the data folder. If that cannot be written to, each record gets a note.
    ahead : Ahead, optional
        If there is one source, and it is being read already.

    Yields
    ------
    source, record
        In the order given. The record is the object that `detect --json` prints, or else why there is none.
    """
    earlier = [_earlier_record(source, model) if resume else None for source in sources]
    to_do = [source for source, record in zip(sources, earlier, strict=True) if record is None]
    tasks = [partial(_detect, source, model, keep, ahead) for source in to_do]
    with closing(runner.run(tasks, progress)) as results:
        for source, record in zip(sources, earlier, strict=True):
            if record is not None:
                yield source, record
            elif isinstance(found := next(results), InputError):
                yield source, found
            elif keep and (error := _keep(source, model, found)):
                notes = [*found.record["notes"], f"This result was not kept for later: {error}"]
                yield source, {**found.record, "notes": notes}
            else:
                yield source, found.record
