"""Masses in a straight tube, where their size is known exactly, and what must not be taken for one."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import ndimage

from napari_polypcad.ct.masses import FLAGGED_SCORE, find_centreline_and_masses, finding, looking
from napari_polypcad.ct.masses.bodies import tumour_bodies, with_faint_edge
from napari_polypcad.ct.masses.cells import CELL_MM, DENSITY, cells_of
from napari_polypcad.ct.masses.measuring import ring_extent
from napari_polypcad.ct.masses.network import RING, TO_MIDDLE, TRAIT_CELLS, TRAIT_COUNT, UNIT_MM
from napari_polypcad.ct.masses.pools import untagged_pools
from napari_polypcad.ct.scan import Grid, Scan
from napari_polypcad.ct.segmentation.lumen import segment
from napari_polypcad.ct.segmentation.volume import working_volume
from napari_polypcad.ct.simulation.anatomy import ANATOMIES, is_searched, remodel, searched_share
from napari_polypcad.ct.simulation.cancers import CANCER_SHAPES, plant_cancers
from tests.ct.phantoms import long_colon

SHAPE, RADIUS_MM, LENGTH_MM = (146, 110, 120), 20, 40
Z, Y, X = np.ogrid[: SHAPE[0], : SHAPE[1], : SHAPE[2]]
ALONG, ACROSS = np.abs(Z - 73), np.hypot(Y - 50, X - 60)
TUBE = (ACROSS < RADIUS_MM) & (ALONG < 66)
WITHIN = ALONG < LENGTH_MM / 2


def scan_of(lumen, *bodies):
    """A scan in fat, with (mask, HU) bodies drawn behind a lumen that has a thin wall."""
    hu = np.where(np.hypot((Y - 55) / 52, (X - 60) / 57) < 1, -100.0, -1000.0) + 0 * Z
    hu[ndimage.binary_dilation(lumen)] = 30
    for mask, value in bodies:
        hu[np.broadcast_to(mask, SHAPE)] = value
    hu[lumen] = -1000
    hu = ndimage.gaussian_filter(hu, 0.7) + np.random.default_rng(0).normal(0, 20, SHAPE)
    return Scan(hu.astype(np.int16), Grid((1.0, 1.0, 1.0), (0.0, 0.0, 0.0)))


def traits_of(shape, ring_logit=5.0, middles=None):
    """Each cube points to the nearest of some `middles`, in cells; by default to the middle of all."""
    cubes = (np.moveaxis(np.indices(np.array(shape) // TRAIT_CELLS), 0, -1) + 0.5) * TRAIT_CELLS - 0.5
    middles = np.array(middles or [np.divide(shape, 2)])
    nearest = np.linalg.norm(cubes[..., None, :] - middles, axis=-1).argmin(axis=-1)
    traits = np.zeros((TRAIT_COUNT, *nearest.shape))
    traits[RING] = ring_logit
    traits[TO_MIDDLE] = np.moveaxis(middles[nearest] - cubes, -1, 0) * CELL_MM / UNIT_MM
    return traits


def masses_in(lumen, *bodies):
    return flagged_masses(scan_of(lumen, *bodies))


def flagged_masses(scan):
    _, masses = find_centreline_and_masses(scan, segment(working_volume(scan)))
    return [mass for mass in masses if mass.score >= FLAGGED_SCORE]


@pytest.mark.parametrize(
    ("shape", "tumour"),
    [
        ("annular", WITHIN & (ACROSS > 4) & (ACROSS < 23)),
        ("obstructing", WITHIN & (ACROSS < 23)),
        ("saddle", WITHIN & (ACROSS > 9) & (ACROSS < 22) & (X - 60 > 0.5 * ACROSS)),
    ],
)
def test_a_cancer_gets_one_mark_of_its_length(shape, tumour):
    (mass,) = masses_in(TUBE & ~tumour, (tumour, 50))
    assert mass.is_ring == (shape != "saddle")
    assert mass.size_mm == pytest.approx(LENGTH_MM, rel=0.12)
    assert np.linalg.norm(np.diff(mass.ends_lps_mm, axis=0)) == pytest.approx(mass.size_mm)
    assert mass.centre_lps_mm == pytest.approx(np.argwhere(tumour).mean(axis=0)[::-1], abs=3)
    assert mass.touches([(75, 50, 54), (75, 50, 92), (79, 50, 25)], 4).tolist() == [True, True, False]


def test_an_obstruction_with_no_gas_beyond_is_found_from_one_side():
    tumour = (ACROSS < 22) & (Z >= 90) & (Z < 90 + LENGTH_MM)
    (mass,) = masses_in(TUBE & (Z < 90), (tumour, 50), ((ACROSS < 5) & (Z > 90), 40))
    assert (mass.is_ring, mass.size_mm) == (True, pytest.approx(LENGTH_MM, rel=0.12))


@pytest.mark.parametrize(("is_closed", "logit", "count"), [(True, -0.5, 1), (False, -0.5, 0), (True, -1.5, 0)])
def test_a_faint_outline_is_a_mass_only_where_the_colon_closes(is_closed, logit, count, monkeypatch):
    plug = WITHIN & (ACROSS < 23) & (is_closed or ACROSS > 8)

    def faintly(planes):
        is_plug = ndimage.binary_dilation(ndimage.binary_opening(planes[DENSITY] > 0.3))
        return np.where(is_plug, logit, -6.0), traits_of(is_plug.shape)

    monkeypatch.setattr(finding, "tumour_logits", faintly)
    sizes_mm = [mass.size_mm for mass in masses_in(TUBE & ~plug, (plug, 50))]
    assert sizes_mm == [pytest.approx(LENGTH_MM, rel=0.15)] * count


@pytest.mark.parametrize(("ring_logit", "size_mm"), [(5, 24), (-5, 46)])
def test_only_what_is_no_ring_is_measured_by_its_width_too(ring_logit, size_mm, monkeypatch):
    short_ring = (ALONG < 12) & (ACROSS > 4) & (ACROSS < 23)

    def surely(planes):
        is_ring = ndimage.binary_dilation(ndimage.binary_opening(planes[DENSITY] > 0.3))
        return np.where(is_ring, 6.0, -6.0), traits_of(is_ring.shape, ring_logit)

    monkeypatch.setattr(finding, "tumour_logits", surely)
    (mass,) = masses_in(TUBE & ~short_ring, (short_ring, 50))
    assert (mass.is_ring, mass.size_mm) == (ring_logit > 0, pytest.approx(size_mm, rel=0.15))


def test_a_cancer_is_found_in_a_scan_with_too_little_gas_for_a_colonography():
    tumour = WITHIN & (ACROSS > 4) & (ACROSS < 23)
    scan = scan_of(TUBE & ~tumour, (tumour, 50))
    _, masses = find_centreline_and_masses(scan, replace(segment(working_volume(scan)), is_colonography=False))
    assert [mass.score >= FLAGGED_SCORE for mass in masses] == [True]


@pytest.mark.parametrize(("heights", "lengths"), [([16], [28]), ([12, 20], [28]), ([5, 18], [10, 18]), ([0, 13], [28])])
def test_an_outline_is_parted_only_if_two_large_parts_point_far_apart(heights, lengths):
    logits = np.full((32, 12, 12), -6.0)
    logits[2:30, 2:8, 2:8] = 4
    traits = traits_of(logits.shape, middles=[(height, 5, 5) for height in heights])
    assert sorted(len(body) / 36 for body in tumour_bodies(logits, traits)) == lengths


@pytest.mark.parametrize(("peak", "length"), [(6, 10), (1, 14)])
def test_only_a_faint_outline_takes_in_its_faint_edge_and_never_a_neighbour(peak, length):
    logits = np.full((32, 8, 8), -6.0)
    logits[:, 2:6, 2:6] = np.repeat([-6, -1, peak, -1, 4, -6], [2, 2, 10, 2, 6, 10])[:, None, None]
    first, _ = tumour_bodies(logits, traits_of(logits.shape))
    assert len(with_faint_edge(first, logits)) == length * 4 * 4


def test_a_long_ring_in_a_narrow_colon_is_measured_along_itself_whichever_side_is_seen():
    cells = np.argwhere(np.ones((20, 9, 9))) - (0, 4, 4)
    body = cells[np.hypot(cells[:, 1], cells[:, 2]) < 4]
    flank = body[(body[:, 1] == 3) & (abs(body[:, 0] - 10) < 4)]
    extent = ring_extent(body, flank, np.tile([0.0, 1, 0], (len(flank), 1)), np.full((1, 3), 99), np.array([False]))
    assert extent.size_mm == pytest.approx(19 * CELL_MM, rel=0.02)
    assert abs(extent.along[0]) == pytest.approx(1)


def test_further_views_are_turned_back_and_count_only_around_a_suspect(monkeypatch):
    calls = []

    def run(planes):
        """Logits are the last plane, and 4 more in every view but the first."""
        calls.append(planes.shape)
        logits = planes[2:] + (4 if len(calls) > 1 else 0)
        _, depth, height, width = logits.shape
        traits = traits_of(logits.shape[1:], middles=[np.argwhere(planes[2] > 0).mean(axis=0)])
        traits[RING] = logits.reshape(depth // 4, 4, height // 4, 4, width // 4, 4).mean(axis=(1, 3, 5))
        return [logits, traits]

    monkeypatch.setattr(looking, "load_mass_network", lambda: SimpleNamespace(run=run))
    planes = np.random.default_rng(0).uniform(-9, -8, (3, 80, 48, 64))
    planes[0] = 0.5
    planes[2, 50:61, 3:9, 21:30] += 10
    logits, traits = looking.tumour_logits(planes)
    gain = np.zeros(logits.shape)
    gain[48:64, 0:12, 16:32] = 3
    assert len(calls) == 4
    np.testing.assert_allclose(logits - planes[2], gain, atol=1e-9)
    calls.clear()
    expected = run(planes)[1]
    expected[RING] += gain[::4, ::4, ::4]
    np.testing.assert_allclose(traits, expected, atol=1e-9)


def test_a_ring_in_a_bend_is_measured_along_the_bend_without_a_centreline():
    bend_cells, tube_cells, turn = 9, 5, np.radians(110)
    cells = np.argwhere(np.ones((31, 31, 31))) - 15
    angle, from_axis = np.arctan2(cells[:, 1], cells[:, 0]), np.hypot(cells[:, 0], cells[:, 1])
    inside_ends = (turn / 2 - np.abs(angle)) * from_axis
    is_body = (np.hypot(from_axis - bend_cells, cells[:, 2]) < tube_cells) & (inside_ends > -0.5)
    is_face = is_body & (inside_ends < 0.5)
    onward = np.column_stack([-np.sin(angle), np.cos(angle), 0 * angle]) * np.sign(angle)[:, None]
    extent = ring_extent(cells[is_body], cells[is_face], onward[is_face], np.zeros((1, 3)), np.array([False]))
    assert extent.size_mm == pytest.approx(CELL_MM * bend_cells * turn, rel=0.1)


def test_spasm_fat_an_organ_and_a_polyp_are_no_mass():
    tapered = TUBE & (ACROSS < ALONG - 15)
    assert masses_in(tapered, ((ALONG < 22) & (ACROSS < 6), 45)) == []
    ring = WITHIN & (ACROSS > 4)
    assert masses_in(TUBE & ~ring, (ring & TUBE, -90)) == []
    assert masses_in(TUBE, ((X > 72) & (X < 105) & (abs(Y - 50) < 30), 55)) == []
    polyp = np.sqrt(ALONG**2 + (Y - 50) ** 2 + (X - 76) ** 2) < 10
    assert masses_in(TUBE & ~polyp, (polyp, 50)) == []


@pytest.mark.slow
@pytest.mark.parametrize("shape", CANCER_SHAPES)
def test_simulated_cancers_are_found_as_they_were_planted(shape):
    scan, (cancer,) = plant_cancers(*long_colon(), [shape], np.random.default_rng(1))
    (mass,) = flagged_masses(scan)
    assert mass.size_mm == pytest.approx(cancer.size_mm, rel=0.25)
    assert np.linalg.norm(np.subtract(mass.centre_lps_mm, cancer.centre_lps_mm)) < cancer.size_mm / 4


@pytest.mark.slow
@pytest.mark.parametrize("anatomy", ANATOMIES)
def test_simulated_anatomy_is_searched(anatomy):
    scan, lumen, centreline = long_colon()
    made = remodel(scan, lumen, centreline, anatomy, np.random.default_rng(1))
    assert np.sum(made.lumen.field > 0.5) < 0.95 * np.sum(lumen.field > 0.5)
    found = segment(working_volume(made.scan))
    assert searched_share(made.lumen, found) > 0.99
    assert is_searched(lumen.grid.to_lps(made.sites), found).mean() > 0.95
    # The measure notices a loss.
    found.field[: len(found.field) // 2] = 0
    assert 0.3 < searched_share(made.lumen, found) < 0.7


def test_a_pool_of_untagged_fluid_is_cut_from_the_outlines_and_a_tumour_in_it_is_not():
    tumour = WITHIN & (ACROSS < 23) & (Y < 56)
    fluid = TUBE & (Y >= 50) & ~tumour
    scan = scan_of(TUBE & ~fluid & ~tumour, (fluid, 10), (tumour, 50))
    lumen = segment(working_volume(scan))
    cells = cells_of(scan, lumen)
    pools = untagged_pools(cells, lumen.materials)
    places = np.rint(cells.grid.to_index([(60, 60, 25), (60, 60, 120), (60, 45, 73), (60, 52, 73)])).astype(int)
    assert pools[*places.T].tolist() == [True, True, False, False]


@pytest.mark.slow
@pytest.mark.parametrize(("anatomy", "allowed"), [("diverticular", 1), ("spasm", 0), ("untagged stool", 0)])
def test_five_plantings_of_an_anatomy_give_hardly_a_false_mass(anatomy, allowed):
    colon = long_colon()
    scans = (remodel(*colon, anatomy, np.random.default_rng(seed)).scan for seed in range(5))
    assert sum(len(flagged_masses(scan)) for scan in scans) <= allowed
