"""One scan of a study, as one reader sees it."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from pydantic import ValidationError

from napari_polypcad.ct.colon.quality import SegmentQuality, segment_quality
from napari_polypcad.ct.model.ranking import Candidate
from napari_polypcad.ct.pipeline import Detection
from napari_polypcad.ct.reading import ScanSource
from napari_polypcad.ct.review.marks import Mark
from napari_polypcad.ct.review.rows import UNMEASURED_EXTENT_MM, MarkRow, blank_mark, rows_of
from napari_polypcad.ct.review.store import SHARED, ScanRecord
from napari_polypcad.ct.review.store.records import SECONDS
from napari_polypcad.ct.review.store.summary import SUMMARY, Place, Summary, kept_candidates
from napari_polypcad.ct.scan import Scan, Triple
from napari_polypcad.ct.settings import DEFAULTS, OperatingPoint, Settings
from napari_polypcad.errors import InputError

PLAUSIBLE_SCORE = 0.1
"""Below this a candidate is offered as nobody's partner. It is also the gallery's wider filter."""
SETTINGS, OPERATING_POINT, BORDERS, COVERAGE = "settings", "operating_point", "borders_lps_mm", "coverage"
"""Names of facts. The operating point and the coverage are a reader's; the other two are shared."""


def searched(detection: Detection | None, scan_name: str) -> Detection:
    """The detection, for work that cannot do without one."""
    if detection is None:
        raise InputError(f"{scan_name} has not been searched for polyps yet.")
    return detection


@dataclass(frozen=True, eq=False)
class ScanData:
    """What is in memory of a scan. Any of it may be missing."""

    scan: Scan | None = None
    source: ScanSource | None = None
    detection: Detection | None = None


@dataclass(frozen=True, eq=False)
class Position:
    """A snapshot. Its rows, places, notes and quality are there even when the scan's files are out of reach."""

    record: ScanRecord
    reader: str
    data: ScanData = field(default_factory=ScanData)
    copy_of: str | None = None
    """The key of the position that this is a copy or a reformat of. The two have the same coordinates."""
    hides_candidates: bool = False
    """True during the reader's own search."""
    partnered: frozenset[str] = frozenset()
    """The mark ids of weak candidates that are listed for their partners' sake."""

    @property
    def key(self) -> str:
        return self.record.key

    @property
    def name(self) -> str:
        return self.record.name

    @property
    def path(self) -> str:
        return self.record.path

    @property
    def patient(self) -> str:
        return self.record.patient

    @property
    def posture(self) -> str | None:
        return self.record.posture

    @property
    def label(self) -> str:
        return self.posture or self.name

    @property
    def scan(self) -> Scan | None:
        return self.data.scan

    @property
    def source(self) -> ScanSource | None:
        return self.data.source

    @property
    def readers(self) -> list[str]:
        return self.record.readers

    def marks_of(self, reader: str) -> dict[str, Mark]:
        return self.record.marks.get(reader, {})

    @cached_property
    def _summary(self) -> Summary | None:
        with suppress(ValidationError):  # there is none, or it is damaged: the scan then counts as not searched
            return Summary.model_validate(self.record.value(SHARED, SUMMARY))
        return None

    @cached_property
    def settings(self) -> Settings:
        """Those of the scan's search, with the reader's operating point."""
        if self.data.detection:
            settings = self.data.detection.settings
        else:
            stored = self.record.value(SHARED, SETTINGS)
            settings = Settings.from_json(stored) if stored else DEFAULTS
            if self._summary:
                settings = replace(settings, operating_point=OperatingPoint(self._summary.min_score))
        point = self.record.value(self.reader, OPERATING_POINT) or self.record.value(SHARED, OPERATING_POINT)
        return replace(settings, operating_point=OperatingPoint(**point)) if point else settings

    @cached_property
    def detection(self) -> Detection | None:
        return replace(self.data.detection, settings=self.settings) if self.data.detection else None

    @property
    def found(self) -> Detection:
        return searched(self.detection, self.name)

    @property
    def is_searched(self) -> bool:
        return bool(self.detection or self._summary)

    @property
    def notes(self) -> tuple[str, ...]:
        search = self.detection or self._summary or self.scan
        return search.notes if search else ()

    @property
    def model_name(self) -> str | None:
        search = self.detection or self._summary
        return search.model_name if search else None

    @cached_property
    def quality(self) -> list[SegmentQuality] | None:
        if self.detection:
            return segment_quality(self.detection.centreline, self.borders_mm)
        return self._summary.quality if self._summary else None

    @property
    def coverage(self) -> float | None:
        """The share of the wall, from 0 to 1, that this reader's fly-through has shown; None if they have not flown."""
        return self.record.value(self.reader, COVERAGE)

    @property
    def seconds_by_phase(self) -> dict[str, float]:
        return self.record.value(self.reader, SECONDS) or {}

    @property
    def reading_seconds(self) -> float | None:
        return sum(self.seconds_by_phase.values()) or None

    def _flags(self, candidate: Candidate) -> bool:
        return self.settings.operating_point.flags(candidate.score, candidate.size_mm)

    @cached_property
    def rows(self) -> list[MarkRow]:
        search = None if self.hides_candidates else self.detection or self._summary
        rows = rows_of(self.key, search.candidates if search else [], self._flags, self.marks_of(self.reader))
        return [replace(row, has_flagged_partner=True) if row.mark.id in self.partnered else row for row in rows]

    def row(self, mark_id: str) -> MarkRow | None:
        return next((row for row in self.rows if row.mark.id == mark_id), None)

    @property
    def progress(self) -> tuple[int, int]:
        """How many of the listed rows have a verdict, and how many are listed."""
        listed = [row for row in self.rows if row.is_listed]
        return sum(row.is_judged for row in listed), len(listed)

    @cached_property
    def _own_borders_mm(self) -> tuple[float, ...] | None:
        """Borders that a reader set are stored as places, so that they hold when the centreline is traced anew."""
        if not (places := self.record.value(SHARED, BORDERS)):
            return None
        centreline = self.found.centreline
        stations = [np.linalg.norm(centreline.points_lps_mm - place, axis=1).argmin() for place in places]
        # A border at the very end leaves the segments after it empty.
        return tuple(float(n + (n == centreline.length_mm)) for n in np.maximum.accumulate(stations))

    @property
    def borders_mm(self) -> tuple[float, ...]:
        return self._own_borders_mm or self.found.centreline.borders_mm

    @cached_property
    def _places(self) -> dict[Triple, Place]:
        return {}

    def _locate(self, mark: Mark) -> Place:
        stored = self._summary.places.get(mark.id, Place()) if self._summary else Place()
        slice_number = self.scan.slice_number(mark.centre_lps_mm) if self.scan else stored.slice_number
        if self.detection is None or (self.scan is None and stored.station_mm is not None):
            return stored.model_copy(update={"slice_number": slice_number})
        size_mm = mark.size_mm or UNMEASURED_EXTENT_MM
        found = self.detection.centreline.locate(mark.centre_lps_mm, mark.axis_lps, size_mm, self._own_borders_mm)
        return Place(
            station_mm=found.station_mm,
            distance_mm=found.distance_mm,
            segment=found.segment,
            slice_number=slice_number,
        )

    def place(self, mark: Mark) -> Place:
        if mark.centre_lps_mm not in self._places:
            self._places[mark.centre_lps_mm] = self._locate(mark)
        return self._places[mark.centre_lps_mm]

    def distance_mm(self, row: MarkRow) -> float | None:
        """From the rectum, along the colon."""
        return self.place(row.mark).distance_mm

    def segment(self, row: MarkRow) -> str | None:
        """The reader's, or else the estimate."""
        return row.mark.segment or self.place(row.mark).segment

    def slice_number(self, row: MarkRow) -> int | None:
        return self.place(row.mark).slice_number

    def summary(self) -> Summary | None:
        """What to store of the search as it is now; None unless the scan and its detection are in memory."""
        if not (self.scan and (detection := self.data.detection)):
            return None
        points = [self.record.value(reader, OPERATING_POINT) for reader in self.record.facts]
        own_min_score = detection.settings.operating_point.min_score
        lowest = min(PLAUSIBLE_SCORE, own_min_score, *(point["min_score"] for point in points if point))
        best = [candidate for candidate in detection.candidates if candidate.score >= lowest]
        marks = [mark for marks in self.record.marks.values() for mark in marks.values()]
        return Summary(
            best=kept_candidates(best),
            places={mark.id: self.place(mark) for mark in (*map(blank_mark, best), *marks)},
            quality=self.quality or [],
            notes=detection.notes,
            model_name=detection.model_name,
            min_score=own_min_score,
        )
