"""Findings as a DICOM SR (TID 1500, Comprehensive 3D SR) in the scans' study."""

import copy
import warnings
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import highdicom as hd
import numpy as np
import pydicom
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from napari_polypcad.ct.reporting.findings import CATEGORIES, confirmed_category, findings, open_marks
from napari_polypcad.ct.review.entries import MarkRow
from napari_polypcad.ct.review.scan_review import ScanReview
from napari_polypcad.errors import InputError
from napari_polypcad.storage.files import replacing

_SITES = {
    "rectum": Code("34402009", "SCT", "Rectum"),
    "sigmoid": Code("60184004", "SCT", "Sigmoid colon"),
    "descending": Code("32622004", "SCT", "Descending colon"),
    "transverse": Code("485005", "SCT", "Transverse colon"),
    "ascending": Code("9040008", "SCT", "Ascending colon"),
    "cecum": Code("32713005", "SCT", "Cecum"),
}
_POLYP, _COLON = Code("68496003", "SCT", "Polyp of colon"), Code("71854001", "SCT", "Colon")
_PROCEDURE = Code("418714002", "SCT", "Virtual CT colonoscopy")
_MORPHOLOGY = Code("116676008", "SCT", "Associated Morphology")
_SHAPES = {
    "sessile": Code("5712003", "SCT", "Sessile"),
    "pedunculated": Code("25126001", "SCT", "Pedunculated"),
    "flat": Code("flat", "99POLYPCAD", "Flat"),
    "mass": Code("4147007", "SCT", "Mass"),
}
_CATEGORY = Code("C-RADS", "99POLYPCAD", "C-RADS 2023 category")
_UNCONFIRMED = Code("unconfirmed", "99POLYPCAD", "Not confirmed by a reader")
_FROM_RECTUM = Code("distance", "99POLYPCAD", "Distance from the rectum along the centreline")
_OPEN_MARKS = Code("open", "99POLYPCAD", "Unreviewed or unsure marks")
_NEEDED = ("SOPInstanceUID", "SOPClassUID", "SeriesInstanceUID", "StudyInstanceUID", "FrameOfReferenceUID")
_MAY_BE_EMPTY = (
    "PatientName", "PatientID", "PatientBirthDate", "PatientSex", "StudyDate", "StudyTime", "StudyID",
    "AccessionNumber", "ReferringPhysicianName",
)  # fmt: skip


def can_write_sr(readings: Sequence[ScanReview]) -> bool:
    return all(
        r.scan.headers and all(header.get(tag) for header in r.scan.headers for tag in _NEEDED) for r in readings
    )


def _evidence(reading: ScanReview, anonymous: bool) -> list[pydicom.Dataset]:
    """Only what the SR needs, so that nothing else about the patient is copied into it."""
    evidence = []
    for header in reading.scan.headers:
        evidence.append(dataset := pydicom.Dataset())
        for tag in _NEEDED:
            dataset.add(copy.copy(header[tag]))
        for tag in _MAY_BE_EMPTY:
            setattr(dataset, tag, "" if anonymous else str(header.get(tag) or ""))
    return evidence


def _sighting(
    reading: ScanReview, entry: MarkRow, tracking: hd.sr.TrackingIdentifier, shape: str
) -> hd.sr.ContentSequence:
    centre = hd.sr.ImageRegion3D(
        hd.sr.GraphicTypeValues3D.POINT, np.array([entry.centre_lps_mm]), reading.scan.headers[0].FrameOfReferenceUID
    )
    return hd.sr.PlanarROIMeasurementsAndQualitativeEvaluations(
        tracking_identifier=tracking,
        referenced_region=centre,
        finding_type=_POLYP,
        finding_sites=[hd.sr.FindingSite(_SITES[reading.segment(entry)])],
        measurements=[
            hd.sr.Measurement(codes.SCT.Diameter, round(entry.size_mm, 1), codes.UCUM.Millimeter),
            hd.sr.Measurement(_FROM_RECTUM, reading.distance_mm(entry), codes.UCUM.Millimeter),
        ],
        qualitative_evaluations=[hd.sr.QualitativeEvaluation(_MORPHOLOGY, _SHAPES[shape])] if shape else None,
    )


def _summary(readings: Sequence[ScanReview]) -> hd.sr.ContentSequence:
    word = confirmed_category(readings)
    category = (
        Code(word["category"], "99POLYPCAD", f"{word['category']}: {CATEGORIES[word['category']]}") if word else None
    )
    return hd.sr.MeasurementsAndQualitativeEvaluations(
        tracking_identifier=hd.sr.TrackingIdentifier(hd.UID(), "Whole colon"),
        finding_sites=[hd.sr.FindingSite(_COLON)],
        measurements=[hd.sr.Measurement(_OPEN_MARKS, len(open_marks(readings)), codes.UCUM.NoUnits)],
        qualitative_evaluations=[hd.sr.QualitativeEvaluation(_CATEGORY, category or _UNCONFIRMED)],
    )


def write_sr(path: Path, readings: Sequence[ScanReview], *, anonymous: bool = False) -> None:
    """The two sightings of a pair share a tracking UID. An anonymous SR still holds the study's UIDs."""
    if not can_write_sr(readings):
        raise InputError(
            "A DICOM SR needs DICOM input whose study, series, image and frame-of-reference UIDs are present."
        )
    groups: list[Any] = [_summary(readings)]
    for number, finding in enumerate(findings(readings), 1):
        uid = hd.UID()
        for reading, entry in finding.sightings:
            groups.append(_sighting(reading, entry, hd.sr.TrackingIdentifier(uid, f"Finding {number}"), finding.shape))
    device = hd.sr.DeviceObserverIdentifyingAttributes(uid=hd.UID(), name="napari-polypcad")
    context = hd.sr.ObservationContext(observer_device_context=hd.sr.ObserverContext(codes.DCM.Device, device))
    # As on reading, warnings would quote patient details.
    with warnings.catch_warnings(action="ignore"), replacing(path) as scratch:
        hd.sr.Comprehensive3DSR(
            evidence=[dataset for reading in readings for dataset in _evidence(reading, anonymous)],
            content=hd.sr.MeasurementReport(context, _PROCEDURE, groups, title=codes.DCM.ImagingMeasurementReport)[0],
            series_instance_uid=hd.UID(),
            series_number=900,
            sop_instance_uid=hd.UID(),
            instance_number=1,
            manufacturer="napari-polypcad",
            software_versions=version("napari-polypcad"),
            series_description="Colon findings (research use)",
            specific_character_set="ISO_IR 192",
            is_complete=confirmed_category(readings) is not None,
        ).save_as(scratch)
