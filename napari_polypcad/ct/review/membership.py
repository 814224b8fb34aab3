"""Which stored scans belong to a study, and where their files are."""

import hashlib
import itertools
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

from napari_polypcad.ct.reading import ScanSource, find_scans
from napari_polypcad.ct.reading.sources import patient_of
from napari_polypcad.ct.review import store
from napari_polypcad.ct.review.position import ScanData
from napari_polypcad.ct.review.store import SHARED, Change, MarkEdit, Opening, ScanRecord, Statement
from napari_polypcad.ct.review.store.records import SAME_STUDY, SUCCESSOR
from napari_polypcad.ct.review.store.summary import SUMMARY
from napari_polypcad.ct.review.study import Study
from napari_polypcad.ct.scan import Scan, same_acquisition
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


def _rival_folder(new: ScanRecord, stored: ScanRecord) -> Path | None:
    """The folder that tells two scans apart, if they claim one position in one examination and cannot both be right."""
    if not (stored.path and stored.posture) or stored.path == new.path or stored.posture != new.posture:
        return None
    if not stored.acquisition or same_acquisition(new.acquisition, stored.acquisition):
        return None
    if Path(new.path).parent != Path(stored.path).parent:
        return Path(new.path).parent
    # Side by side, a position that was repeated has another series number.
    return Path(new.path) if new.name.split(",")[0] == stored.name.split(",")[0] else None


def _told_apart(opened: Sequence[ScanRecord]) -> list[ScanRecord]:
    """Some anonymisers give all patients one name and one study UID. Each then gets an examination of their own."""
    stored = store.load_studies([record.key for record in opened], [record.examination for record in opened])
    examinations: dict[str | None, str | None] = {}
    for record in opened:
        if record.examination and (known := stored[record.key].examination or "").startswith(record.examination):
            examinations[record.examination] = known
    for record in opened:
        peers = [
            other for other in stored.values() if other.examination == record.examination and other.key != record.key
        ]
        folder = next(filter(None, (_rival_folder(record, other) for other in peers)), None)
        if record.examination and folder:
            suffix = hashlib.sha256(os.fsencode(folder)).hexdigest()[:8]
            examinations.setdefault(record.examination, f"{record.examination}-{suffix}")
    return [replace(record, examination=examinations.get(record.examination, record.examination)) for record in opened]


def noting(scans: Sequence[tuple[Scan, ScanRecord]]) -> list[Change]:
    """The changes that record the opening of scans, each as `describe` gives it, and join copies of one acquisition."""
    opened = [record for _, record in scans]
    changes: list[Change] = []
    for record in opened:
        if record.examination:
            changes += _recovering_examinations(record)
    changes += map(Opening, _told_apart(opened))
    for scan, record in scans:
        changes += _inheriting(scan, record)
    for one, other in itertools.combinations(opened, 2):
        if one.key != other.key and same_acquisition(one.acquisition, other.acquisition):
            changes += store.linking(one.key, other.key)
    return changes


def _inheriting(scan: Scan, new: ScanRecord) -> list[Change]:
    """Carry the reviews of release 0.1.0 over to a file that is now read with other values, as a padded one is.

    Marks are places in the patient, so they hold unless the file has changed or its geometry was stated anew.
    """
    if not new.path or any(note.endswith("that the user stated.") for note in scan.notes):
        return []
    changes: list[Change] = []
    for old in store.predecessors(new):
        has_changed = Path(new.path).stat().st_mtime > datetime.fromisoformat(old.opened).timestamp()
        if has_changed or (scan.patient_key and scan.patient_key != old.patient):
            continue
        for mark in itertools.chain.from_iterable(marks.values() for marks in old.marks.values()):
            changes.append(MarkEdit(new.key, mark.reader, mark, {}, mark.time))
        for reader, facts in old.facts.items():
            changes += [Statement(new.key, reader, name, fact.value, fact.time) for name, fact in facts.items()]
        for partner in old.linked_keys:
            changes += store.linking(new.key, store.load(partner).value(SHARED, SUCCESSOR) or partner)
        changes.append(Statement(old.key, SHARED, SUCCESSOR, new.key))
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
    return Study(tuple(members), reader, data, strays_of(members, [r for r in records.values() if r.key not in keys]))


def strays_of(members: Sequence[ScanRecord], others: Iterable[ScanRecord]) -> tuple[ScanRecord, ...]:
    """Those of the others that are of the study's patient, and not known to be of another examination."""

    def is_ruled_out(other: ScanRecord, member: ScanRecord) -> bool:
        is_same_file = other.key == member.key or (other.path, other.name) == (member.path, member.name)
        return is_same_file or member.value(SHARED, SAME_STUDY + other.key) is False

    patients = {member.patient for member in members}
    unplaced = [other for other in others if other.patient in patients and not other.examination]
    unplaced = [other for other in unplaced if not other.value(SHARED, SUCCESSOR)]
    return tuple(other for other in unplaced if not any(is_ruled_out(other, member) for member in members))
