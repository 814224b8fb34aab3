"""Which gas is searched."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from napari_polypcad.ct.colon.centreline import find_centreline
from napari_polypcad.ct.geometry.sampling import sample_points
from napari_polypcad.ct.scan import Grid, Scan
from napari_polypcad.ct.segmentation.cores import squared_depth
from napari_polypcad.ct.segmentation.lumen import LumenSettings, segment
from napari_polypcad.ct.segmentation.pockets import GasMap
from napari_polypcad.ct.segmentation.volume import working_volume
from napari_polypcad.errors import InputError, NoColonScan

SHAPE = (140, 110, 200)
Z, Y, X = np.ogrid[: SHAPE[0], : SHAPE[1], : SHAPE[2]]
ACROSS = np.hypot(Y - 50, X - 60)


def ball(z, y, x, radius):
    return (Z - z) ** 2 + (Y - y) ** 2 + (X - x) ** 2 < radius**2


COLON = (ACROSS < 24) & (Z > 8) & (Z < 72)
BUBBLE, BUBBLE_LPS_MM = ball(40, 50, 160, 8), (160, 50, 40)


def scan_of(*bodies):
    """Soft tissue in air, with (mask, HU) bodies. A voxel's indices are its place in the patient."""
    hu = np.where((abs(Y - 55) < 50) & (abs(X - 100) < 94), 30.0, -1000.0) + 0 * Z
    for mask, value in bodies:
        hu[np.broadcast_to(mask, SHAPE)] = value
    hu = ndimage.gaussian_filter(hu.astype(np.float32), 0.6) + np.random.default_rng(0).normal(0, 15, SHAPE)
    return Scan(hu.astype(np.int16), Grid((1.0, 1.0, 1.0), (0.0, 0.0, 0.0)))


def holds(lumen, *places_lps_mm):
    return (sample_points(lumen.field, lumen.grid.to_index(places_lps_mm)) > 0.7).tolist()


def test_gas_is_followed_however_narrow_and_beyond_a_closed_stretch():
    channel = (ACROSS < 2) & (Z > 60) & (Z < 105)
    beads = ball(118, 50, 60, 4) | ball(128, 50, 78, 4)
    lumen = segment(working_volume(scan_of((COLON | channel | beads | BUBBLE, -1000))))
    assert holds(lumen, (60, 50, 102), (60, 50, 118), (78, 50, 128)) == [True] * 3
    assert holds(lumen, BUBBLE_LPS_MM) == [False]
    assert lumen.volume_ml == pytest.approx(np.sum(COLON | channel | beads) / 1000, rel=0.02)


def test_a_pocket_below_the_whole_colon_is_searched_as_its_rectum():
    high_colon = (ACROSS < 24) & (Z > 68) & (Z < 132)
    lumen = segment(working_volume(scan_of((high_colon | ball(20, 50, 150, 10) | ball(100, 50, 160, 10), -1000))))
    assert holds(lumen, (150, 50, 20), (160, 50, 100)) == [True, False]


def test_a_narrow_flooded_stretch_is_followed_and_bone_beside_it_is_not():
    channel = (np.hypot(Y - 66, X - 60) < 3) & (Z > 60) & (Z < 125)
    bone = (np.hypot(Y - 78, X - 60) < 6) & (Z > 85)
    lumen = segment(working_volume(scan_of((COLON, -1000), ((COLON & (Y > 58)) | channel, 600), (bone, 900))))
    assert lumen.materials.fluid_hu == pytest.approx(600, abs=30)
    assert holds(lumen, (60, 66, 120), (60, 76, 110)) == [True, False]


def test_a_piece_with_no_gas_between_two_closed_stretches_is_searched_and_one_elsewhere_is_offered():
    in_tube = np.hypot(Y - 50, Z - 40) < 20
    pieces = in_tube & (((X > 12) & (X < 52)) | ((X > 148) & (X < 188)))
    between, apart = in_tube & (X > 70) & (X < 130), ball(122, 50, 30, 12)
    lumen = segment(working_volume(scan_of((pieces, -1000), ((pieces & (Y > 56)) | between | apart, 600))))
    assert holds(lumen, (100, 50, 40), (30, 50, 122)) == [True, False]
    assert lumen.gas.pocket_at((30, 50, 122)).reason == "small bowel"


def test_outside_air_stays_out_although_a_tube_joins_it_to_the_colon():
    tube = (np.hypot(Z - 30, X - 60) < 2.5) & (Y > 50)
    lumen = segment(working_volume(scan_of((COLON | tube, -1000))))
    assert lumen.volume_ml == pytest.approx(COLON.sum() / 1000, rel=0.02)


@pytest.mark.parametrize("lung_hu", [-850, -965])
def test_a_lung_base_is_no_colon_however_dark(lung_hu):
    lung = (Z > 95) & (abs(Y - 55) < 40) & (abs(X - 140) < 42)
    lumen = segment(working_volume(scan_of((COLON, -1000), (lung, lung_hu))))
    assert lumen.volume_ml == pytest.approx(COLON.sum() / 1000, rel=0.02)
    with pytest.raises(NoColonScan, match="lung"):
        segment(working_volume(scan_of((lung, lung_hu))))


def test_the_reader_includes_and_excludes_a_pocket():
    volume = working_volume(scan_of((COLON | BUBBLE, -1000)))
    gas = segment(volume).gas
    pocket = gas.pocket_at(BUBBLE_LPS_MM)
    assert (pocket.is_searched, pocket.reason, pocket.ml) == (False, "small bowel", pytest.approx(2.1, abs=0.2))
    assert gas.left_out_mask().sum() * gas.grid.voxel_ml == pytest.approx(pocket.ml, rel=0.15)
    assert gas.pocket_at((110, 50, 40)) is None
    assert GasMap.from_stored(*gas.to_stored()).pocket_at(BUBBLE_LPS_MM) == pocket

    settings = LumenSettings().choosing(pocket, searched=True)
    included = segment(volume, settings)
    assert holds(included, BUBBLE_LPS_MM) == [True]
    assert included.gas.pocket_at(BUBBLE_LPS_MM) == replace(pocket, is_searched=True, reason="your choice")
    settings = settings.choosing(included.gas.pocket_at(BUBBLE_LPS_MM), searched=False)
    assert segment(volume, settings).gas.pocket_at(BUBBLE_LPS_MM) == pocket
    assert settings.without_choices() == LumenSettings()
    with pytest.raises(InputError, match="All of the colon"):
        segment(volume, settings.choosing(gas.pocket_at((60, 50, 40)), searched=False))


def test_gas_among_faeces_is_no_colonography():
    froth = ndimage.gaussian_filter(np.random.default_rng(1).normal(size=SHAPE), 1.2) > 0
    lumen = segment(working_volume(scan_of((COLON, -1000), (COLON & (Y > 40), -600), (COLON & (Y > 40) & froth, -900))))
    assert lumen.is_colonography is False
    assert "no CT colonography" in lumen.notes[0]
    assert not find_centreline(lumen).segment_known.any()
    assert segment(working_volume(scan_of((COLON, -1000)))).is_colonography is True


def test_depth_is_the_euclidean_distance_transform():
    solid = np.pad(ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(30, 25, 35)), 3) > 0, 1)
    exact = np.rint(ndimage.distance_transform_edt(solid) ** 2)
    np.testing.assert_array_equal(squared_depth(solid, 4), np.minimum(exact, 16))
