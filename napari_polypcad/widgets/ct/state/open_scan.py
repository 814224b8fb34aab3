"""A scan in the window, and the work on it that runs in a worker's thread."""

from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import permutations

from napari_polypcad.ct.colon.linking import link_centrelines
from napari_polypcad.ct.model.scoring import Model
from napari_polypcad.ct.pictures.warm_up import warm_up
from napari_polypcad.ct.pipeline import Detection, Pipeline
from napari_polypcad.ct.review import membership, opening, store
from napari_polypcad.ct.review.detections import detection_path, save_detection
from napari_polypcad.ct.review.lesions import remembered_link
from napari_polypcad.ct.review.position import ScanData, searched
from napari_polypcad.ct.review.store.summary import SUMMARY
from napari_polypcad.ct.segmentation.lumen import Lumen
from napari_polypcad.ct.settings import Settings
from napari_polypcad.errors import InputError
from napari_polypcad.progress import Progress
from napari_polypcad.widgets.ct.reader import Loaded


@dataclass(frozen=True, eq=False)
class SearchResult:
    detection: Detection
    lumen: Lumen | None = None
    warning: str = ""


class OpenScan:
    """The pixels and their search. What readers say of them is in the session's `Position`."""

    def __init__(self, loaded: Loaded) -> None:
        self.loaded, self.scan, self.source, self.name = loaded, loaded.scan, loaded.source, loaded.name
        self.key = loaded.scan.key
        self.pipeline = Pipeline(loaded.scan)
        self.detection: Detection | None = None
        self.lumen: Lumen | None = None
        """Of the last search in this window, for previews."""
        self.warning = ""
        self.coverage_by_reader: dict[str, bytes] = {}

    @property
    def found(self) -> Detection:
        return searched(self.detection, self.name)

    @property
    def data(self) -> ScanData:
        return ScanData(self.scan, self.source, self.detection)

    def restore(self, record: store.ScanRecord) -> list[store.Change]:
        """Take the stored coverage and detection. Returns the changes that keep that detection's settings."""
        self.coverage_by_reader = store.load_coverage(self.key)
        try:
            self.detection = opening.cached_detection(record)
        except InputError as error:
            self.warning = str(error)
        warm_up(self.scan, self.detection)
        return opening.rescuing_settings(record, self.detection) if self.detection else []

    def search(self, settings: Settings, model: Model, progress: Progress) -> SearchResult:
        detection, lumen = self.pipeline.run(settings, model, progress), self.pipeline.lumen(settings)
        warm_up(self.scan, detection)
        link_centrelines(detection.centreline, detection.centreline)  # loads its kernel here, off the GUI thread
        progress("Saving", 0.5)
        try:
            save_detection(detection_path(self.key), detection)
        except InputError as error:
            return SearchResult(detection, lumen, f"{error} The candidates will have to be found again next time.")
        return SearchResult(detection, lumen)

    def take(self, result: SearchResult) -> None:
        self.detection, self.lumen, self.warning = result.detection, result.lumen, result.warning


@dataclass(frozen=True, eq=False)
class Arrival:
    """Scans that are ready to join the session, with all that the store holds about their studies."""

    scans: list[OpenScan]
    records: dict[str, store.ScanRecord]
    changes: list[store.Change]
    """Not made yet."""
    unopened: dict[str, ScanData]
    """The cached detections of positions that are not open, where the store has no summary of them."""


def bring_in(loaded: Sequence[Loaded], beside: Collection[OpenScan], progress: Progress) -> Arrival:
    """Fetch the reviews and detections of scans that were just read. A copy of an open scan is passed over."""
    progress("Looking for an earlier review", 0.0)
    keys = {scan.key for scan in beside}
    scans = []
    for each in loaded:
        if each.scan.key not in keys:
            keys.add(each.scan.key)
            scans.append(OpenScan(each))
    described = [(each.scan, membership.describe(each.scan, each.source, each.name)) for each in (*beside, *scans)]
    changes = membership.noting(described)
    records = membership.records_around(keys, changes)
    with ThreadPoolExecutor() as pool:  # unpacking a detection lets go of the GIL
        for rescued in pool.map(lambda scan: scan.restore(records[scan.key]), scans):
            changes += rescued
    progress("Preparing the views", 0.5)
    for pair in permutations([each.detection.centreline for each in (*beside, *scans) if each.detection], 2):
        remembered_link(*pair)
    studies = [group for group in store.study_groups(store.applied(records, changes).values()) if keys & set(group)]
    unopened = {
        key: opening.searched(records[key], ScanData(), search=False)
        for key in set().union(*studies) - keys
        if key in records and not records[key].value(store.SHARED, SUMMARY)
    }
    return Arrival(scans, records, changes, unopened)
