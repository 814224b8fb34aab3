"""Pictures against closed forms: a ramp for slices, a ball for rays and contours, a generated colon for the rest."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from napari_polypcad.ct.colon.wall import Wall
from napari_polypcad.ct.geometry.raycast import cast, unit
from napari_polypcad.ct.model.scoring import load_model
from napari_polypcad.ct.pictures import slices
from napari_polypcad.ct.pictures.camera import Camera, camera_on
from napari_polypcad.ct.pictures.evidence import SIGNS, attenuation_in_words, signs_of
from napari_polypcad.ct.pictures.flight import Flight
from napari_polypcad.ct.pictures.inside import lesion_picture, look, paint, tints_of
from napari_polypcad.ct.pictures.slices import PLANES, SliceView, side_letter, slice_values
from napari_polypcad.ct.pictures.surfaces import contour, glass_colon, patch_and_ring, shell_of_mask
from napari_polypcad.ct.pictures.unrolled import DIRECTIONS, MARGIN, unroll
from napari_polypcad.ct.pipeline import detect
from napari_polypcad.ct.scan import Grid, Scan
from napari_polypcad.ct.simulation.demo import POLYPS, demo_study
from tests.scans import gaps_mm, small_colon
from tests.studies import detection_in

GRID = Grid((1.0, 1.0, 1.0), (0.0, 0.0, 0.0))
MIDDLE = np.full(3, 30.0)
DIRECTION = st.tuples(*[st.floats(-1, 1)] * 3).map(np.array).filter(lambda v: np.linalg.norm(v) > 0.1).map(unit)


def ball(radius_mm=25):
    radius = np.linalg.norm(np.indices((61, 61, 61)) - 30.0, axis=0)
    return Wall(np.clip(0.5 + (radius_mm - radius) / 3, 0, 1).astype(np.float32), radius >= 0, GRID, 0.5)


@pytest.mark.parametrize(("plane", "sides"), [("Axial", "LP"), ("Coronal", "LI"), ("Sagittal", "PI")])
def test_slices_are_in_radiological_orientation(plane, sides):
    z, y, x = np.indices((40, 40, 40))
    towards = {"L": x, "P": y, "I": -z}
    view = SliceView(plane, np.full(3, 20.0), 30, 20, 20)
    for letter, axis, direction in zip(sides, (1, 0), PLANES[plane], strict=True):
        assert (np.diff(slice_values(Scan(towards[letter].astype(np.int16), GRID), view), axis=axis) > 0).all()
        assert side_letter(direction) == letter
    np.testing.assert_allclose(view.to_pixel(view.to_lps(np.array([3.0, 7.0]))), [3, 7])


@given(DIRECTION, DIRECTION)
def test_oblique_planes_hold_the_diameter_show_true_values_and_are_no_mirror_images(along, axis):
    line = MIDDLE + np.outer([-5, 5], along)
    z, y, x = np.indices((61, 61, 61))
    ramp = Scan((x + 3 * y + 7 * z).astype(np.int16), GRID)
    views = [SliceView(plane, MIDDLE, 9, 7, 20) for plane in slices.lesion_planes(line, axis)]
    normals = np.array([view.normal for view in views])
    np.testing.assert_allclose(normals @ normals.T, np.eye(3), atol=1e-6)
    np.testing.assert_allclose(views[0].height_mm(line), 0, atol=1e-6)
    for view in views:
        assert slice_values(ramp, view)[1, 2] == pytest.approx(view.to_lps(np.array([2, 1])) @ [1, 3, 7], abs=1e-3)
        facing = [np.cross(*view.directions) @ np.cross(*standard) for standard in PLANES.values()]
        assert max(facing) == pytest.approx(max(map(abs, facing)))


@pytest.mark.parametrize("plane", PLANES)
def test_a_slice_has_the_volumes_values_and_none_beyond_it(plane):
    hu = np.random.default_rng(0).integers(-1000, 1000, (20, 24, 28)).astype(np.int16)
    view = SliceView(plane, np.array([13.3, 10.7, 9.4]), 50, 44, 33)
    index = GRID.to_index(view.to_lps(np.stack(np.meshgrid(np.arange(50), np.arange(44)), axis=-1)))
    expected = ndimage.map_coordinates(hu.astype(float), np.moveaxis(index, -1, 0), order=1, mode="nearest")
    is_inside = ((index >= -0.5) & (index <= np.array(hu.shape) - 0.5)).all(axis=-1)
    np.testing.assert_allclose(slice_values(Scan(hu, GRID), view), np.where(is_inside, expected, np.nan), atol=4)


def test_windows_and_measured_values():
    grey = slices.windowed(np.array([[-160, 40, 240, 3000, np.nan]], np.float32), "Soft tissue")
    assert grey.tolist() == [[0, 127, 255, 255, 0]]
    noise = Scan(np.random.default_rng(0).normal(50, 20, (61, 61, 61)).round().astype(np.int16), GRID)
    assert slices.disc_statistics(noise, MIDDLE + 0.5, PLANES["Axial"], 20) == pytest.approx((50, 20), abs=1.5)
    assert slices.disc_statistics(noise, MIDDLE + 100, PLANES["Axial"], 5) is None
    assert slices.hu_at(noise, np.array([3.2, 4.9, 7.0])) == noise.hu[7, 5, 3]
    assert side_letter(np.array([0.8, -0.6, 0])) == "LA"


def test_a_contour_is_the_circle_that_the_plane_cuts_and_nothing_where_it_misses():
    wall = ball()
    mask = shell_of_mask((wall.field > 0.5).view(np.uint8), GRID)
    for mesh, within_mm in ((wall.mesh(), 0.1), (glass_colon(wall)[0].mesh, 1.0), (mask.mesh, 1.2)):
        view = SliceView("Coronal", MIDDLE + np.array([0, 15.2, 0]), 101, 101, 101)
        radii = np.linalg.norm(contour(mesh, view) - 50, axis=2)
        np.testing.assert_allclose(radii, np.sqrt(25**2 - 15.2**2), atol=within_mm)
        assert len(contour(mesh, replace(view, centre_lps_mm=MIDDLE + np.array([0, 27, 0])))) == 0


def test_the_view_from_inside_has_true_depth_and_is_no_mirror_image():
    view = look(ball(), Camera.facing(MIDDLE, MIDDLE + np.array([0, 1, 0]), 90), 40, 30)
    np.testing.assert_allclose(view.depth, 25, atol=0.1)
    # Facing the patient's back with the head up, the patient's left is on the right.
    assert view.hit(39, 15)[0] > 40
    assert view.hit(20, 0)[2] > 40
    np.testing.assert_allclose(view.camera.project(view.hit(7, 9)[None], 40, 30), [[7, 9]], atol=1e-3)


@pytest.mark.slow
def test_interpolated_blocks_agree_with_a_ray_for_each_pixel():
    detection = detection_in("supine")
    wall, camera = detection.wall, Flight(detection.wall, detection.centreline).camera(30, 1, 110)
    first, right, down = camera.steps(400, 400)
    rays = first + np.arange(400)[:, None] * right + np.arange(400)[:, None, None] * down
    rays /= np.linalg.norm(rays, axis=2, keepdims=True)
    exact, _ = cast(wall.field, wall.iso_level, wall.grid.to_index(camera.eye), rays[..., ::-1])
    assert np.mean(np.abs(look(wall, camera, 400, 400).depth - exact) < 0.3) > 0.99


@pytest.mark.slow
def test_each_polyp_is_framed_coloured_as_tissue_and_tinted_where_its_patch_is():
    (scan, polyps), detection = small_colon(), detection_in("supine")
    wall = detection.wall
    for candidate in detection.candidates[: len(polyps)]:
        centre, axis = np.array(candidate.centre_lps_mm), np.array(candidate.axis_lps)
        view = look(wall, camera_on(wall, centre, axis, candidate.size_mm), 81, 81)
        assert np.linalg.norm(view.hit(40, 40) - centre) < candidate.size_mm / 2 + 2
        red, green, _ = paint(view, beneath=scan)[40, 40].astype(int)
        assert red > 2 * green
        np.testing.assert_array_equal(lesion_picture(wall, centre, axis, candidate.size_mm, 81), paint(view))
        tinted = (paint(view, tints=tints_of([(candidate.patch_lps_mm, (0, 0, 255))], 0.5)) != paint(view)).any(axis=2)
        assert tinted.sum() > 30
        assert gaps_mm(view.hits(*np.nonzero(tinted)), candidate.patch_lps_mm).max() < 2
        pieces = patch_and_ring(wall, candidate)
        for shell, points in zip(pieces, (candidate.patch_lps_mm, candidate.ring_lps_mm), strict=True):
            assert gaps_mm(shell.mesh.vertices, points).max() < 1.8
            assert np.median(gaps_mm(points, shell.mesh.vertices)) < 0.1


@pytest.mark.slow
def test_coverage_grows_both_ways_leads_to_missed_wall_and_is_restored_by_place():
    detection = detection_in("supine")
    wall, centreline = detection.wall, detection.centreline
    flight, shares = Flight(wall, centreline), []
    for way in (1, -1):
        for distance in np.arange(0, centreline.length_mm, 3):
            flight.note_seen(look(flight.wall, flight.camera(distance, way, 100), 96, 96))
        shares.append(flight.seen_share)
    assert 0.5 < shares[0] < shares[1] - 0.05 < 0.95
    flight.seen[np.linalg.norm(flight.points_lps_mm - (hidden := flight.points_lps_mm[2000]), axis=1) < 15] = False
    place, area = flight.missed_patches(flight.seen)[0]
    assert np.linalg.norm(place - hidden) < 12
    assert area > 400

    view = look(wall, camera_on(wall, hidden, wall.way_out(hidden), 10), 21, 21)
    assert (paint(view, tints=[flight.unseen_tint()]) == paint(view)).all()
    flight.note_flown(0, centreline.length_mm)
    red, green, _ = paint(view, tints=[flight.unseen_tint()])[10, 10]
    assert green > red

    tuned = Flight(replace(wall, iso_level=0.6), centreline)
    tuned.restore(flight.coverage_data())
    assert tuned.seen_share == pytest.approx(flight.seen_share, abs=0.02)
    assert tuned.flown.all()
    assert not tuned.seen[np.linalg.norm(tuned.points_lps_mm - hidden, axis=1) < 10].any()


@pytest.mark.slow
def test_the_unrolled_wall_leads_back_to_each_polyp_repeats_its_seam_and_is_no_mirror_image():
    detection = detection_in("supine")
    centreline, unrolled = detection.centreline, unroll(detection.wall, detection.centreline)
    for polyp in small_colon()[1]:
        x, y = unrolled.pixel_of(np.array(polyp.centre_lps_mm), centreline.distance_mm(polyp.centre_lps_mm))
        assert np.linalg.norm(unrolled.wall_lps_mm[y, x] - polyp.centre_lps_mm) < polyp.size_mm
        assert MARGIN <= y < len(unrolled.rgb) - MARGIN
    np.testing.assert_array_equal(unrolled.rgb[: 2 * MARGIN], unrolled.rgb[DIRECTIONS:])
    points = unrolled.wall_lps_mm
    away_from_viewer = np.cross(np.diff(points, axis=1)[:-1], np.diff(points, axis=0)[:, :-1])
    assert np.nanmedian((away_from_viewer * (points - np.nanmean(points, axis=0))[:-1, :-1]).sum(axis=2)) > 0


@pytest.mark.slow
def test_the_evidence_names_the_models_own_features_and_tells_a_polyp_from_the_rest():
    model, candidates = load_model(), detection_in("supine").candidates
    assert set(SIGNS) <= set(model.features)
    unusual = [sum(not sign.is_typical for sign in signs_of(candidate, model)) for candidate in candidates]
    assert np.mean(unusual[:3]) < np.mean(unusual[3:])
    assert [attenuation_in_words(hu).split()[0] for hu in (-600, -80, 45, 400)] == ["gas", "fat,", "soft", "tagged,"]


@pytest.mark.slow
def test_the_demo_shows_the_same_polyps_in_both_positions():
    for scan, position in zip(demo_study(), ("supine", "prone"), strict=True):
        detection = detect(scan)
        sizes = [candidate.size_mm for candidate in detection.candidates if detection.is_flagged(candidate)]
        assert (scan.position, detection.centreline.segment_known.all()) == (position, True)
        np.testing.assert_allclose(sorted(sizes), sorted(polyp[2] for polyp in POLYPS), atol=2.5)
