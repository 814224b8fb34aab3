"""The lumen and the confirmed lesions of one position as a DICOM SEG, on the pixels of its own slices."""

import highdicom as hd
import numpy as np
import pydicom
from pydicom.sr.codedict import codes
from scipy import ndimage
from scipy.spatial import ConvexHull

from napari_polypcad.ct.colon.wall import Wall
from napari_polypcad.ct.geometry.sampling import sample_points
from napari_polypcad.ct.reading.dicom.headers import is_enhanced, number_of, numbers_of
from napari_polypcad.ct.reporting.dicom import references
from napari_polypcad.ct.reporting.dicom.references import SOFTWARE, SOFTWARE_VERSION
from napari_polypcad.ct.reporting.dicom.structured_report import KINDS, SITES
from napari_polypcad.ct.reporting.model import Finding, Report
from napari_polypcad.ct.review.position import Position
from napari_polypcad.ct.review.rows import MarkRow
from napari_polypcad.ct.scan import box_around, corner_of
from napari_polypcad.ct.segmentation.lumen import HALF_HEIGHT
from napari_polypcad.errors import InputError
from napari_polypcad.progress import Progress, silent

_SERIES_NUMBER = 902
_LUMEN = 1
_AROUND_MM = 3
_JUST_INTO_WALL = 0.15
"""A level of the smoothed lumen about 1 mm beneath the surface, so that a flat lesion has some thickness."""
_FEWEST_POINTS = 12


class _Lesion:
    """The tissue within a lesion's diameter that juts into the lumen: what the lumen around it would enclose."""

    def __init__(self, wall: Wall, row: MarkRow) -> None:
        self.centre, self.radius_mm = row.centre_lps_mm, row.extent_mm / 2
        reach_mm = self.radius_mm + _AROUND_MM
        box = box_around(wall.grid.to_index(self.centre), np.divide(reach_mm, wall.grid.spacing_mm), wall.field.shape)
        lumen = wall.grid.to_lps(np.argwhere(wall.field[box] > _JUST_INTO_WALL) + corner_of(box))
        lumen = lumen[np.linalg.norm(lumen - self.centre, axis=1) <= reach_mm]
        self._faces = ConvexHull(lumen, qhull_options="QJ").equations if len(lumen) >= _FEWEST_POINTS else None

    def covers(self, points_lps_mm: np.ndarray) -> np.ndarray:
        inside = np.linalg.norm(points_lps_mm - self.centre, axis=-1) <= self.radius_mm
        if self._faces is not None:
            inside[inside] = np.all(points_lps_mm[inside] @ self._faces[:, :3].T + self._faces[:, 3] <= 0, axis=1)
        return inside


def _labels(wall: Wall, lesions: list[_Lesion], points_lps_mm: np.ndarray) -> np.ndarray:
    """For (rows, columns, 3) points of one plane: 1 in the lumen, and from 2 on in each lesion."""
    indices = wall.grid.to_index(points_lps_mm)
    is_seen = ndimage.map_coordinates(wall.seen.view(np.uint8), np.moveaxis(indices, -1, 0), order=0) > 0
    labels = (is_seen & (sample_points(wall.field, indices) > HALF_HEIGHT)).astype(np.uint8)
    corner = points_lps_mm[0, 0]
    normal = np.cross(points_lps_mm[1, 0] - corner, points_lps_mm[0, 1] - corner)
    for number, lesion in enumerate(lesions, _LUMEN + 1):
        if abs((lesion.centre - corner) @ normal) <= np.linalg.norm(normal) * lesion.radius_mm:
            labels[(labels == 0) & lesion.covers(points_lps_mm)] = number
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


def _with_geometry(
    image: pydicom.Dataset, header: pydicom.Dataset, measures: hd.PixelMeasuresSequence
) -> pydicom.Dataset:
    """The stand-in for a file, with the planes of its frames."""
    image.Modality, image.Rows, image.Columns, image.PositionReferenceIndicator = "CT", header.Rows, header.Columns, ""
    orientation = hd.PlaneOrientationSequence("PATIENT", numbers_of(header, "ImageOrientationPatient"))
    planes = [hd.PlanePositionSequence("PATIENT", corner) for corner in references.frame_corners(header).tolist()]
    if not is_enhanced(header):
        for item in (orientation[0], measures[0], planes[0][0]):
            image.update(item)
        return image
    image.NumberOfFrames = len(planes)
    image.SharedFunctionalGroupsSequence = [_item(PlaneOrientationSequence=orientation, PixelMeasuresSequence=measures)]
    image.PerFrameFunctionalGroupsSequence = [_item(PlanePositionSequence=plane) for plane in planes]
    return image


def _item(**sequences: pydicom.Sequence) -> pydicom.Dataset:
    item = pydicom.Dataset()
    for keyword, sequence in sequences.items():
        setattr(item, keyword, sequence)
    return item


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
    lesions = [_Lesion(position.found.wall, row) for _, row in seen_here]
    labels = np.empty((len(kept), first.Rows, first.Columns), np.uint8)
    for done, corner in enumerate(corners[kept]):
        progress("Labelling slices", done / len(kept))
        labels[done] = _labels(position.found.wall, lesions, corner + in_plane_mm)

    across_slices = int(np.abs(np.cross(*references.pixel_steps(first))).argmax())
    step_mm = round(position.scan.grid.spacing_mm[::-1][across_slices], 4)
    thickness_mm = number_of(first, "SliceThickness", 0) or step_mm
    measures = hd.PixelMeasuresSequence(numbers_of(first, "PixelSpacing"), thickness_mm)
    images = references.images_of(position, anonymous=report.anonymous)
    images = [_with_geometry(image, header, measures) for image, header in zip(images, headers, strict=True)]
    is_classic = len(images) == len(corners)
    return hd.seg.Segmentation(
        source_images=[images[n] for n in kept] if is_classic else images[:1],
        further_source_images=None if is_classic else images[1:],
        pixel_array=labels,
        plane_positions=[hd.PlanePositionSequence("PATIENT", corner) for corner in corners[kept].tolist()],
        pixel_measures=measures,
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
