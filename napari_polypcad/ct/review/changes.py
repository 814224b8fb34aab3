"""What a reader can do to a study. Each function returns the changes and makes none; `commit` does."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from napari_polypcad.ct.review import store
from napari_polypcad.ct.review.marks import Mark, Verdict
from napari_polypcad.ct.review.position import BORDERS, OPERATING_POINT, SETTINGS, Position
from napari_polypcad.ct.review.rows import CLICK_REACH_MM, MarkRow
from napari_polypcad.ct.review.store import SHARED, Change, MarkEdit, Statement
from napari_polypcad.ct.review.study import OWN_SEARCH, PHASE, WITH_MARKS, Study
from napari_polypcad.ct.scan import triple
from napari_polypcad.ct.settings import DEFAULTS, OperatingPoint, Settings

_CLICK_SLACK_MM = 1.0  # a click this far beyond a mark's edge still means that mark
_KEPT_ON_DELETING = ("id", "unaided_verdict", "reader", "time")


def commit(study: Study, changes: Sequence[Change]) -> Study:
    """Save the changes, all or none, and return the study as it then is."""
    summaries = study.after(changes).summarising()
    store.save([*changes, *summaries])
    return study.after([*changes, *summaries])


def editing(study: Study, row: MarkRow, **fields: Any) -> list[Change]:
    """Set fields of the reader's mark on this row."""
    if "verdict" in fields and study.is_own_search:
        fields["unaided_verdict"] = None if fields["verdict"] == Verdict.NONE else fields["verdict"]
    if "caliper_mm" in fields:
        fields.setdefault("caliper_line_lps_mm", None)
    return [MarkEdit(row.scan_key, study.reader, row.mark, fields)]


def judging(study: Study, row: MarkRow, verdict: Verdict, reason: str = "") -> list[Change]:
    """Give a verdict. The first one keeps what the detector said, so that tuning cannot change what was judged."""
    detectors: dict[str, Any] = {}
    if (candidate := row.candidate) and not row.is_judged:
        detectors = {
            name: getattr(candidate, name) for name in ("centre_lps_mm", "axis_lps", "size_mm", "score", "kind")
        }
        detectors |= {"features": candidate.features, "model": study.position(row.scan_key).model_name or ""}
    return editing(study, row, verdict=verdict, reason=reason, **detectors)


def measuring(study: Study, row: MarkRow, start_lps_mm: np.ndarray, end_lps_mm: np.ndarray) -> list[Change]:
    """Keep a caliper's line, and its length to a tenth of a millimetre. A line of no length takes the size back."""
    length_mm = round(float(np.linalg.norm(np.subtract(end_lps_mm, start_lps_mm))), 1)
    line = (triple(start_lps_mm), triple(end_lps_mm)) if length_mm else None
    return editing(study, row, caliper_mm=length_mm or None, caliper_line_lps_mm=line)


def adding(study: Study, position: Position, lps_mm: np.ndarray) -> list[Change]:
    """Confirm a polyp at a place: the row that covers it, or else a new mark, which has no size."""
    for row in sorted(position.rows, key=lambda row: float(np.linalg.norm(row.centre_lps_mm - lps_mm))):
        if np.linalg.norm(row.centre_lps_mm - lps_mm) < min(row.extent_mm / 2 + _CLICK_SLACK_MM, CLICK_REACH_MM):
            return judging(study, row, Verdict.POLYP)
    mark = Mark(centre_lps_mm=triple(lps_mm), axis_lps=triple(position.found.wall.way_out(lps_mm)))
    return editing(study, MarkRow(position.key, mark), verdict=Verdict.POLYP, added=True)


def deleting(study: Study, row: MarkRow) -> list[Change]:
    """Take back an added polyp, with all that was said of it."""
    unsaid = {name: value for name, value in row.mark.unsaid() if name not in _KEPT_ON_DELETING}
    changes = editing(study, row, **unsaid)
    for other in (sighting.row for sighting in study.sightings if row.mark.id in sighting.mark.partners):
        changes += editing(study, other, partners=_without(other.mark.partners, [row.mark.id]))
    return changes


def _without(ids: Sequence[str], gone: Sequence[str]) -> tuple[str, ...]:
    return tuple(each for each in ids if each not in gone)


def joining(study: Study, one: MarkRow, other: MarkRow) -> list[Change]:
    """Say that two rows, of any positions, are one lesion."""
    changes = []
    for own, partner in ((one, other), (other, one)):
        mark, ids = study.sighting(own).mark, [partner.mark.id]
        partners, not_partners = (*_without(mark.partners, ids), *ids), _without(mark.not_partners, ids)
        changes += editing(study, own, partners=partners, not_partners=not_partners)
    return changes


def parting(study: Study, one: MarkRow, other: MarkRow) -> list[Change]:
    """Say that two rows are two things. If they were one lesion, `one` leaves it."""
    own = study.sighting(one)
    others = [sighting.row for sighting in study.lesion_of(other).sightings if sighting.row.key != one.key]
    ids = [row.mark.id for row in others]
    refused = (*_without(own.mark.not_partners, ids), *ids)
    changes = editing(study, one, partners=_without(own.mark.partners, ids), not_partners=refused)
    for row in others:
        if one.mark.id in row.mark.partners:
            changes += editing(study, row, partners=_without(row.mark.partners, [one.mark.id]))
    return changes


def bordering(position: Position, borders_mm: Sequence[float] | None) -> list[Change]:
    """Set the five borders between segments, as stations of the centreline. None returns to the estimate."""
    places = borders_mm and [position.found.centreline.point_at(mm).tolist() for mm in borders_mm]
    return [Statement(position.key, SHARED, BORDERS, places or None)]


def operating(position: Position, point: OperatingPoint) -> list[Change]:
    """Set which candidates are flagged for this reader."""
    return [Statement(position.key, position.reader, OPERATING_POINT, asdict(point))]


def tuning(key: str, settings: Settings) -> list[Change]:
    """Keep the settings of a scan's search with the scan, since the cached detection may be deleted."""
    tuned = without_operating_point(settings)
    return [Statement(key, SHARED, SETTINGS, None if tuned == DEFAULTS else json.loads(json.dumps(asdict(tuned))))]


def without_operating_point(settings: Settings) -> Settings:
    return replace(settings, operating_point=DEFAULTS.operating_point)


def beginning_own_search(study: Study) -> list[Change]:
    """Hide the detector's marks, unless the reader may have seen them in this study already."""
    has_begun = any(position.marks_of(study.reader) or position.reading_seconds for position in study.positions)
    return [] if has_begun or study.had_own_search else study.stating(PHASE, OWN_SEARCH)


def ending_own_search(study: Study) -> list[Change]:
    return study.stating(PHASE, WITH_MARKS) if study.is_own_search else []
