"""On the real scans. The shipped model was trained on them, so these guard against faults and measure nothing."""

import json
from functools import cache

import numpy as np
import pytest

from napari_polypcad.ct.colon.centreline import find_centreline
from napari_polypcad.ct.colon.linking import link_centrelines
from napari_polypcad.ct.learning.recipes import CaseMaker, Truth
from napari_polypcad.ct.pipeline import Pipeline, detect
from napari_polypcad.ct.reading import find_scans, read_scan
from napari_polypcad.ct.scan import UNSEEN
from napari_polypcad.ct.simulation.anatomy import closed_off, searched_share
from tests.scans import flagged, gaps_mm

pytestmark = pytest.mark.slow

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
    assert detection.centreline.segment_known.all()
    assert len(flagged(detection)) <= 6
    assert not [mark for mark in detection.candidates if mark.kind == "mass" and detection.is_flagged(mark)]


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


def test_the_segments_agree_with_an_atlas(shared):
    (source,) = find_scans(shared / "data/ct/f_lumen_mask.nii.gz")
    centreline = find_centreline(Pipeline(CaseMaker(Truth(source), 0).scan).lumen())
    landmarks = json.loads((shared / "data/ct/f_landmarks.json").read_text())["landmarks"]
    found = {name: centreline.locate(landmark["lps_mm"]).distance_mm for name, landmark in landmarks.items()}
    assert found == pytest.approx({name: landmark["distance_mm"] for name, landmark in landmarks.items()}, rel=0.08)
    names = "splenic flexure", "hepatic flexure", "ileocaecal valve-caecum centreline"
    assert centreline.borders_mm[2:] == pytest.approx([found[name] for name in names], abs=50)


def test_a_polyp_keeps_its_segment_when_both_flexures_are_missing(shared):
    scan = read_scan(shared / "data/ct/a_supine.nii.gz")
    top = round(scan.grid.to_index(next(iter(LANDMARKS.values()))[0])[0])
    scan.hu[top - 30 : top + 40] = UNSEEN
    centreline = find_centreline(Pipeline(scan).lumen())
    descending = centreline.locate(LANDMARKS["a 5 mm lesion of the descending colon"][0])
    valve = centreline.locate(LANDMARKS["the ileocecal valve"][0])
    assert (descending.segment, descending.distance_mm) == ("descending", pytest.approx(790, abs=30))
    assert valve.segment in ("ascending", "cecum")
    assert valve.distance_mm is None


def test_a_splenic_flexure_between_two_closed_stretches_is_no_stomach(shared):
    scan = read_scan(shared / "data/ct/b_prone.nii.gz")
    lumen = Pipeline(scan).lumen()
    spans_mm = [(770, 850), (1015, 1080)]
    changed, true_lumen = closed_off(scan, lumen, find_centreline(lumen), spans_mm, np.random.default_rng(0))
    assert true_lumen.field.sum() < 0.95 * lumen.field.sum()
    assert searched_share(true_lumen, Pipeline(changed).lumen()) > 0.99


def test_the_stomach_beneath_a_whole_colon_is_left_out(searched):
    assert "stomach" in {pocket.reason for pocket in searched("a_supine.nii.gz").gas.pockets}


def test_an_ordinary_abdomen_is_called_no_colonography(searched):
    detection = searched("g_ordinary_ct.nii.gz")
    assert "no CT colonography" in detection.notes[0]
    assert {detection.centreline.locate(mark.centre_lps_mm).segment for mark in detection.candidates} == {None}


def test_polyps_planted_in_a_real_wall_are_flagged(shared):
    (source,) = find_scans(shared / "data/ct/b_prone.nii.gz")
    made = CaseMaker(Truth(source), 2024).make(0)
    wanted = [polyp for polyp in made.planted if polyp.size_mm >= 6 and polyp.kind in ("sessile", "stalked", "mass")]
    gaps = gaps_mm([polyp.centre_lps_mm for polyp in wanted], flagged(made.pipeline.run()))
    assert len(wanted) > 30
    assert np.mean(gaps < [polyp.size_mm / 2 + 3 for polyp in wanted]) > 0.95
