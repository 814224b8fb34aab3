import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from skimage import draw

from napari_polypcad.endoscopy.features.blocks import band_statistics
from napari_polypcad.endoscopy.features.inspection import LEVEL_CHOICES
from napari_polypcad.endoscopy.gfd import gfd, polar_raster
from napari_polypcad.endoscopy.ggd import fit_ggd
from napari_polypcad.endoscopy.learning.evaluation.rivals import contourlet_bands, ripplet_bands
from napari_polypcad.endoscopy.nsct import BANDS, FILTER_PAIRS, Filters, band_names, inverse_nsct, nsct, ycbcr


@pytest.fixture(scope="module")
def reference(shared):
    return np.load(shared / "reference" / "nsct_reference.npz")


@pytest.mark.parametrize("filters", FILTER_PAIRS, ids=str)
@pytest.mark.parametrize("image", "ab")
def test_nsct_matches_the_toolbox(reference, image, filters):
    name = f"{image}_{filters.pyramid.replace('-', '')}_{filters.directional}"
    subbands = nsct(reference[f"image_{image}"], filters)
    assert np.abs(subbands - reference[f"subbands_{name}"]).max() < 1e-9
    assert np.abs(inverse_nsct(subbands, filters) - reference[f"reconstruction_{name}"]).max() < 1e-9
    assert np.abs(nsct(reference[f"image_{image}"].astype(np.float32), filters) - subbands).max() < 1e-3


@given(st.integers(2, 40), st.integers(2, 40), st.sampled_from(["pyrexc", "9-7"]))
def test_pkva_reconstructs_any_size(rows, columns, pyramid):
    image, filters = np.random.default_rng(0).uniform(0, 255, (rows, columns)), Filters(pyramid, "pkva")
    assert np.abs(inverse_nsct(nsct(image, filters), filters) - image).max() < 1e-9


def test_large_colour_pictures_are_transformed_plane_by_plane():
    planes = np.random.default_rng(0).random((3, 400, 450), np.float32)
    assert np.array_equal(nsct(planes)[2], nsct(planes[2]))


def test_vertical_stripes_fall_in_the_band_of_that_name():
    stripes = np.tile(np.sin(np.arange(128) * np.pi * 3 / 16), (128, 1))
    assert BANDS[nsct(stripes).std(axis=(1, 2)).argmax()] == "coarse vertical"


def test_ycbcr_is_bt601():
    black_white_red = np.array([[[0, 0, 0], [255, 255, 255], [255, 0, 0]]], np.uint8)
    expected = [[16, 235, 81.481], [128, 128, 90.203], [128, 128, 240]]
    assert np.allclose(ycbcr(black_white_red)[:, 0], expected, atol=1e-3)


@pytest.mark.parametrize("directions", LEVEL_CHOICES)
def test_other_levels_reconstruct_and_name_their_bands(directions):
    image = np.random.default_rng(0).uniform(0, 255, (40, 56))
    subbands = nsct(image, directions=directions)
    assert np.abs(inverse_nsct(subbands, directions=directions) - image).max() < 1e-9
    assert len(set(band_names(directions))) == len(subbands) == 1 + sum(2**splits for splits in directions)


def test_the_contourlet_is_nsct_at_the_critical_rate():
    plane = np.random.default_rng(0).normal(size=(64, 64)).astype(np.float32)
    assert sum(band.size for band in contourlet_bands(plane)) == 64**2 + 32**2 + 16**2 + 8**2
    assert max(np.abs(band).max() for band in contourlet_bands(plane * 0 + 100)[1:]) < 1e-3
    rows, columns = np.indices((128, 128))
    for down, across in ((2, 12), (12, 2), (9, 22), (-9, 22), (44, 18), (44, -18)):
        wave = np.cos(2 * np.pi * (down * rows + across * columns) / 128)
        assert (
            np.argmax([np.sum(band**2) for band in contourlet_bands(wave)][1:]) == nsct(wave)[1:].var((1, 2)).argmax()
        )


def test_the_ripplet_is_a_tight_frame_that_tells_directions_apart():
    plane = np.random.default_rng(0).normal(size=(63, 65))
    assert len(bands := ripplet_bands(plane)) == 1 + 2 + 4 + 8
    assert np.sum(np.square(bands)) == pytest.approx(np.sum(plane**2), rel=1e-5)
    stripes = np.tile(np.cos(np.arange(64) * np.pi * 3 / 4), (64, 1))
    assert [np.var(ripplet_bands(each), axis=(1, 2)).argmax() for each in (stripes, stripes.T)] == [7, 11]


def test_ggd_matches_the_reference(reference):
    fit = fit_ggd(reference["subbands_b_pyrexc_pkva"][[1, 5, 10]].reshape(3, -1))
    assert np.allclose(fit.alpha, [2.667301, 2.847159, 6.650061], atol=2e-6)
    assert np.allclose(fit.beta, [0.739144, 0.709551, 1.253157], atol=2e-6)


@pytest.mark.parametrize("beta", [0.3, 1, 2, 6])
@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_ggd_is_the_maximum_of_the_likelihood(beta, scale):
    samples = stats.gennorm.rvs(beta, size=3000, random_state=0)
    best_beta, _, best_alpha = stats.gennorm.fit(samples, beta, floc=0, scale=1)
    fit = fit_ggd(samples * scale)
    assert (fit.alpha / scale, fit.beta) == pytest.approx((best_alpha, best_beta), rel=2e-3)


def test_flat_samples_are_flagged_and_finite():
    fit = fit_ggd(np.array([np.zeros(500), np.ones(500), np.random.default_rng(0).normal(size=500)], np.float32))
    assert fit.at_bound.tolist() == [True, True, False]
    assert np.isfinite([fit.alpha, fit.beta]).all()


def test_the_lowpass_band_is_fitted_centred_or_literally():
    samples = np.random.default_rng(0).normal(0, 2, (1, 2, 5000)) + np.array([[100], [0]])
    centred, literal = band_statistics(samples), band_statistics(samples, centre_lowpass=False)
    assert centred.fit.beta[0] == pytest.approx([2, 2], abs=0.15)
    assert centred.f2 == pytest.approx([100, np.log(4), 0, np.log(4)], abs=0.07)
    assert literal.fit.beta[0, 0] > 20 and literal.fit.alpha[0, 0] > 100


def test_gfd_of_a_disc():
    disc = np.zeros((205, 205), bool)
    disc[draw.disk((102, 102), 100)] = True
    descriptor = gfd(disc)
    assert descriptor[:, 0] == pytest.approx([1, *(1 / (np.pi * np.arange(1, 4)))], abs=3e-3)
    assert descriptor[:, 1:].max() < 2e-3
    assert polar_raster(disc)[:-2].min() == 1


def test_gfd_follows_its_definition_and_ignores_place_and_turning():
    shape = np.zeros((90, 120), bool)
    shape[draw.polygon([5, 20, 80, 50], [10, 100, 60, 30])] = True
    offsets = np.argwhere(shape) - np.argwhere(shape).mean(axis=0)
    distance, angle = np.hypot(*offsets.T), np.arctan2(*offsets.T)
    assert gfd(shape)[2, 3] == pytest.approx(
        abs(np.exp(-1j * (4 * np.pi * distance / distance.max() + 3 * angle)).mean())
    )
    assert gfd(np.rot90(np.pad(shape, (9, 0)))) == pytest.approx(gfd(shape))
    assert gfd(np.kron(shape, np.ones((2, 2)))) == pytest.approx(gfd(shape), abs=0.02)
    with pytest.raises(ValueError, match="two pixels"):
        gfd(np.ones((1, 1)))
