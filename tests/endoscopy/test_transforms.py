import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from skimage import color, draw

from napari_polypcad.endoscopy.features.blocks import band_statistics
from napari_polypcad.endoscopy.gfd import gfd, polar_raster
from napari_polypcad.endoscopy.ggd import fit_ggd, ggd_density
from napari_polypcad.endoscopy.nsct import BANDS, FILTER_PAIRS, Filters, inverse_nsct, nsct, ycbcr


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
    rgb = np.random.default_rng(0).integers(0, 256, (5, 7, 3), np.uint8)
    assert np.allclose(ycbcr(rgb), color.rgb2ycbcr(rgb).transpose(2, 0, 1), atol=1e-3)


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
    assert ggd_density(samples, 2, beta) == pytest.approx(stats.gennorm.pdf(samples, beta, scale=2))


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
