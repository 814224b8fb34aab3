"""One scan under review: its detection, its marks, and the changes that can be undone."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from napari_polypcad.ct.colon.segments import segment_at
from napari_polypcad.ct.pipeline import Detection
from napari_polypcad.ct.reading import ScanSource
from napari_polypcad.ct.reading.sources import patient_of
from napari_polypcad.ct.review import store
from napari_polypcad.ct.review.detections import detection_path, load_detection
from napari_polypcad.ct.review.entries import MarkRow, entries_of
from napari_polypcad.ct.review.marks import Mark, Verdict
from napari_polypcad.ct.scan import Scan, triple
from napari_polypcad.ct.settings import OperatingPoint
from napari_polypcad.errors import InputError
from napari_polypcad.storage.home import default_reader, now

_ADDED_SIZE_MM = 6.0


class ScanReview:
    def __init__(self, scan: Scan, source: ScanSource | None = None, name: str = "") -> None:
        self.scan, self.source = scan, source
        self.name = name or (source.description if source else "scan")
        self.detection: Detection | None = None
        self.marks: dict[str, Mark] = {}
        self.facts: dict[str, Any] = {}
        self.entries: list[MarkRow] = []
        path, patient = (
            (str(source.location.resolve()), patient_of(source, scan)) if source else ("", scan.patient_key or scan.key)
        )
        store.note_scan(scan.key, self.name, path, patient)
        self.refresh()

    def stored_detection(self) -> Detection | None:
        path = detection_path(self.scan.key)
        return load_detection(path) if path.exists() else None

    def show(self, detection: Detection | None) -> None:
        """The scan's operating point, once the reader has moved it, applies to every detection of it."""
        if detection and (point := self.facts.get("operating_point")):
            detection = replace(
                detection, settings=replace(detection.settings, operating_point=OperatingPoint(**point))
            )
        self.detection = detection
        self.entries = entries_of(detection, self.marks)

    def refresh(self) -> bool:
        """Take in what the store holds now, other windows' verdicts included. Returns whether that is news."""
        stored = store.load(self.scan.key)
        if stored == (self.marks, self.facts):
            return False
        self.marks, self.facts = stored
        self.show(self.detection)
        return True

    def snapshot(self) -> "ScanReview":
        """Changes replace marks, facts and entries and never alter them, so a shallow copy stays as it is."""
        return copy.copy(self)

    def set_fact(self, name: str, value: Any) -> None:
        store.set_fact(self.scan.key, name, value)
        self.refresh()

    def entry(self, mark_id: str) -> MarkRow | None:
        return next((entry for entry in self.entries if entry.mark.id == mark_id), None)

    @property
    def found(self) -> Detection:
        if self.detection is None:
            raise InputError(f"{self.name} has not been searched for polyps yet.")
        return self.detection

    @property
    def borders_mm(self) -> tuple[float, ...]:
        """The reader's are stored as places, so that they hold when the centreline is traced anew."""
        centreline = self.found.centreline
        if not (places := self.facts.get("borders_lps_mm")):
            return centreline.borders_mm
        stations = [np.linalg.norm(centreline.points_lps_mm - place, axis=1).argmin() for place in places]
        # A border at the very end leaves the segments after it empty.
        return tuple(float(n + (n == centreline.length_mm)) for n in np.maximum.accumulate(stations))

    def set_borders(self, borders_mm: Sequence[float] | None) -> None:
        """None returns to the estimate."""
        self.set_fact(
            "borders_lps_mm", borders_mm and [triple(self.found.centreline.point_at(mm)) for mm in borders_mm]
        )

    def distance_mm(self, entry: MarkRow) -> float:
        return self.found.centreline.distance_of_lesion(
            triple(entry.centre_lps_mm), triple(entry.axis_lps), entry.size_mm
        )

    def segment(self, entry: MarkRow) -> str:
        return segment_at(self.borders_mm, self.distance_mm(entry))

    def entry_for_new_polyp(self, lps_mm: np.ndarray) -> MarkRow:
        """The listed entry or the candidate that covers the place, or else a new one."""
        for entry in self.entries:
            if np.linalg.norm(entry.centre_lps_mm - lps_mm) < min(entry.size_mm / 2 + 1, 6):
                return entry
        axis = triple(self.found.wall.way_out(lps_mm))
        return MarkRow(Mark(centre_lps_mm=triple(lps_mm), axis_lps=axis, size_mm=_ADDED_SIZE_MM))

    @property
    def progress(self) -> tuple[int, int]:
        """How many of the listed entries have a verdict, and how many are listed."""
        listed = [entry for entry in self.entries if entry.is_listed]
        return sum(entry.mark.verdict != Verdict.NONE for entry in listed), len(listed)


@dataclass(frozen=True, eq=False)
class Edit:
    reading: ScanReview
    entry: MarkRow
    fields: dict[str, Any]


@dataclass
class History:
    """Makes edits, each saved before it shows, and takes them back."""

    reader: str = field(default_factory=default_reader)
    _undo: list[list[Edit]] = field(default_factory=list)
    _redo: list[list[Edit]] = field(default_factory=list)

    def _save(self, edits: Sequence[Edit]) -> list[Edit]:
        """Returns the edits that reverse these. Fields that they do not name keep what any window last stored."""
        reverse = []

        def changed(edit: Edit, stored: dict[str, Mark]) -> Mark:
            old = stored.get(edit.entry.mark.id, edit.entry.mark)
            reverse.append(Edit(edit.reading, edit.entry, {name: getattr(old, name) for name in edit.fields}))
            features = edit.entry.candidate.features if edit.entry.candidate else {}
            stamp = {"reader": self.reader, "time": now(), "features": old.features or features}
            return Mark.model_validate({**old.model_dump(), **edit.fields, **stamp})

        store.change_marks([(edit.reading.scan.key, partial(changed, edit)) for edit in edits])
        for edit in edits:
            edit.reading.refresh()
        return reverse[::-1]

    def apply(self, *edits: Edit) -> None:
        self._undo.append(self._save(edits))
        self._redo.clear()

    def _move(self, source: list[list[Edit]], target: list[list[Edit]]) -> Edit | None:
        if not source:
            return None
        target.append(self._save(source[-1]))
        return source.pop()[0]

    def undo(self) -> Edit | None:
        return self._move(self._undo, self._redo)

    def redo(self) -> Edit | None:
        return self._move(self._redo, self._undo)

    def forget(self, reading: ScanReview) -> None:
        for stack in (self._undo, self._redo):
            stack[:] = [edits for edits in stack if all(edit.reading is not reading for edit in edits)]
