"""Opening a study whole, from its files or from the store alone."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from napari_polypcad.ct.model.scoring import load_model
from napari_polypcad.ct.pipeline import Detection, detect
from napari_polypcad.ct.reading import ScanSource
from napari_polypcad.ct.review import store
from napari_polypcad.ct.review.changes import tuning, without_operating_point
from napari_polypcad.ct.review.consensus import agreed_view
from napari_polypcad.ct.review.detections import detection_path, load_detection, save_detection
from napari_polypcad.ct.review.marks import CONSENSUS
from napari_polypcad.ct.review.membership import describe, find_again, noting, records_around, strays_of, study_of
from napari_polypcad.ct.review.position import SETTINGS, ScanData
from napari_polypcad.ct.review.store import SHARED, Change, Opening, ScanRecord
from napari_polypcad.ct.review.study import Study, objection
from napari_polypcad.ct.scan import Scan
from napari_polypcad.ct.settings import DEFAULTS, Settings
from napari_polypcad.errors import InputError
from napari_polypcad.progress import Progress, silent


def cached_detection(record: ScanRecord) -> Detection | None:
    """The scan's detection, unless there is none or it was made with other settings than the scan's own."""
    if not (path := detection_path(record.key)).exists():
        return None
    detection = load_detection(path)
    is_stated = SETTINGS in record.facts.get(SHARED, {})
    return None if is_stated and without_operating_point(detection.settings) != settings_of(record) else detection


def settings_of(record: ScanRecord) -> Settings:
    stored = record.value(SHARED, SETTINGS)
    return Settings.from_json(stored) if stored else DEFAULTS


def rescuing_settings(record: ScanRecord, detection: Detection) -> list[Change]:
    """Release 0.1.0 kept tuned settings in the cached detection alone."""
    is_lost = without_operating_point(detection.settings) != settings_of(record)
    return tuning(record.key, detection.settings) if is_lost else []


def reported_view(study: Study, reader: str | None) -> Study:
    """The named reader's. With None: the user's if they have read it, or else its one reader's, or the consensus."""
    if reader is None and study.readers and study.reader not in study.readers:
        reader = study.readers[0] if len(study.readers) == 1 else CONSENSUS
    return agreed_view(study) if reader == CONSENSUS else study.as_reader(reader or study.reader)


def searched(record: ScanRecord, data: ScanData, *, search: bool = True, progress: Progress = silent) -> ScanData:
    """With its cached detection; or, if there is none and `search` is true, with a new one."""
    detection = None
    with suppress(InputError):  # a damaged cache is made anew
        detection = cached_detection(record)
    if detection is None and search and data.scan:
        model = load_model()
        with suppress(InputError):
            model = load_model(store.preferences().get("model", "default"))
        detection = detect(data.scan, settings_of(record), model, progress)
        with suppress(InputError):  # the data folder may be read-only
            save_detection(detection_path(record.key), detection)
    return replace(data, detection=detection)


def open_study(
    sources: Sequence[ScanSource],
    *,
    reader: str | None = None,
    same_patient: bool = False,
    search: bool = True,
    progress: Progress = silent,
) -> Study:
    """Open the whole study that these scans belong to.

    Its other stored positions are read from where they were last opened. One that is out of reach still counts, by
    what is stored of it. A read-only data folder is no obstacle.

    Parameters
    ----------
    sources : sequence of ScanSource
        One or more of its positions. Copies of one scan count once.
    reader : str, optional
        Whose view it is; see `reported_view`.
    same_patient : bool
        Join scans whose files do not show that they belong together. That is remembered.
    search : bool
        Whether to search a scan that has no cached detection, with its tuned settings.
    progress : callable
        Takes a stage's name and the share of it that is done.

    Raises
    ------
    InputError
        If a scan cannot be read, or the scans are not of one study.
    """
    data: dict[str, ScanData] = {}
    for source in sources:
        scan = source.read(progress)
        if scan.key not in data or scan.study_key:
            data[scan.key] = ScanData(scan, source)
    first, *others = data
    changes = noting([(each.scan, describe(each.scan, each.source)) for each in data.values() if each.scan])
    records = store.applied(records_around(data, changes), changes)
    if reason := objection([records[key] for key in data], store.study_groups(records.values())):
        if not same_patient:
            raise InputError(f"{reason[:-1]}; add --same-patient if they belong together.")
        links = [change for other in others for change in store.linking(first, other)]
        changes, records = [*changes, *links], store.applied(records, links)

    study = study_of(first, records, store.current_reader(), data)
    more: list[Change] = []
    for record in study.records:
        if record.key not in data and (found := find_again(record, progress)):
            data[record.key] = ScanData(*found)
            described = replace(describe(*found), opened=record.opened)
            more.append(Opening(replace(described, examination=record.examination or described.examination)))
        data[record.key] = searched(record, data.get(record.key, ScanData()), search=search, progress=progress)
        if detection := data[record.key].detection:
            more += rescuing_settings(record, detection)
    study = replace(study, data=data).after(more)
    summaries = study.summarising()
    with suppress(InputError):  # the data folder may be read-only
        store.save([*changes, *more, *summaries])
    return reported_view(study.after(summaries), reader)


def stored_studies(reader: str | None = None, among: Sequence[Sequence[ScanRecord]] | None = None) -> Iterator[Study]:
    """Each study from the store alone, the last opened first, with only a few in memory at a time.

    `among` keeps to those of `store.outlines()`, in the order given.
    """
    user, every = store.current_reader(), store.outlines()
    unplaced = Counter(record.patient for group in every for record in group if not record.examination)
    for records in store.all_studies(every if among is None else among):
        own = Counter(record.patient for record in records if not record.examination)
        patients = {record.patient for record in records if unplaced[record.patient] > own[record.patient]} - {""}
        strays = strays_of(records, [other for patient in patients for other in store.scans_of_patient(patient)])
        yield reported_view(Study(tuple(records), user, strays=strays), reader)


def stored_study(scan_key: str, reader: str | None = None) -> Study | None:
    """The study that holds this scan, from the store alone."""
    records = records_around([scan_key])
    if not records[scan_key].opened:
        return None
    return reported_view(study_of(scan_key, records, store.current_reader(), {}), reader)


def keep_search(scan: Scan, source: ScanSource | None, detection: Detection) -> None:
    """Record that a scan was searched, so that it counts in its study and in the worklist before anyone opens it."""
    changes = noting([(scan, describe(scan, source))])
    record = store.applied({scan.key: store.load(scan.key)}, changes)[scan.key]
    study = Study((record,), SHARED, {scan.key: ScanData(scan, source, detection)})
    store.save([*changes, *study.summarising()])
