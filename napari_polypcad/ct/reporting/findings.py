"""Findings, and the C-RADS 2023 category that they suggest."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass

from napari_polypcad.ct.colon.quality import segment_quality
from napari_polypcad.ct.colon.segments import SEGMENTS
from napari_polypcad.ct.review.entries import MarkRow
from napari_polypcad.ct.review.marks import Verdict
from napari_polypcad.ct.review.pairing import confirmed_pairs
from napari_polypcad.ct.review.scan_review import ScanReview
from napari_polypcad.storage.home import now

CATEGORIES = {
    "C0": "inadequate study",
    "C1": "no polyp of 6 mm or more",
    "C2a": "one or two polyps of 6 to 9 mm",
    "C2b": "mass-like but likely benign diverticular change",
    "C3": "a polyp of 10 mm or more, or three or more of 6 to 9 mm",
    "C4": "a mass of 30 mm or more, or one that looks malignant",
}


def whole_mm(size_mm: float) -> int:
    """Halves go up, unlike with `round`, and from the tenths that the reader is shown."""
    return math.floor(round(size_mm, 1) + 0.5)


@dataclass(frozen=True, eq=False)
class Finding:
    """One lesion, in one position or in both."""

    sightings: tuple[tuple[ScanReview, MarkRow], ...]

    @property
    def size_mm(self) -> int:
        """The larger of two; a caliper's comes before the detector's."""
        entries = [entry for _, entry in self.sightings]
        return whole_mm(max(entry.size_mm for entry in [e for e in entries if e.mark.caliper_mm] or entries))

    @property
    def shape(self) -> str:
        return next((entry.mark.shape for _, entry in self.sightings if entry.mark.shape), "")

    @property
    def segment(self) -> str:
        reading, entry = self.sightings[0]
        return reading.segment(entry)


def findings(readings: Sequence[ScanReview]) -> list[Finding]:
    """The confirmed polyps of one scan or a pair, largest first. A confirmed pair counts once."""
    joined = confirmed_pairs(*readings) if len(readings) == 2 else []
    paired = [entry for pair in joined for entry in (pair.own, pair.other)]
    lesions = [tuple(zip(readings, (pair.own, pair.other), strict=True)) for pair in joined]
    lesions += [((reading, entry),) for reading in readings for entry in reading.entries if entry not in paired]
    confirmed = [Finding(lesion) for lesion in lesions if any(e.mark.verdict == Verdict.POLYP for _, e in lesion)]
    return sorted(confirmed, key=lambda finding: -finding.size_mm)


def open_marks(readings: Sequence[ScanReview]) -> list[tuple[ScanReview, MarkRow]]:
    """Listed marks that are unreviewed or unsure, and are no part of a finding."""
    settled = [entry for finding in findings(readings) for _, entry in finding.sightings]
    return [
        (reading, entry)
        for reading in readings
        for entry in reading.entries
        if entry.is_listed and entry.mark.verdict in (Verdict.NONE, Verdict.UNSURE) and entry not in settled
    ]


def unreadable_segments(readings: Sequence[ScanReview]) -> list[str]:
    """Those that are collapsed, unimaged or not found in every position."""
    tables = [segment_quality(reading.found.centreline, reading.borders_mm) for reading in readings]
    return [name for name, *rows in zip(SEGMENTS, *tables, strict=True) if not any(row.is_readable for row in rows)]


def category_of(sizes_mm: Sequence[int]) -> str:
    middling = sum(6 <= size <= 9 for size in sizes_mm)
    largest = max(sizes_mm, default=0)
    return "C4" if largest >= 30 else "C3" if largest >= 10 or middling >= 3 else "C2a" if middling else "C1"


def suggestion(readings: Sequence[ScanReview]) -> tuple[str, str]:
    """A category, or none, and the reason. C1 is never suggested for a study that is not wholly read."""
    category = category_of([finding.size_mm for finding in findings(readings)])
    undecided, hidden = len(open_marks(readings)), unreadable_segments(readings)
    caveats = [f"{undecided} mark(s) are unreviewed or unsure."] if undecided else []
    unmeasured = sum(all(e.size_source == "not measured" for _, e in f.sightings) for f in findings(readings))
    if unmeasured:
        return "", f"{unmeasured} added polyp(s) have no size yet; measure them with the caliper."
    caveats += [f"Not fully seen in any position: {', '.join(hidden)}."] if hidden else []
    if hidden and category in ("C1", "C2a"):
        return "C0", " ".join(caveats)
    if category == "C1":
        whole = "No polyp of 6 mm or more is confirmed. That makes a study C1 only after your own search of the colon."
        return ("", caveats[0]) if undecided else ("C1", whole)
    return category, " ".join([f"{CATEGORIES[category].capitalize()}.", *caveats])


def _fingerprint(readings: Sequence[ScanReview]) -> str:
    lesions = sorted(
        (sorted(e.mark.id for _, e in finding.sightings), finding.size_mm) for finding in findings(readings)
    )
    undecided = sorted(entry.mark.id for _, entry in open_marks(readings) if entry.mark.verdict == Verdict.UNSURE)
    state = sorted(reading.scan.key for reading in readings), lesions, undecided
    return hashlib.sha256(repr(state).encode()).hexdigest()[:16]


def confirm_category(readings: Sequence[ScanReview], category: str, reader: str) -> None:
    word = {"category": category, "reader": reader, "time": now(), "findings": _fingerprint(readings)}
    for reading in readings:
        reading.set_fact("category", word)


def confirmed_category(readings: Sequence[ScanReview]) -> dict[str, str] | None:
    """The reader's category, reader and time. It lapses when the findings change."""
    word = readings[0].facts.get("category")
    return word if word and word["findings"] == _fingerprint(readings) else None
