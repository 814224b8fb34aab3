"""On the real scans. The shipped model was trained on them, so these guard against faults and measure nothing."""

from functools import cache

import numpy as np
import pytest

from napari_polypcad.ct.colon.centreline import find_centreline
from napari_polypcad.ct.colon.linking import link_centrelines
from napari_polypcad.ct.learning.recipes import CaseMaker, Truth
from napari_polypcad.ct.pipeline import Pipeline, detect
from napari_polypcad.ct.reading import find_scans, read_scan
from tests.scans import flagged, gaps_mm

# Model-labelled, in patient a: supine, then prone.
LANDMARKS = {
    "a 12 mm lesion of the ascending colon": ((-78.5, -6.5, -118.6), (-95.0, -15.8, -151.3)),
    "a 5 mm lesion of the descending colon": ((121.5, -13.2, -324.7), (111.0, -54.0, -358.0)),
    "the ileocecal valve": ((-65.9, -35.6, -255.6), (-90.9, -59.3, -290.4)),
}


@pytest.fixture(scope="module")
def searched(shared):
    return cache(lambda name: detect(read_scan(shared / "data/ct" / name)))


@pytest.mark.parametrize(
    ("name", "lumen_ml"), [("a_supine.nii.gz", 2650), ("a_prone.nii.gz", 3200), ("b_prone.nii.gz", 2950)]
)
def test_a_whole_colon_is_found_and_traced(searched, name, lumen_ml):
    detection = searched(name)
    assert detection.lumen_ml == pytest.approx(lumen_ml, rel=0.05)
    assert 1600 < detection.centreline.length_mm < 2100
    assert detection.centreline.radius_mm.min() > 0
    assert detection.centreline.doubts == ()
    assert len(flagged(detection)) <= 4


def test_the_two_positions_of_one_patient_agree(searched):
    supine, prone = searched("a_supine.nii.gz"), searched("a_prone.nii.gz")
    assert supine.centreline.length_mm == pytest.approx(prone.centreline.length_mm, rel=0.1)
    link = link_centrelines(supine.centreline, prone.centreline)
    for here, there in LANDMARKS.values():
        assert link(supine.centreline.distance_mm(here)) == pytest.approx(prone.centreline.distance_mm(there), abs=30)
    for detection, place in zip((supine, prone), next(iter(LANDMARKS.values())), strict=True):
        assert gaps_mm(place, flagged(detection)) < 3


def test_the_partial_dicom_scan_says_what_it_lacks(searched):
    notes = " ".join(searched("c_pelvis_dicom.zip").notes)
    assert all(words in notes for words in ("6 missing slice", "runs past what was imaged", "Only part of a colon"))


@pytest.mark.parametrize(("name", "is_sure"), [("d_lumen_mask.nii.gz", True), ("e_lumen_mask.nii.gz", False)])
def test_the_centreline_of_a_mask_stays_inside_or_is_unsure(shared, name, is_sure):
    (source,) = find_scans(shared / "data/ct" / name)
    centreline = find_centreline(Pipeline(CaseMaker(Truth(source), 0).scan).lumen())
    assert (centreline.doubts == ()) == is_sure
    assert not is_sure or centreline.radius_mm.min() > 0


def test_polyps_planted_in_a_real_wall_are_flagged(shared):
    (source,) = find_scans(shared / "data/ct/b_prone.nii.gz")
    made = CaseMaker(Truth(source), 2024).make(0)
    wanted = [polyp for polyp in made.known if polyp.size_mm >= 6 and polyp.kind in ("sessile", "stalked", "mass")]
    gaps = gaps_mm([polyp.centre_lps_mm for polyp in wanted], flagged(made.pipeline.run()))
    assert len(wanted) > 30
    assert np.mean(gaps < [polyp.size_mm / 2 + 3 for polyp in wanted]) > 0.95
