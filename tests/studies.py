"""Small generated studies on disk, already searched, and a reader's actions on them."""

import io
from dataclasses import replace
from functools import cache

import numpy as np

from napari_polypcad.ct.pipeline import detect
from napari_polypcad.ct.reading import find_all_scans, read_scan
from napari_polypcad.ct.review import changes
from napari_polypcad.ct.review.detections import detection_path, write_detection
from napari_polypcad.ct.review.opening import open_study
from napari_polypcad.ct.scan import Grid
from napari_polypcad.storage.files import replacing
from tests.scans import axial_slices, save_nifti, save_slices, small_colon

PRONE_GRID = Grid((1.0, 1.0, 1.0), (-70.0, 50.0, 400.0))


def scan_in(posture, seed=0):
    """Three polyps of about 12, 10 and 8 mm. Prone is the same colon at another place."""
    scan = small_colon(seed)[0]
    return scan if posture == "supine" else replace(scan, grid=PRONE_GRID)


@cache
def detection_in(posture, seed=0):
    return detect(scan_in(posture, seed))


@cache
def _archive(posture, seed):
    write_detection(stream := io.BytesIO(), detection_in(posture, seed))
    return stream.getvalue()


def cache_detection(path, posture, seed=0):
    """Put the search of the scan at `path` into the data folder that is in use."""
    with replacing(detection_path(read_scan(path).key)) as scratch:
        scratch.write_bytes(_archive(posture, seed))
    return path


def nifti(folder, posture="supine", seed=0):
    return cache_detection(save_nifti(folder / f"{posture}.nii", scan_in(posture, seed)), posture, seed)


def dicom(folder, posture="supine", seed=0, **tags):
    series = {"supine": (2, "HFS"), "prone": (3, "HFP")}[posture]
    tags = {"SeriesInstanceUID": f"1.2.3.{series[0]}", "SeriesNumber": series[0], "PatientPosition": series[1]} | tags
    return cache_detection(save_slices(folder / posture, axial_slices(scan_in(posture, seed), **tags)), posture, seed)


def opened(*paths, **options):
    return open_study(find_all_scans(paths), **options)


def row(study, rank, posture="supine"):
    return next(position for position in study.positions if position.posture == posture).rows[rank - 1]


def say(study, rank, verdict=None, posture="supine", **fields):
    """Judge and edit the candidate of that rank, and return the study as it then is."""
    if verdict:
        study = changes.commit(study, changes.judging(study, row(study, rank, posture), verdict))
    return changes.commit(study, changes.editing(study, row(study, rank, posture), **fields)) if fields else study


def bare_wall(position):
    """The place on the wall that is farthest from every candidate."""
    rim = position.found.centreline.rim_lps_mm[::7].astype(float)
    centres = np.array([candidate.centre_lps_mm for candidate in position.found.candidates])
    return rim[np.linalg.norm(rim[:, None] - centres, axis=2).min(axis=1).argmax()]
