"""Generated studies whose marks have chosen sizes, for testing reports and what is built on them."""

from dataclasses import replace
from functools import cache

import numpy as np

from napari_polypcad.ct.pipeline import detect
from napari_polypcad.ct.reading import find_all_scans
from napari_polypcad.ct.reporting.conclusions import CATEGORY, confirming
from napari_polypcad.ct.review import changes
from napari_polypcad.ct.review.detections import detection_path, save_detection
from napari_polypcad.ct.review.marks import Verdict
from napari_polypcad.ct.review.opening import open_study
from napari_polypcad.ct.review.position import ScanData
from napari_polypcad.ct.review.store import ScanRecord
from napari_polypcad.ct.review.study import Study
from napari_polypcad.ct.scan import Grid, Scan, triple
from tests.scans import axial_slices, gaps_mm, save_nifti, save_slices, small_colon

POSTURES = ("supine", "prone")
_TAGS = {
    "supine": {"PatientPosition": "HFS"},
    "prone": {"PatientPosition": "HFP", "SeriesNumber": 3, "SeriesInstanceUID": "1.2.826.0.1.3680043.8.498.1.3"},
}


@cache
def scan_in(posture):
    scan = small_colon()[0]
    return scan if posture == "supine" else Scan(scan.hu, Grid((1.03, 0.97, 1.0), (50.0, 0.0, 300.0)))


@cache
def whole_colon(posture):
    """The scan's real detection, with its short tube taken for a whole colon that is wholly seen."""
    detection = detect(scan_in(posture))
    line = detection.centreline
    everywhere = np.ones(len(line.radius_mm), bool)
    borders = tuple(np.linspace(0, line.length_mm, 7)[1:-1].round().tolist())
    line = replace(line, borders_mm=borders, doubts=(), segment_known=everywhere, distance_known=everywhere)
    return replace(detection, candidates=detection.candidates[:5], centreline=line, notes=())


def with_marks(posture, sizes_mm, **along_centreline):
    """Flagged marks 22 mm apart along the colon. A size may be ("mass", mm)."""
    detection = whole_colon(posture)
    line, candidates = detection.centreline, []
    for number, size in enumerate(sizes_mm):
        kind, size_mm = size if isinstance(size, tuple) else ("polyp", size)
        place = triple(line.point_at(10 + 22 * number))
        mark = replace(detection.candidates[0], centre_lps_mm=place, size_mm=float(size_mm), kind=kind)
        candidates.append(replace(mark, score=0.999 - number / 1e4, axis_lps=(0.0, 0.0, 0.0)))
    arrays = {name: np.full(len(line.radius_mm), value) for name, value in along_centreline.items()}
    return replace(detection, candidates=candidates, centreline=replace(line, **arrays) if arrays else line)


def study_with(supine=(), prone=None, *, order=POSTURES, **along_centreline):
    """In memory alone."""
    sizes = {"supine": supine, "prone": prone}
    postures = [posture for posture in order if sizes[posture] is not None]
    records = [ScanRecord(posture, name=posture, examination="one", posture=posture) for posture in postures]
    data = {each: ScanData(scan_in(each), None, with_marks(each, sizes[each], **along_centreline)) for each in postures}
    return Study(tuple(records), "tester", data)


def save_position(folder, posture, sizes_mm=None, *, dicom=True, **tags):
    """Write a scan with its cached detection, and return its path. With no sizes, the marks are the detector's."""
    if dicom:
        path = save_slices(folder / posture, axial_slices(scan_in(posture), **(_TAGS[posture] | tags)))
    else:
        path = save_nifti(folder / f"{posture}.nii", scan_in(posture))
    detection = whole_colon(posture) if sizes_mm is None else with_marks(posture, sizes_mm)
    save_detection(detection_path(find_all_scans([path])[0].read().key), detection)
    return path


def opened(*paths, **options):
    return open_study(find_all_scans(paths), **options)


def row_of(study, position, number):
    return study.positions[position].rows[number]


def judging(study, position, number, verdict=Verdict.POLYP, reason="", **fields):
    row = row_of(study, position, number)
    return changes.judging(study, row, verdict, reason) + changes.editing(study, row, **fields)


def judged(study, *verdicts):
    """Give each position's marks verdicts from a word: p for polyp, f for false, u for unsure, - for none."""
    letters = {"p": Verdict.POLYP, "f": Verdict.FALSE, "u": Verdict.UNSURE}
    return [
        change
        for position, word in enumerate(verdicts)
        for number, letter in enumerate(word)
        if letter != "-"
        for change in judging(study, position, number, letters[letter])
    ]


def adding(study):
    """A polyp on the first position's wall, away from every mark."""
    position = study.positions[0]
    wall = position.found.centreline.rim_lps_mm[::20].astype(float)
    room_mm = gaps_mm(wall, np.reshape([row.centre_lps_mm for row in position.rows], (-1, 3)))
    return changes.adding(study, position, wall[room_mm.argmax()])


def confirmation(study, category):
    return study.stating(CATEGORY, confirming(study, category))
