"""The report of a study, as blocks for HTML and PDF."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from datetime import datetime
from importlib.metadata import version

import numpy as np

from napari_polypcad.ct.colon import quality
from napari_polypcad.ct.geometry.sampling import attenuation_hu
from napari_polypcad.ct.pictures.camera import camera_on
from napari_polypcad.ct.pictures.inside import look, paint
from napari_polypcad.ct.pictures.overview import draw_overview
from napari_polypcad.ct.pictures.slices import PLANES, SliceView, draw_slice
from napari_polypcad.ct.reporting.findings import (
    CATEGORIES,
    Finding,
    confirmed_category,
    findings,
    open_marks,
    suggestion,
)
from napari_polypcad.ct.review.entries import MarkRow
from napari_polypcad.ct.review.marks import VERDICT_RGB, Verdict
from napari_polypcad.ct.review.scan_review import ScanReview
from napari_polypcad.documents.pages import Block, Heading, Picture, Table
from napari_polypcad.progress import Progress, silent

TITLE = "CT colonography report (research use)"
_KEY_PICTURE = 230
_PATIENT_DETAILS = {
    "Name": "PatientName",
    "ID": "PatientID",
    "Born": "PatientBirthDate",
    "Sex": "PatientSex",
    "Study date": "StudyDate",
}
_POSITIONS = {"S": "supine", "P": "prone", "DL": "left decubitus", "DR": "right decubitus"}


def _label(readings: Sequence[ScanReview], reading: ScanReview) -> str:
    position = (
        _POSITIONS.get(str(reading.scan.headers[0].get("PatientPosition", ""))[2:]) if reading.scan.headers else None
    )
    return f"Scan {readings.index(reading) + 1}" + (f" ({position})" if position else "")


def _place(readings: Sequence[ScanReview], reading: ScanReview, entry: MarkRow) -> list[str]:
    slice_number = str(reading.scan.slice_number(entry.centre_lps_mm))
    return [
        _label(readings, reading),
        reading.segment(entry),
        f"{reading.distance_mm(entry) / 10:.0f} cm",
        slice_number,
    ]


def _key_pictures(label: str, reading: ScanReview, entry: MarkRow) -> Iterator[Picture]:
    wall, centre = reading.found.wall, entry.centre_lps_mm
    if camera := camera_on(wall, centre, entry.axis_lps, entry.size_mm):
        yield Picture.of_pixels(paint(look(wall, camera, _KEY_PICTURE, _KEY_PICTURE)), f"{label}, from inside")
    for plane in PLANES:
        view = SliceView(plane, centre, _KEY_PICTURE, _KEY_PICTURE, max(90, 3 * entry.size_mm))
        yield Picture.of_pixels(draw_slice(reading.scan, view, crosshair_lps_mm=centre), f"{label}, {plane.lower()}")


def _finding(readings: Sequence[ScanReview], number: int, finding: Finding, anonymous: bool) -> Iterator[Block]:
    yield Heading(f"Finding {number}: {finding.size_mm} mm {finding.shape or 'polyp'}, {finding.segment}")
    rows = [
        [
            *_place(readings, reading, entry),
            f"{entry.size_mm:.1f} mm, {entry.size_source}",
            f"{attenuation_hu(reading.scan, entry.centre_lps_mm, entry.size_mm)[0]:.0f} HU",
            "paired" if entry.mark.verdict == Verdict.NONE else f"{entry.mark.verdict}, {entry.mark.reader}",
        ]
        for reading, entry in finding.sightings
    ]
    yield Table(("Scan", "Segment", "From rectum", "Slice", "Size", "Inside", "Verdict"), rows)
    for reading, entry in finding.sightings:
        # Free text may name the patient.
        if entry.mark.comment and not anonymous:
            yield f"Comment: {entry.mark.comment}"
        yield from _key_pictures(_label(readings, reading), reading, entry)


def _category(readings: Sequence[ScanReview]) -> Iterator[Block]:
    yield Heading("C-RADS 2023 category")
    suggested, reason = suggestion(readings)
    if word := confirmed_category(readings):
        when = datetime.fromisoformat(word["time"]).astimezone()
        category = word["category"]
        yield f"{category}: {CATEGORIES[category]}. Confirmed by {word['reader']}, {when:%Y-%m-%d %H:%M}."
        if suggested not in ("", word["category"]):
            yield f"The findings suggested {suggested}. {reason}"
    else:
        yield f"NOT CONFIRMED by a reader. Suggested: {suggested or 'none'}. {reason}"


def _scan(
    readings: Sequence[ScanReview], reading: ScanReview, confirmed: list[Finding], anonymous: bool
) -> Iterator[Block]:
    detection = reading.found
    yield Heading(
        f"{_label(readings, reading)}: quality"
        if anonymous
        else f"{_label(readings, reading)}, {reading.name}: quality"
    )
    yield f"Lumen {detection.lumen_ml:.0f} ml; centreline {detection.centreline.length_mm / 10:.0f} cm."
    yield from detection.notes
    yield Table(
        quality.HEADER, [row.cells() for row in quality.segment_quality(detection.centreline, reading.borders_mm)]
    )
    marks = [
        (entry.centre_lps_mm, VERDICT_RGB[Verdict.POLYP], str(number))
        for number, finding in enumerate(confirmed, 1)
        for own, entry in finding.sightings
        if own is reading
    ]
    overview = draw_overview(detection.centreline, reading.borders_mm, 260, 300)
    yield Picture.of_pixels(overview.with_marks(marks), "From the front, with the findings")
    settings = ", ".join(
        f"{name.replace('_', ' ')} {np.round(value, 2).tolist() if not isinstance(value, str) else value}"
        for group in asdict(detection.settings).values()
        for name, value in group.items()
    )
    model = f"{detection.model_name} ({detection.model_fingerprint})"
    yield f"napari-polypcad {version('napari-polypcad')}, model {model}; {settings}."


def report_blocks(
    readings: Sequence[ScanReview], *, anonymous: bool = False, progress: Progress = silent
) -> list[Block]:
    """`anonymous` leaves out patient details, file and series names, and comments."""
    blocks: list[Block] = []
    details = {
        tuple(str(r.scan.headers[0].get(tag, "")) for tag in _PATIENT_DETAILS.values())
        for r in readings
        if r.scan.headers
    }
    if details and not anonymous:
        blocks.append(Table(list(_PATIENT_DETAILS), sorted(details)))
    blocks += _category(readings)
    confirmed = findings(readings)
    rows = [
        (
            n,
            f"{f.size_mm} mm",
            f.shape or "not stated",
            f.segment,
            ", ".join(_label(readings, r) for r, _ in f.sightings),
        )
        for n, f in enumerate(confirmed, 1)
    ]
    blocks += [
        Heading("Findings"),
        Table(("No.", "Size", "Shape", "Segment", "Seen in"), rows) if rows else "No polyp is confirmed.",
    ]
    if undecided := open_marks(readings):
        header = ("Scan", "Segment", "From rectum", "Slice", "Size", "Score", "Verdict")
        marks = [
            [*_place(readings, r, e), f"{e.size_mm:.1f} mm", f"{e.score:.2f}", e.mark.verdict] for r, e in undecided
        ]
        blocks += [Heading("Unreviewed and unsure marks"), Table(header, marks)]
    for number, finding in enumerate(confirmed, 1):
        progress("Drawing findings", (number - 1) / len(confirmed))
        blocks += _finding(readings, number, finding, anonymous)
    for reading in readings:
        blocks += _scan(readings, reading, confirmed, anonymous)
    return blocks
