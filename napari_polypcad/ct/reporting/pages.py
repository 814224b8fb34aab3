"""The report as blocks, for HTML and PDF: first all that a referrer acts on, then pictures and technique."""

import math
from collections.abc import Iterator
from dataclasses import asdict
from importlib.metadata import version

from napari_polypcad.ct.colon import quality
from napari_polypcad.ct.geometry.sampling import attenuation_hu
from napari_polypcad.ct.pictures.overview import draw_overview
from napari_polypcad.ct.reporting.categories import EXTRACOLONIC
from napari_polypcad.ct.reporting.key_images import draw_key_images
from napari_polypcad.ct.reporting.model import Finding, Report
from napari_polypcad.ct.reporting.unseen import searched_share
from napari_polypcad.ct.reporting.wording import NOT_KNOWN, day_in_words, sentence_case, time_in_words
from napari_polypcad.ct.review.lesions import Sighting
from napari_polypcad.ct.review.marks import VERDICT_RGB, Verdict
from napari_polypcad.ct.review.position import Position
from napari_polypcad.ct.scan import Details
from napari_polypcad.ct.settings import DEFAULTS, Settings
from napari_polypcad.documents.pages import Block, Box, Bullets, Facts, Heading, Picture, Table
from napari_polypcad.progress import Progress, silent
from napari_polypcad.storage.home import now

_SEXES = {"M": "male", "F": "female", "O": "other"}
_PLACE = ("Position", "Segment", "From rectum", "Slice")
_MAP_PX = (280, 320)
_ATTENUATION_FROM_MM = 7
"""In a smaller polyp the gas or fluid around it blurs into the middle."""


def _patient(details: Details) -> list[tuple[str, str]]:
    born = f"born {day_in_words(details.birth_date)}" if details.birth_date else ""
    who = (details.patient_name, details.patient_id and f"ID {details.patient_id}", born, _SEXES.get(details.sex))
    examined = day_in_words(details.study_date) if details.study_date else ""
    return [("Patient", " · ".join(filter(None, who))), ("Examined", examined)]


def _percent(share: float) -> str:
    """Rounded down, so that 100% means all."""
    return f"{math.floor(100 * share)}%"


def _coverage(position: Position) -> str:
    searched = searched_share(position)
    words = "share of the wall searched not known" if searched is None else f"{_percent(searched)} of the wall searched"
    return words + (f", {_percent(position.coverage)} seen in the fly-through" if position.coverage else "")


def _heading_facts(report: Report) -> Facts:
    study = report.study
    pairs = [pair for details in report.patients for pair in _patient(details)]
    if not (report.patients or report.anonymous):
        pairs.append(("Files", ", ".join(position.name for position in study.acquisitions)))
    for position in study.acquisitions:
        name = report.label(position) if position.posture else f"{report.label(position)}, position not stated"
        pairs.append((sentence_case(name), _coverage(position)))
    pairs += [("Reader", study.reader), ("Written", time_in_words(now()))]
    return Facts([(label, value) for label, value in pairs if value])


def _centimetres(distance_mm: float | None) -> str:
    return NOT_KNOWN if distance_mm is None else f"{distance_mm / 10:.0f} cm"


def _findings_table(report: Report) -> Block:
    rows = [
        (
            finding.number,
            "not measured" if finding.size_mm is None else f"{finding.size_mm} mm",
            finding.kind,
            finding.shape or "not stated",
            finding.segment or NOT_KNOWN,
            _centimetres(finding.lesion.distance_mm),
            ", ".join(report.label(sighting.position) for sighting in finding.lesion.sightings),
        )
        for finding in report.findings
    ]
    return Table(("No.", "Size", "Kind", "Shape", "Segment", "From rectum", "Seen in"), rows)


def extracolonic_in_words(report: Report) -> str:
    category, text = report.extracolonic.category, report.extracolonic.text
    lines = (f"{category}: {EXTRACOLONIC[category]}." if category else "", text)
    return "\n".join(filter(None, lines)) or "Not assessed."


def _first_page(report: Report) -> Iterator[Block]:
    yield _heading_facts(report)
    recommendation = [f"Recommendation: {report.recommendation}"] if report.recommendation else []
    yield Box(report.headline, [*recommendation, *report.remarks_on_category])
    yield from (Heading("Impression"), "\n".join(report.impression))
    yield from (Heading("Limitations"), Bullets(report.limitations) if report.limitations else "None found.")
    yield from (Heading("Outside the colon"), extracolonic_in_words(report))
    if report.findings:
        yield from (Heading("Findings"), _findings_table(report))


def _place(report: Report, sighting: Sighting) -> list[str]:
    slice_number = sighting.position.slice_number(sighting.row)
    return [
        report.label(sighting.position),
        sighting.segment or NOT_KNOWN,
        _centimetres(sighting.distance_mm),
        NOT_KNOWN if slice_number is None else str(slice_number),
    ]


def _size(sighting: Sighting) -> str:
    row = sighting.row
    return row.size_source if row.size_mm is None else f"{row.size_mm:.1f} mm, {row.size_source}"


def _attenuation(sighting: Sighting) -> str:
    """At the middle of a polyp that the detector outlined. The middle of a mass around the lumen may be gas."""
    scan, row = sighting.position.scan, sighting.row
    size_mm = row.mark.size_mm
    if scan is None or size_mm is None or "mass" in (row.kind, row.mark.shape):
        return NOT_KNOWN
    if size_mm < _ATTENUATION_FROM_MM:
        return "too small to measure"
    return f"{attenuation_hu(scan, row.centre_lps_mm, size_mm)[0]:.0f} HU"


def _finding(report: Report, finding: Finding) -> Iterator[Block]:
    sightings = finding.lesion.sightings
    yield Heading(f"Finding {finding.number}: {finding.description}")
    rows = [[*_place(report, each), _size(each), _attenuation(each)] for each in sightings]
    yield Table((*_PLACE, "Size", "Attenuation"), rows)
    yield from (f"Comment: {comment}" for comment in dict.fromkeys(map(report.comment, sightings)) if comment)
    for sighting in sightings:
        label = sentence_case(report.label(sighting.position))
        yield from (Picture.of_pixels(rgb, f"{label}, {caption}") for caption, rgb in draw_key_images(sighting))


def _open_marks(report: Report) -> Table:
    rows = [
        [*_place(report, each), _size(each), "" if each.row.score is None else f"{each.row.score:.2f}", verdict]
        for mark in report.open_marks
        for each in mark.lesion.sightings
        if (verdict := each.row.mark.verdict) != Verdict.FALSE
    ]
    return Table((*_PLACE, "Size", "Score", "Verdict"), rows)


def _changed_settings(settings: Settings) -> str:
    defaults = asdict(DEFAULTS)
    changed = [
        f"{name.replace('_', ' ')} {round(value, 3) if isinstance(value, float) else value}"
        for stage, values in asdict(settings).items()
        for name, value in values.items()
        if value != defaults[stage][name]
    ]
    return ", ".join(changed) or "the defaults"


def _technique(report: Report, position: Position) -> Iterator[Block]:
    yield Heading(f"Technique and quality: {report.label(position)}")
    detection = position.detection
    pairs = [] if report.anonymous else [("Series", position.name)]
    if detection:
        pairs.append(("Lumen", f"{detection.lumen_ml:.0f} ml"))
    if position.is_searched:
        fingerprint = f" ({detection.model_fingerprint})" if detection else ""
        pairs.append(("Detector", f"model {position.model_name}{fingerprint}"))
        pairs.append(("Settings", _changed_settings(position.settings)))
    yield Facts(pairs)
    if position.quality:
        yield Table(quality.HEADER, [row.cells() for row in position.quality])


def _map(report: Report, position: Position) -> Picture:
    marks = [
        (sighting.row.centre_lps_mm, VERDICT_RGB[Verdict.POLYP], str(finding.number))
        for finding in report.findings
        for sighting in finding.lesion.sightings
        if sighting.position.key == position.key
    ]
    overview = draw_overview(position.found.centreline, position.borders_mm, *_MAP_PX)
    return Picture.of_pixels(overview.with_marks(marks), f"{sentence_case(report.label(position))}, from the front")


def report_blocks(report: Report, progress: Progress = silent) -> list[Block]:
    blocks = list(_first_page(report))
    positions = report.study.acquisitions
    blocks += [_map(report, position) for position in positions if position.detection]
    for finding in report.findings:
        progress("Drawing findings", (finding.number - 1) / len(report.findings))
        blocks += _finding(report, finding)
    if report.open_marks:
        blocks += [Heading("Unreviewed and unsure marks"), _open_marks(report)]
    for position in positions:
        blocks += _technique(report, position)
    return blocks


def footer_of(report: Report) -> str:
    """So that a loose page can be put back with its patient."""
    who = [word for details in report.patients[:1] for word in (details.patient_name, details.patient_id) if word]
    return " · ".join([*who, f"napari-polypcad {version('napari-polypcad')}"])
