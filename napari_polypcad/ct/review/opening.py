"""Opening a study whole, from its files or from the store alone."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

from napari_polypcad.ct.model.scoring import load_model
from napari_polypcad.ct.pipeline import Detection, detect
from napari_polypcad.ct.reading import ScanSource, find_scans
from napari_polypcad.ct.reading.sources import patient_of
from napari_polypcad.ct.review import store
from napari_polypcad.ct.review.changes import tuning, without_operating_point
from napari_polypcad.ct.review.consensus import agreed_view
from napari_polypcad.ct.review.detections import detection_path, load_detection, save_detection
from napari_polypcad.ct.review.marks import CONSENSUS
from napari_polypcad.ct.review.position import SETTINGS, ScanData
from napari_polypcad.ct.review.store import SHARED, Change, Opening, ScanRecord
from napari_polypcad.ct.review.store.summary import SUMMARY
from napari_polypcad.ct.review.study import Study, objection
from napari_polypcad.ct.scan import Scan, same_acquisition
from napari_polypcad.ct.settings import DEFAULTS, Settings
from napari_polypcad.errors import InputError
from napari_polypcad.progress import Progress, silent
from napari_polypcad.storage.home import now

_OPENED_TOGETHER = timedelta(seconds=10)
"""Release 0.1.0 noted the two scans of a pair one after the other, with one cached detection read between."""


def describe(scan: Scan, source: ScanSource | None, name: str = "") -> ScanRecord:
    """What the store keeps of a scan's files."""
    return ScanRecord(
        key=scan.key,
        name=name or (source.description if source else "scan"),
        path=str(source.location.resolve()) if source else "",
        patient=patient_of(source, scan) if source else scan.patient_key or scan.key,
        opened=now(),
        examination=scan.study_key,
        posture=scan.position,
        acquisition=scan.acquisition,
    )


def sources_of(record: ScanRecord) -> list[ScanSource]:
    """Those at the place where the scan was last opened, the one of its name first."""
    with suppress(InputError):
        sources = find_scans(record.path) if record.path else []
        return sorted(sources, key=lambda source: source.description != record.name)
    return []


def find_again(record: ScanRecord, progress: Progress = silent) -> tuple[Scan, ScanSource] | None:
    """Read a stored scan from where it was last opened. None if it is not there, or another scan is."""
    sources = sources_of(record)
    for source in [source for source in sources if source.description == record.name] or sources:
        with suppress(InputError):
            if (scan := source.read(progress)).key == record.key:
                return scan, source
    return None


def _were_read_as_a_pair(one: ScanRecord, other: ScanRecord, count: int) -> bool:
    """For two of a patient's `count` scans in a store of 0.1.0, whose files can no longer be asked."""
    apart = abs(datetime.fromisoformat(one.opened) - datetime.fromisoformat(other.opened))
    are_neighbours = bool(other.path) and Path(one.path).parent == Path(other.path).parent
    return apart < _OPENED_TOGETHER or (count == 2 and are_neighbours)


def _recovering_examinations(opened: ScanRecord) -> list[Change]:
    """Release 0.1.0 stored a scan's patient but not its examination, so the patient's other scans are looked at."""
    unknown = [record for record in store.scans_of_patient(opened.patient) if record.examination is None]
    own = next((record for record in unknown if record.key == opened.key), None)
    changes: list[Change] = []
    for record in unknown:
        if record is own:
            continue
        named = {source.study_key for source in sources_of(record) if source.description == record.name}
        if len(named) == 1:
            changes.append(Opening(replace(record, examination=named.pop())))
        elif own and not named and _were_read_as_a_pair(own, record, len(unknown)):
            changes += store.linking(own.key, record.key)
    return changes


def noting(opened: Sequence[ScanRecord]) -> list[Change]:
    """The changes that record the opening of scans, and join those that are copies of one acquisition."""
    changes: list[Change] = []
    for record in opened:
        if record.examination:
            changes += _recovering_examinations(record)
    changes += map(Opening, opened)
    for one, other in itertools.combinations(opened, 2):
        if one.key != other.key and same_acquisition(one.acquisition, other.acquisition):
            changes += store.linking(one.key, other.key)
    return changes


def records_around(keys: Iterable[str], unsaved: Sequence[Change] = ()) -> dict[str, ScanRecord]:
    """The stored records of these scans, of their studies and of their patients' strays, before `unsaved` is made."""
    described = [change.described for change in unsaved if isinstance(change, Opening)]
    wanted = {*keys, *(change.scan_key for change in unsaved)}
    records = store.load_studies(wanted, [record.examination for record in described])
    patients = {record.patient for record in (*records.values(), *described)} - {""}
    return {stray.key: stray for patient in patients for stray in store.scans_of_patient(patient)} | records


def study_of(key: str, records: Mapping[str, ScanRecord], reader: str, data: Mapping[str, ScanData]) -> Study:
    """The study that holds this scan. A stored scan that nobody searched or marked is no part of it."""
    keys = next(group for group in store.study_groups(records.values()) if key in group)
    members = [
        record
        for record in map(records.__getitem__, keys)
        if record.key == key
        or record.key in data
        or record.marks
        or record.value(SHARED, SUMMARY)
        or record.linked_keys
    ]
    patients = {record.patient for record in members}
    strays = [r for r in records.values() if r.key not in keys and r.patient in patients and not r.examination]
    return Study(tuple(members), reader, data, tuple(strays))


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
    changes = noting([describe(each.scan, each.source) for each in data.values() if each.scan])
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
            more.append(Opening(replace(describe(*found), opened=record.opened)))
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
        keys, own = {record.key for record in records}, Counter(r.patient for r in records if not r.examination)
        patients = {record.patient for record in records if unplaced[record.patient] > own[record.patient]} - {""}
        strays = [stray for patient in patients for stray in store.scans_of_patient(patient) if stray.key not in keys]
        yield reported_view(Study(tuple(records), user, strays=tuple(strays)), reader)


def stored_study(scan_key: str, reader: str | None = None) -> Study | None:
    """The study that holds this scan, from the store alone."""
    records = records_around([scan_key])
    if not records[scan_key].opened:
        return None
    return reported_view(study_of(scan_key, records, store.current_reader(), {}), reader)


def keep_search(scan: Scan, source: ScanSource | None, detection: Detection) -> None:
    """Record that a scan was searched, so that it counts in its study and in the worklist before anyone opens it."""
    changes = noting([describe(scan, source)])
    record = store.applied({scan.key: store.load(scan.key)}, changes)[scan.key]
    study = Study((record,), SHARED, {scan.key: ScanData(scan, source, detection)})
    store.save([*changes, *study.summarising()])
