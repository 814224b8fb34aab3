"""The centreline, what hangs on it, and the pictures from inside."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.interpolate import CubicSpline

from napari_polypcad.ct.colon.centreline import find_centreline
from napari_polypcad.ct.colon.linking import link_centrelines
from napari_polypcad.ct.colon.quality import hidden_stretches, segment_quality
from napari_polypcad.ct.colon.segments import estimate_borders, segment_at
from napari_polypcad.ct.colon.wall import Wall
from napari_polypcad.ct.pictures.camera import Camera, camera_on
from napari_polypcad.ct.pictures.flight import Flight
from napari_polypcad.ct.pictures.inside import look, paint
from napari_polypcad.ct.pictures.slices import PLANES, SliceView, side_letter, slice_values
from napari_polypcad.ct.pictures.unrolled import unroll
from napari_polypcad.ct.pipeline import detect
from napari_polypcad.ct.scan import Grid, Scan
from napari_polypcad.ct.segmentation.lumen import Lumen
from napari_polypcad.ct.simulation.abdomen import COLON_PATH, folded_tube
from tests.scans import gaps_mm, small_colon

GRID = Grid((1.0, 1.0, 1.0), (0.0, 0.0, 0.0))


def lumen_of(field, seen=None):
    seen = np.ones(field.shape, bool) if seen is None else seen
    return Lumen(field.astype(np.float32), np.full(field.shape, -1000, np.int16), seen, GRID, None, 0, ())


def axis_of(knots):
    chords = np.concatenate([[0], np.cumsum(np.linalg.norm(np.diff(knots[:, :3], axis=0), axis=1))])
    return CubicSpline(chords, knots[:, 2::-1], bc_type="natural")(np.arange(0, chords[-1], 1.0))


@cache
def whole_tube():
    return folded_tube(COLON_PATH, (390, 220, 340), np.random.default_rng(0))


@cache
def whole_centreline():
    return find_centreline(lumen_of(whole_tube()))


def test_the_centreline_follows_the_axis_from_rectum_to_cecum():
    centreline, axis = whole_centreline(), axis_of(COLON_PATH)
    assert gaps_mm(axis, centreline.points_lps_mm).max() < 9
    assert centreline.length_mm == pytest.approx(np.linalg.norm(np.diff(axis, axis=0), axis=1).sum(), rel=0.05)
    assert centreline.radius_mm.min() > 0
    assert centreline.doubts == ()
    expected = {1: "rectum", 5: "sigmoid", 10: "descending", 14: "transverse", 19: "ascending", 20: "cecum"}
    for knot, name in expected.items():
        assert segment_at(centreline.borders_mm, centreline.distance_mm(COLON_PATH[knot, 2::-1])) == name


def test_a_mirrored_colon_is_called_out():
    borders, doubts = estimate_borders(whole_centreline().points_lps_mm * [-1, 1, 1])
    assert borders == whole_centreline().borders_mm
    assert "left and right swapped" in doubts[0]


def test_collapsed_and_unimaged_stretches_are_crossed_and_named():
    field, seen = whole_tube().copy(), np.ones(whole_tube().shape, bool)
    field[200:245, 110:, 250:] = 0
    seen[200:225, 100:, :120] = False
    centreline = find_centreline(lumen_of(field, seen))
    assert centreline.length_mm == pytest.approx(whole_centreline().length_mm, rel=0.08)
    rows = {row.segment: row for row in segment_quality(centreline, centreline.borders_mm)}
    assert rows["descending"].collapsed_mm == pytest.approx(48, abs=12)
    assert rows["ascending"].unimaged_mm == pytest.approx(25, abs=8)
    assert [name for name, row in rows.items() if not row.is_readable] == ["descending", "ascending"]
    assert "descending" in hidden_stretches(centreline)[0]


def test_a_hole_between_touching_loops_is_no_short_cut():
    knots = np.array(
        [(25, 40, 40, 14), (80, 40, 40, 14), (140, 40, 40, 14), (165, 40, 56, 14), (140, 40, 72, 14), (60, 40, 72, 14)],
        float,
    )
    field = folded_tube(knots, (200, 80, 110), np.random.default_rng(0))
    apart = find_centreline(lumen_of(field))
    field[76:84, 36:44, 40:72] = 1
    touching = find_centreline(lumen_of(field))
    assert touching.length_mm == pytest.approx(apart.length_mm, rel=0.03)
    assert touching.distance_mm([64, 40, 110]) > touching.distance_mm([49, 40, 110]) + 80


def test_linking_undoes_a_local_stretch():
    own = whole_centreline()
    stations = np.arange(len(own.radius_mm))
    taken = np.sort(np.concatenate([stations, stations[300:500:2]]))
    other = replace(own, points_lps_mm=own.points_lps_mm[taken] + [30, -200, 50], radius_mm=own.radius_mm[taken])
    link = link_centrelines(own, other)
    for distance in (100, 400, 700, 1100):
        assert link(distance) == pytest.approx(np.searchsorted(taken, distance), abs=12)


@pytest.mark.parametrize(("plane", "sides"), [("Axial", "LP"), ("Coronal", "LI"), ("Sagittal", "PI")])
def test_slices_are_in_radiological_orientation(plane, sides):
    z, y, x = np.indices((40, 40, 40))
    towards = {"L": x, "P": y, "I": -z}
    view = SliceView(plane, np.full(3, 20.0), 30, 20, 20)
    for letter, axis, direction in zip(sides, (1, 0), PLANES[plane], strict=True):
        assert (np.diff(slice_values(Scan(towards[letter].astype(np.int16), GRID), view), axis=axis) > 0).all()
        assert side_letter(direction) == letter
    np.testing.assert_allclose(view.to_pixel(view.to_lps(np.array([3.0, 7.0]))), [3, 7])


def test_the_view_from_inside_has_true_depth_and_is_no_mirror_image():
    radius = np.linalg.norm(np.indices((61, 61, 61)) - 30.0, axis=0)
    wall = Wall(np.clip(0.5 + (25 - radius) / 2, 0, 1).astype(np.float32), radius >= 0, GRID, 0.5)
    eye = np.full(3, 30.0)
    view = look(wall, Camera.facing(eye, eye + np.array([0, 1, 0]), 90), 40, 30)
    np.testing.assert_allclose(view.depth, 25, atol=0.1)
    # Facing the patient's back with the head up, the patient's left is on the right.
    assert view.hit(39, 15)[0] > 40
    assert view.hit(20, 0)[2] > 40
    np.testing.assert_allclose(view.camera.project(view.hit(7, 9)[None], 40, 30), [[7, 9]], atol=1e-3)


def test_the_camera_finds_each_polyp_and_colours_it_as_tissue():
    scan, polyps = small_colon()
    wall = detect(scan).wall
    for polyp in polyps:
        centre = np.array(polyp.centre_lps_mm)
        view = look(wall, camera_on(wall, centre, wall.way_out(centre), polyp.size_mm), 41, 41)
        assert np.linalg.norm(view.hit(20, 20) - centre) < polyp.size_mm / 2 + 2
        red, green, _ = paint(view, beneath=scan)[20, 20].astype(int)
        assert red > 2 * green


def test_flying_both_ways_and_visiting_the_missed_patches_shows_the_wall():
    detection = detect(small_colon()[0])
    wall, flight, shares = detection.wall, Flight(detection.wall, detection.centreline), []
    for way in (1, -1):
        for distance in np.arange(0, detection.centreline.length_mm, 3):
            flight.note_seen(look(wall, flight.camera(distance, way, 100), 96, 96))
        shares.append(flight.seen_share)
    assert 0.5 < shares[0] < shares[1] - 0.05 < 0.95
    flight.seen[np.linalg.norm(flight.points_lps_mm - (hidden := flight.points_lps_mm[2000]), axis=1) < 15] = False
    place, area = flight.missed_patches(flight.seen)[0]
    assert np.linalg.norm(place - hidden) < 12
    assert area > 400


def test_the_unrolled_wall_leads_back_to_each_polyp_and_is_no_mirror_image():
    scan, polyps = small_colon()
    detection = detect(scan)
    centreline, unrolled = detection.centreline, unroll(detection.wall, detection.centreline)
    for polyp in polyps:
        x, y = unrolled.pixel_of(np.array(polyp.centre_lps_mm), centreline.distance_mm(polyp.centre_lps_mm))
        assert np.linalg.norm(unrolled.wall_lps_mm[y, x] - polyp.centre_lps_mm) < polyp.size_mm
    points = unrolled.wall_lps_mm
    away_from_viewer = np.cross(np.diff(points, axis=1)[:-1], np.diff(points, axis=0)[:, :-1])
    assert np.nanmedian((away_from_viewer * (points - centreline.points_lps_mm)[:-1, :-1]).sum(axis=2)) > 0
