"""The centreline, and what hangs on it."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.interpolate import CubicSpline

from napari_polypcad.ct.colon.centreline import find_centreline
from napari_polypcad.ct.colon.linking import link_centrelines
from napari_polypcad.ct.colon.quality import hidden_stretches, segment_quality
from napari_polypcad.ct.colon.segments import estimate_borders, segment_at
from napari_polypcad.ct.scan import Grid
from napari_polypcad.ct.segmentation.lumen import Lumen
from napari_polypcad.ct.simulation.abdomen import COLON_PATH, folded_tube
from tests.scans import gaps_mm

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
