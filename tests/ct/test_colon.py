"""The centreline, and what hangs on it."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.interpolate import CubicSpline
from scipy.spatial import KDTree

from napari_polypcad.ct.colon.centreline import Centreline, find_centreline
from napari_polypcad.ct.colon.linking import link_centrelines
from napari_polypcad.ct.colon.quality import hidden_stretches, segment_quality
from napari_polypcad.ct.colon.segments import follow_course
from napari_polypcad.ct.scan import Grid
from napari_polypcad.ct.segmentation.lumen import Lumen
from napari_polypcad.ct.segmentation.materials import Materials
from napari_polypcad.ct.simulation.abdomen import COLON_PATH, folded_tube
from tests.scans import gaps_mm

GRID = Grid((1.0, 1.0, 1.0), (0.0, 0.0, 0.0))


SEGMENT_OF_KNOT = {1: "rectum", 5: "sigmoid", 10: "descending", 14: "transverse", 19: "ascending", 20: "cecum"}


def segments_of_knots(centreline):
    return {knot: centreline.locate(COLON_PATH[knot, 2::-1]).segment for knot in SEGMENT_OF_KNOT}


def lumen_of(field, seen=None, levels=(), **facts):
    seen = np.ones(field.shape, bool) if seen is None else seen
    materials = Materials(-1000, None, np.zeros(0), (0, 1, 0), np.reshape(levels, (-1, 3)))
    middle = GRID.to_lps(np.divide(field.shape, 2))
    hu = np.full(field.shape, -1000, np.int16)
    return Lumen(field.astype(np.float32), hu, seen, GRID, materials, 0, (), middle, **facts)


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
    assert segments_of_knots(centreline) == SEGMENT_OF_KNOT
    assert centreline.distance_known.all()


def test_a_mirrored_colon_is_called_out():
    course = follow_course(whole_centreline().points_lps_mm * [-1, 1, 1])
    assert course.borders_mm == whole_centreline().borders_mm
    assert "left and right swapped" in course.doubts[0]
    assert not course.is_usual


@pytest.mark.parametrize("slab", [(280, 350), (140, 185), (225, 275)])
def test_pieces_are_chained_by_anatomy_across_missing_slices(slab):
    seen = np.ones(whole_tube().shape, bool)
    seen[slice(*slab)] = False
    centreline = find_centreline(lumen_of(whole_tube(), seen))
    found = segments_of_knots(centreline)
    imaged = [knot for knot in found if not slab[0] - 45 < COLON_PATH[knot, 0] < slab[1] + 45]
    assert {knot: found[knot] for knot in imaged} == {knot: SEGMENT_OF_KNOT[knot] for knot in imaged}
    rectum, beyond = (centreline.locate(COLON_PATH[knot, 2::-1]) for knot in (1, 19))
    assert rectum.distance_mm == pytest.approx(whole_centreline().locate(COLON_PATH[1, 2::-1]).distance_mm, abs=3)
    assert beyond.distance_mm is None
    assert "not known" in centreline.doubts[0]


def test_a_colon_that_ends_early_is_named_only_as_far_as_is_sure():
    field = whole_tube().copy()
    field[240:] = field[:, :, :125] = 0
    field[200:, :100] = 0
    centreline = find_centreline(lumen_of(field))
    found = segments_of_knots(centreline)
    assert (found[1], found[5], found[19]) == ("rectum", "sigmoid", None)
    assert centreline.locate(COLON_PATH[9, 2::-1]).segment is None
    rows = segment_quality(centreline, centreline.borders_mm)
    assert [row.limitations() for row in rows[2:]] == [["not identified"]] * 4
    # The reader knows better.
    assert centreline.locate(COLON_PATH[9, 2::-1], borders_mm=(150, 380, 900, 900, 900)).segment == "descending"


@pytest.mark.parametrize("fact", ["is_colonography", "is_oriented"])
def test_no_place_is_named_without_a_colonography_or_its_sides(fact):
    centreline = find_centreline(lumen_of(whole_tube(), **{fact: False}))
    assert set(segments_of_knots(centreline).values()) == {None}
    assert not centreline.distance_known.any()


def test_the_wall_under_an_untagged_level_is_counted():
    z, y, x = np.indices((200, 60, 60))
    field = (np.hypot(y - 30, x - 30) < 20) & (y < 30) & (abs(z - 100) < 90)
    levels = np.argwhere(field & (y == 29) & (abs(x - 30) < 18))[:, ::-1]
    assert find_centreline(lumen_of(field, levels=levels)).untagged_share[40:140] == pytest.approx(0.5, abs=0.06)
    assert not find_centreline(lumen_of(field)).untagged_share.any()


def test_a_stored_centreline_comes_back_and_an_old_one_is_trusted_up_to_its_first_gap():
    centreline = whole_centreline()
    header, arrays = centreline.to_stored()
    assert segments_of_knots(Centreline.from_stored(json.loads(json.dumps(header)), arrays)) == SEGMENT_OF_KNOT
    old = {name: array for name, array in arrays.items() if "known" not in name and name != "rim_on_route"}
    old["radius_mm"] = np.where(np.arange(len(centreline.radius_mm)) == 500, 0, centreline.radius_mm)
    found = segments_of_knots(Centreline.from_stored(header, old))
    assert (found[5], found[19]) == ("sigmoid", None)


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


@pytest.mark.parametrize(("branch_mm", "is_known"), [(15, True), (50, False)])
def test_a_narrow_loop_that_the_line_passes_by_withholds_the_distances_beyond(branch_mm, is_known):
    line, field = whole_centreline().points_lps_mm[:, ::-1], whole_tube().copy()
    voxels = np.argwhere(field > 0)
    from_line_mm, stations = KDTree(line).query(voxels)
    field[*voxels[(abs(stations - 650) < 70) & (from_line_mm > 5)].T] = 0
    ball = np.argwhere(np.linalg.norm(np.indices((9, 9, 9)) - 4, axis=0) <= 4) - 4
    for step in range(branch_mm):
        field[*(line[650].astype(int) + ball - (0, step, 0)).T] = 1
    centreline = find_centreline(lumen_of(field))
    assert centreline.distance_known[[550, 750]].tolist() == [True, is_known]
    assert segments_of_knots(centreline)[14] == "transverse"


def hairpin(apart_mm, width_mm):
    """A colon that turns back on itself, with so much between the middles of its limbs."""
    places = [(25, 0), (80, 0), (140, 0), (165, apart_mm / 2), (140, apart_mm), (60, apart_mm)]
    knots = np.array([(z, 40, 40 + aside, 14) for z, aside in places], float)
    return folded_tube(knots, (200, 80, width_mm), np.random.default_rng(0))


def test_a_hole_between_touching_loops_is_no_short_cut():
    field = hairpin(32, 110)
    apart = find_centreline(lumen_of(field))
    field[76:84, 36:44, 40:72] = 1
    touching = find_centreline(lumen_of(field))
    assert touching.length_mm == pytest.approx(apart.length_mm, rel=0.03)
    assert touching.distance_mm([64, 40, 110]) > touching.distance_mm([49, 40, 110]) + 80


def test_the_line_runs_through_a_cancer_that_closes_a_bend_and_not_through_one_beside_it():
    field = hairpin(36, 120)
    whole = find_centreline(lumen_of(field))
    cancer = GRID.to_lps(np.argwhere(field[148:] > 0.5) + np.array([148, 0, 0]))
    field[148:] = 0
    middle, beyond = cancer.mean(axis=0), (76, 40, 90)
    led = find_centreline(lumen_of(field), [cancer])
    # Its shoulder looks along the colon, at the part before it.
    assert led.locate(middle, (0, 0, -1), 60).station_mm == pytest.approx(whole.distance_mm((58, 40, 178)), abs=10)
    assert led.distance_mm(beyond) == pytest.approx(whole.distance_mm(beyond), abs=12)
    short_cut = find_centreline(lumen_of(field))
    assert short_cut.distance_mm(beyond) < whole.distance_mm(beyond) - 20
    beside = find_centreline(lumen_of(field), [cancer - np.array([0, 0, 100])])
    assert np.array_equal(beside.points_lps_mm, short_cut.points_lps_mm)


def test_a_broad_lesion_is_not_placed_in_the_loop_that_it_faces():
    centreline = find_centreline(lumen_of(hairpin(32, 110)))
    small, broad = (centreline.locate((26, 40, 80), (1, 0, 0), size_mm).station_mm for size_mm in (6, 70))
    assert broad == pytest.approx(small, abs=10)


def test_linking_undoes_a_local_stretch():
    own = whole_centreline()
    stations = np.arange(len(own.radius_mm))
    taken = np.sort(np.concatenate([stations, stations[300:500:2]]))
    other = replace(own, points_lps_mm=own.points_lps_mm[taken] + [30, -200, 50], radius_mm=own.radius_mm[taken])
    link = link_centrelines(own, other)
    for distance in (100, 400, 700, 1100):
        assert link(distance) == pytest.approx(np.searchsorted(taken, distance), abs=12)
