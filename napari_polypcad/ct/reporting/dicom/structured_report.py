"""The report as a Comprehensive 3D SR, by template TID 1500."""

from typing import Any

import highdicom as hd
import numpy as np
import pydicom
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from napari_polypcad.ct.reporting.categories import CATEGORIES, EXTRACOLONIC
from napari_polypcad.ct.reporting.dicom import references
from napari_polypcad.ct.reporting.dicom.references import SOFTWARE, SOFTWARE_VERSION
from napari_polypcad.ct.reporting.model import Finding, Report
from napari_polypcad.ct.review.lesions import Sighting

SITES = {
    "rectum": codes.SCT.Rectum,
    "sigmoid": codes.SCT.SigmoidColon,
    "descending": codes.SCT.DescendingColon,
    "transverse": codes.SCT.TransverseColon,
    "ascending": codes.SCT.AscendingColon,
    "cecum": codes.SCT.Cecum,
    None: codes.SCT.Colon,
}
KINDS = {"polyp": codes.SCT.PolypOfColon, "mass": codes.SCT.Mass}
_SHAPES = {
    "sessile": codes.SCT.Sessile,
    "pedunculated": codes.SCT.Pedunculated,
    "flat": codes.SCT.Flat,
    "mass": codes.SCT.Mass,
}
_POSTURES = {
    "supine": codes.SCT.Supine,
    "prone": codes.SCT.Prone,
    "left decubitus": codes.SCT.LeftLateralDecubitus,
    "right decubitus": codes.SCT.RightLateralDecubitus,
}
_PROCEDURE = Code("418714002", "SCT", "Virtual CT colonoscopy")  # pydicom's dictionary lacks it
# DICOM has no codes for these. Its own colon categories are those of 2005, without C2a and C2b.
_OURS = "99POLYPCAD"
_CATEGORY = Code("C-RADS", _OURS, "C-RADS 2023 category")
_EXTRACOLONIC = Code("C-RADS-E", _OURS, "C-RADS 2023 extracolonic category")
_EXTRACOLONIC_TEXT = Code("extracolonic", _OURS, "Findings outside the colon")
_UNCONFIRMED = Code("unconfirmed", _OURS, "Not confirmed by a reader")
_LIMITATION = Code("limitation", _OURS, "Limitation")
_FROM_RECTUM = Code("distance", _OURS, "Distance from the rectum along the centreline")
_OPEN_MARKS = Code("open", _OURS, "Unreviewed or unsure marks")
_SERIES_NUMBER = 900
_CONTAINS = hd.sr.RelationshipTypeValues.CONTAINS


def _texts(name: Code, texts: list[str]) -> list[hd.sr.ContentItem]:
    return [hd.sr.TextContentItem(name, references.plain_text(text), _CONTAINS) for text in texts if text.strip()]


def _sighting(report: Report, finding: Finding, sighting: Sighting) -> hd.sr.ContentSequence:
    """One measurement group. That of a position that its DICOM files do not place has no point and no image."""
    position, row = sighting.position, sighting.row
    image = references.image_at(position, row.centre_lps_mm) if references.is_placed_by_headers(position) else None
    algorithm = hd.sr.AlgorithmIdentification(SOFTWARE, SOFTWARE_VERSION, [f"model {position.model_name}"])
    measurements = []
    if row.size_mm is not None:
        diameter = hd.sr.Measurement(
            codes.SCT.Diameter,
            round(row.size_mm, 1),
            codes.UCUM.Millimeter,
            algorithm_id=algorithm if row.size_source == "automatic" else None,
            referenced_images=[hd.sr.SourceImageForMeasurement(*image)] if image else None,
        )
        measurements.append(diameter)
    if sighting.distance_mm is not None:
        measurements.append(hd.sr.Measurement(_FROM_RECTUM, sighting.distance_mm, codes.UCUM.Millimeter))
    evaluations = [
        (codes.SCT.AssociatedMorphology, _SHAPES.get(finding.shape or "")),
        (codes.DCM.RecumbentPatientPositionWithRespectToGravity, _POSTURES.get(position.posture or "")),
    ]
    content: dict[str, Any] = {
        "tracking_identifier": hd.sr.TrackingIdentifier(references.tracking_uid(finding), f"Finding {finding.number}"),
        "finding_type": KINDS[finding.kind],
        "finding_sites": [hd.sr.FindingSite(SITES[finding.segment])],
        "algorithm_id": None if row.mark.added else algorithm,
        "measurements": measurements or None,
        "qualitative_evaluations": [hd.sr.QualitativeEvaluation(name, code) for name, code in evaluations if code]
        or None,
    }
    group: hd.sr.ContentSequence
    if image and position.scan:
        frame_of_reference = position.scan.headers[0].FrameOfReferenceUID
        point = hd.sr.ImageRegion3D(hd.sr.GraphicTypeValues3D.POINT, np.array([row.centre_lps_mm]), frame_of_reference)
        group = hd.sr.PlanarROIMeasurementsAndQualitativeEvaluations(referenced_region=point, **content)
        illustration = hd.sr.ImageContentItem(codes.DCM.IllustrationOfROI, *image, relationship_type=_CONTAINS)
        group[0].ContentSequence.append(illustration)
    else:
        group = hd.sr.MeasurementsAndQualitativeEvaluations(**content)
    group[0].ContentSequence.extend(_texts(codes.DCM.Comment, [report.comment(sighting)]))
    return group


def _whole_colon(report: Report) -> hd.sr.ContentSequence:
    category = _UNCONFIRMED
    if report.confirmation:
        name = report.confirmation.category
        category = Code(name, _OURS, f"{name}: {CATEGORIES[name].meaning}")
    evaluations = [hd.sr.QualitativeEvaluation(_CATEGORY, category)]
    if outside := report.extracolonic.category:
        code = Code(outside, _OURS, f"{outside}: {EXTRACOLONIC[outside]}")
        evaluations.append(hd.sr.QualitativeEvaluation(_EXTRACOLONIC, code))
    group = hd.sr.MeasurementsAndQualitativeEvaluations(
        tracking_identifier=hd.sr.TrackingIdentifier(hd.UID(), "Whole colon"),
        finding_sites=[hd.sr.FindingSite(codes.SCT.Colon)],
        measurements=[hd.sr.Measurement(_OPEN_MARKS, len(report.open_marks), codes.UCUM.NoUnits)],
        qualitative_evaluations=evaluations,
    )
    group[0].ContentSequence.extend(
        _texts(codes.DCM.Impression, report.impression)
        + _texts(codes.DCM.Recommendation, [report.recommendation or ""])
        + _texts(codes.DCM.Comment, report.remarks_on_category)
        + _texts(_LIMITATION, list(report.limitations))
        + _texts(_EXTRACOLONIC_TEXT, [report.extracolonic.text])
    )
    return group


def structured_report(report: Report) -> pydicom.Dataset:
    """The reader is the observer, and the software the algorithm. The sightings of a lesion share a tracking UID."""
    positions = references.referable_positions(report)
    groups: list[Any] = [_whole_colon(report)]
    groups += [_sighting(report, finding, each) for finding in report.findings for each in finding.lesion.sightings]
    reader = report.confirmation.reader if report.confirmation else report.study.reader
    person = hd.sr.PersonObserverIdentifyingAttributes(references.person_name(reader))
    context = hd.sr.ObservationContext(observer_person_context=hd.sr.ObserverContext(codes.DCM.Person, person))
    procedure, title = _PROCEDURE, codes.DCM.ImagingMeasurementReport
    return hd.sr.Comprehensive3DSR(
        evidence=[image for each in positions for image in references.images_of(each, anonymous=report.anonymous)],
        content=hd.sr.MeasurementReport(context, procedure, groups, title=title)[0],
        is_complete=report.confirmation is not None,
        **references.new_series(_SERIES_NUMBER, "Colon findings"),
    )
