"""The simulator's shapes and conditions do what they say."""

from functools import cache

import numpy as np
import pytest
from scipy import ndimage

from napari_polypcad.ct.geometry.sampling import sample_points
from napari_polypcad.ct.pipeline import Pipeline
from napari_polypcad.ct.scan import UNSEEN, Grid, Scan
from napari_polypcad.ct.simulation import conditions
from napari_polypcad.ct.simulation.appearance import edge_blur_mm
from napari_polypcad.ct.simulation.conditions import Condition
from napari_polypcad.ct.simulation.planting import plant_polyps
from napari_polypcad.ct.truth import KnownLesion
from tests.ct.phantoms import wide_tube
from tests.scans import clean_colon

GRID = Grid((1.0, 0.7, 0.7), (-10.0, 20.0, 5.0))


def rng():
    return np.random.default_rng(0)


@cache
def colon():
    return clean_colon(), Pipeline(clean_colon()).lumen()


def ball(centre_lps_mm, radius_mm=6.0, shape=(60, 80, 80)):
    places = GRID.to_lps(np.moveaxis(np.indices(shape), 0, -1))
    inside = np.clip(radius_mm + 0.5 - np.linalg.norm(places - centre_lps_mm, axis=-1), 0, 1)
    return Scan(np.rint(1000 * inside).astype(np.int16), GRID)


def centre_and_ml(scan):
    values = np.maximum(scan.hu, 0) / 1000
    return scan.grid.to_lps(ndimage.center_of_mass(values)), values.sum() * scan.grid.voxel_ml


def test_coarser_voxels_keep_a_balls_place_and_volume():
    scan = ball((15, 50, 33))
    coarse = conditions.rescanned(scan, Condition(slice_mm=2.5, pixel_mm=0.98), rng())
    assert coarse.grid.spacing_mm == (2.5, 0.98, 0.98)
    centre, ml = centre_and_ml(coarse)
    np.testing.assert_allclose(centre, (15, 50, 33), atol=0.05)
    assert ml == pytest.approx(centre_and_ml(scan)[1], rel=0.01)


def test_thick_slices_blur_as_a_scanners_would():
    hu = np.zeros((41, 4, 4), np.int16)
    hu[20] = 3000
    thick = conditions.rescanned(Scan(hu, GRID), Condition(slice_mm=2.5), rng()).hu[:, 0, 0]
    z = 2.5 * np.arange(len(thick)) - 20
    assert 0.3 < np.sqrt(thick @ z**2 / thick.sum()) < 2.5 / 2.35


def test_noise_has_the_stated_size_is_new_in_each_slice_and_spares_what_was_not_imaged():
    hu = np.zeros((20, 64, 64), np.int16)
    hu[0] = UNSEEN
    noisy = conditions.rescanned(Scan(hu, GRID), Condition(noise_hu=55), rng()).hu
    assert (noisy[0] == UNSEEN).all()
    assert noisy[1:].std() == pytest.approx(55, rel=0.05)
    assert abs(np.corrcoef(noisy[1:-1].ravel(), noisy[2:].ravel())[0, 1]) < 0.05
    assert np.corrcoef(noisy[1:, :, 1:].ravel(), noisy[1:, :, :-1].ravel())[0, 1] == pytest.approx(0.5, abs=0.05)


def test_only_a_scan_stored_in_steps_is_dithered():
    scan = clean_colon()
    assert conditions.dithered(scan, rng()) is scan
    stepped = Scan(scan.hu // 16 * 16, scan.grid)
    dithered = conditions.dithered(stepped, rng()).hu
    assert np.abs(dithered - stepped.hu)[stepped.hu > -1000].max() == 8
    assert len(np.unique(dithered % 16)) == 16


def test_a_turn_carries_a_place_along():
    turned, new_places = conditions.turned(ball((5, 55, 25)), 10, rng())
    centre, ml = centre_and_ml(turned)
    np.testing.assert_allclose(centre, new_places([(5, 55, 25)])[0], atol=0.05)
    assert np.linalg.norm(centre - (5, 55, 25)) > 1
    assert ml == pytest.approx(centre_and_ml(ball((5, 55, 25)))[1], rel=0.01)


@pytest.mark.parametrize(("tagging", "fluid_hu"), [(0.4, 249), (0.0, None)])
def test_retagging_changes_the_fluid_and_leaves_the_bone(tagging, fluid_hu):
    scan, lumen = colon()
    retagged, its_lumen = conditions.retagged(scan, lumen, tagging)
    deep_fluid = ndimage.binary_erosion(scan.hu[:, :82] > 500, iterations=2)
    assert retagged.hu[:, :82][deep_fluid].mean() == pytest.approx(fluid_hu or 15, abs=15)
    np.testing.assert_array_equal(retagged.hu[:, 88:], scan.hu[:, 88:])
    assert its_lumen.materials.fluid_hu == (fluid_hu and pytest.approx(fluid_hu, rel=0.1))
    assert Pipeline(retagged).lumen().materials.fluid_hu == (fluid_hu and pytest.approx(fluid_hu, rel=0.15))


def test_polyps_in_a_shrunken_patient_have_their_stated_size_and_none_lies_in_untagged_fluid():
    scan, lumen = conditions.rescaled(*conditions.retagged(*colon(), 0.0), 0.72)
    planted, polyps = plant_polyps(scan, lumen, 6, rng(), wanted=[("sessile", 7.0)] * 6)
    assert len(polyps) >= 4
    assert {polyp.medium for polyp in polyps} == {"air"}
    assert np.median([polyp.size_mm for polyp in polyps]) == pytest.approx(7, abs=0.8)
    centres = scan.grid.to_index([polyp.centre_lps_mm for polyp in polyps])
    assert sample_points(scan.hu, centres).max() < -600
    assert sample_points(planted.hu, centres).min() > -200


@pytest.mark.parametrize(("kind", "size_mm"), [("flat", 12.0), ("carpet", 36.0)])
def test_a_flat_lesion_follows_the_wall_and_stays_low(kind, size_mm):
    scan, from_wall_mm = wide_tube()
    planted, (lesion,) = plant_polyps(scan, Pipeline(scan).lumen(), 1, rng(), wanted=[(kind, size_mm)])
    filled = (scan.hu < -500) & (planted.hu > -500)
    assert 1 < from_wall_mm[filled].max() < 5  # with its nodules and a coat
    assert lesion.size_mm == pytest.approx(size_mm, rel=0.2)


def test_nothing_is_planted_on_a_known_polyp():
    scan, lumen = colon()
    known = KnownLesion(tuple(scan.grid.to_lps([78, 52, 70])), 50.0)
    _, polyps = plant_polyps(scan, lumen, 20, rng(), avoid=[known])
    assert len(polyps) > 2
    assert min(np.linalg.norm(np.subtract(polyp.centre_lps_mm, known.centre_lps_mm)) for polyp in polyps) > 45


@pytest.mark.parametrize("sigmas_mm", [(0.6, 0.6, 0.6), (1.2, 0.7, 0.7)])
def test_the_scans_own_blur_is_measured_on_its_wall(sigmas_mm):
    centre = np.array([18.0, 48.0, 35.0])
    sharp = 40 - ball(centre, 20).hu * 1.04
    scan = Scan(ndimage.gaussian_filter(sharp, np.divide(sigmas_mm, GRID.spacing_mm)).astype(np.int16), GRID)
    outward = rng().normal(size=(2000, 3))
    outward /= np.linalg.norm(outward, axis=1, keepdims=True)
    np.testing.assert_allclose(edge_blur_mm(scan, centre + 20 * outward[:, ::-1], -outward), sigmas_mm, rtol=0.2)


def test_untagged_stool_holds_gas_and_a_polyp_does_not():
    def least_hu(**wanted):
        scan, lesions = plant_polyps(*colon(), rng=rng(), **wanted)
        large = [lesion.centre_lps_mm for lesion in lesions if lesion.size_mm > 10 and lesion.medium == "air"]
        around = scan.grid.to_index(large)[:, None] + np.argwhere(np.ones((3, 3, 3))) - 1
        return np.median(sample_points(scan.hu, around).min(axis=1))

    assert least_hu(count=0, frothy=12) < -150 < least_hu(count=6, wanted=[("sessile", 14)] * 6)
