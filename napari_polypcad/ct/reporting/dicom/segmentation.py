"""The lumen and the confirmed lesions of one position as a DICOM SEG, on the pixels of its own slices."""

import highdicom as hd
import numpy as np
import pydicom
from pydicom.sr.codedict import codes
from pydicom.valuerep import DS
from scipy import ndimage
from scipy.spatial import Delaunay

from napari_polypcad.ct.colon.wall import Wall
from napari_polypcad.ct.geometry.sampling import sample_points
from napari_polypcad.ct.reading.dicom.headers import is_enhanced, number_of, numbers_of
from napari_polypcad.ct.reporting.dicom import references
from napari_polypcad.ct.reporting.dicom.references import SOFTWARE, SOFTWARE_VERSION
from napari_polypcad.ct.reporting.dicom.structured_report import KINDS, SITES
from napari_polypcad.ct.reporting.model import Finding, Report
from napari_polypcad.ct.review.position import Position
from napari_polypcad.ct.review.rows import MarkRow
from napari_polypcad.ct.segmentation.lumen import HALF_HEIGHT
from napari_polypcad.errors import InputError
from napari_polypcad.progress import Progress, silent

_SERIES_NUMBER = 902
_LUMEN = 1
_FEWEST_HULL_POINTS = 12


def _is_in_lesion(row: MarkRow, points_lps_mm: np.ndarray) -> np.ndarray:
    """Within the ball of the lesion's diameter, or the hull of the surface that the detector outlined as well."""
    inside = np.linalg.norm(points_lps_mm - row.centre_lps_mm, axis=-1) <= row.extent_mm / 2
    surface = row.candidate.patch_lps_mm if row.candidate else ()
    if len(surface) >= _FEWEST_HULL_POINTS and inside.any():
        # The outline may cover only the dome; its mirror image through the centre closes it.
        both_sides = np.vstack([surface, 2 * row.centre_lps_mm - surface])
        inside[inside] = Delaunay(both_sides, qhull_options="QJ").find_simplex(points_lps_mm[inside]) >= 0
    return inside


def _labels(wall: Wall, rows: list[MarkRow], points_lps_mm: np.ndarray) -> np.ndarray:
    """For (rows, columns, 3) points of one plane: 1 in the lumen, and from 2 on in each lesion."""
    indices = wall.grid.to_index(points_lps_mm)
    is_seen = ndimage.map_coordinates(wall.seen.view(np.uint8), np.moveaxis(indices, -1, 0), order=0) > 0
    labels = (is_seen & (sample_points(wall.field, indices) > HALF_HEIGHT)).astype(np.uint8)
    corner = points_lps_mm[0, 0]
    normal = np.cross(points_lps_mm[1, 0] - corner, points_lps_mm[0, 1] - corner)
    for number, row in enumerate(rows, _LUMEN + 1):
        if abs((row.centre_lps_mm - corner) @ normal) <= np.linalg.norm(normal) * row.extent_mm / 2:
            labels[(labels == 0) & _is_in_lesion(row, points_lps_mm)] = number
    return labels


def _description(number: int, finding: Finding | None) -> hd.seg.SegmentDescription:
    algorithm = hd.AlgorithmIdentificationSequence(SOFTWARE, codes.DCM.MorphologicalOperations, SOFTWARE_VERSION)
    if finding is None:
        return hd.seg.SegmentDescription(
            number,
            "Colon lumen",
            codes.SCT.AnatomicalStructure,
            codes.SCT.Colon,
            hd.seg.SegmentAlgorithmTypeValues.AUTOMATIC,
            algorithm,
        )
    return hd.seg.SegmentDescription(
        number,
        f"Finding {finding.number}: {finding.description}",
        codes.SCT.MorphologicallyAbnormalStructure,
        KINDS[finding.kind],
        hd.seg.SegmentAlgorithmTypeValues.SEMIAUTOMATIC,
        algorithm,
        tracking_uid=references.tracking_uid(finding),
        tracking_id=f"Finding {finding.number}",
        anatomic_regions=[SITES[finding.segment]],
    )


def _with_geometry(image: pydicom.Dataset, header: pydicom.Dataset, thickness_mm: float) -> pydicom.Dataset:
    image.Modality, image.Rows, image.Columns, image.PositionReferenceIndicator = "CT", header.Rows, header.Columns, ""
    if is_enhanced(header):
        for keyword in ("NumberOfFrames", "SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"):
            setattr(image, keyword, header.get(keyword))
    else:
        for keyword in ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing"):
            setattr(image, keyword, [DS(value, auto_format=True) for value in numbers_of(header, keyword)])
        image.SliceThickness = thickness_mm
    return image


def segmentation(report: Report, position: Position, progress: Progress = silent) -> pydicom.Dataset:
    """Segment 1 is the lumen. Each measured finding of the position follows, with the SR's tracking UID.

    A lesion's segment shows where it lies. How far it reaches into the wall is not known, so take no volume from it.
    """
    if not (position.scan and references.is_placed_by_headers(position)):
        raise InputError("A DICOM SEG lies on the scan's slices, but their headers lack their true geometry.")
    headers, first = position.scan.headers, position.scan.headers[0]
    seen_here = [
        (finding, sighting.row)
        for finding in report.findings
        for sighting in finding.lesion.sightings
        if sighting.position.key == position.key and sighting.row.size_mm is not None
    ]
    in_plane_mm = np.moveaxis(np.indices((first.Rows, first.Columns)), 0, -1) @ references.pixel_steps(first)
    corners = np.vstack([references.frame_corners(header) for header in headers])
    # Some archives hold a slice twice.
    kept = np.sort(np.unique(corners, axis=0, return_index=True)[1])
    labels = np.empty((len(kept), first.Rows, first.Columns), np.uint8)
    for done, corner in enumerate(corners[kept]):
        progress("Labelling slices", done / len(kept))
        labels[done] = _labels(position.found.wall, [row for _, row in seen_here], corner + in_plane_mm)

    step_mm = round(position.scan.grid.spacing_mm[0], 4)
    thickness_mm = number_of(first, "SliceThickness", 0) or step_mm
    images = references.images_of(position, anonymous=report.anonymous)
    images = [_with_geometry(image, header, thickness_mm) for image, header in zip(images, headers, strict=True)]
    is_classic = len(images) == len(corners)
    return hd.seg.Segmentation(
        source_images=[images[n] for n in kept] if is_classic else images[:1],
        further_source_images=None if is_classic else images[1:],
        pixel_array=labels,
        plane_positions=[hd.PlanePositionSequence("PATIENT", corner) for corner in corners[kept].tolist()],
        pixel_measures=hd.PixelMeasuresSequence(numbers_of(first, "PixelSpacing"), thickness_mm),
        segmentation_type=hd.seg.SegmentationTypeValues.BINARY,
        segment_descriptions=[
            _description(number, finding)
            for number, finding in enumerate([None, *(finding for finding, _ in seen_here)], _LUMEN)
        ],
        device_serial_number="none",
        content_label="COLON",
        content_creator_name=references.person_name(report.study.reader),
        **references.new_series(_SERIES_NUMBER, f"Lumen and findings, {report.label(position)}"),
    )
