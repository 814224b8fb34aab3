"""Padding and display windows, as converters leave them."""

import numpy as np
import pytest
from scipy import ndimage

from napari_polypcad.ct.pipeline import detect
from napari_polypcad.ct.reading import read_scan
from napari_polypcad.ct.scan import UNSEEN, Scan
from napari_polypcad.errors import InputError
from tests.scans import clean_colon, flagged, gaps_mm, save_nifti, small_colon

RADIUS = np.hypot(*(np.indices((100, 100)) - 49.5))
Z, Y, X = np.indices((24, 100, 100))
OUTSIDE = {
    "a round field of view": np.broadcast_to(RADIUS > 50, Z.shape),
    "a border": (np.minimum(Y, X) < 6) | (np.maximum(Y, X) > 93),
    "a border of one voxel": (np.minimum(Y, X) < 1) | (np.maximum(Y, X) > 98),
    "one side": X > 90,
    "a border that cuts the body": (Y < 6) | (X < 30),
    "the ends": (Z < 3) | (Z > 20),
    "a border and the ends": (Z < 3) | (np.minimum(Y, X) < 6) | (np.maximum(Y, X) > 93),
    "a tilted box": (Y < Z // 2) | (Y > 88 + Z // 2),
}


def body(noise_hu=10):
    plane = ndimage.gaussian_filter(np.where((RADIUS > 10) & (RADIUS < 35), 30.0, -1000.0), 0.7)
    return np.rint(plane + np.random.default_rng(0).normal(0, noise_hu, Z.shape))


def read(tmp_path, clean, hu):
    return read_scan(save_nifti(tmp_path / "a.nii", clean, hu.astype(np.float32)))


@pytest.mark.parametrize("padding", [0, 3071, 63536, -3024, np.nan])
@pytest.mark.parametrize("outside", OUTSIDE.values(), ids=OUTSIDE)
def test_padding_of_any_shape_and_value_is_unseen(tmp_path, clean, outside, padding):
    scan = read(tmp_path, clean, np.where(outside, padding, body()))
    np.testing.assert_array_equal(scan.hu, np.where(outside, UNSEEN, body()))
    assert scan.notes == ()


def test_a_border_around_a_scanners_own_padding(tmp_path, clean):
    hu = np.pad(np.where(RADIUS > 50, -2000, body()), ((0, 0), (5, 5), (5, 5)))
    assert np.count_nonzero(read(tmp_path, clean, hu).hu > UNSEEN) == 24 * np.count_nonzero(RADIUS <= 50)


@pytest.mark.parametrize("blur", [0, 0.7])
@pytest.mark.parametrize("tissue_hu", [0, 40])
def test_a_phantom_without_noise_is_neither_padded_nor_clipped(tmp_path, clean, tissue_hu, blur):
    hu = np.where((RADIUS < 15) & (Z > 3) & (Z < 20), np.where(Y > 55, 600.0, -1000.0), tissue_hu)
    hu = np.rint(ndimage.gaussian_filter(hu, blur))
    scan = read(tmp_path, clean, hu)
    np.testing.assert_array_equal(scan.hu, hu)
    assert scan.notes == ()


@pytest.mark.parametrize("fill", [0, -1000, -1024, np.nan])
def test_blank_slices_within_the_scan_are_not_imaged(tmp_path, clean, fill):
    is_blank = (Z > 8) & (Z < 14)
    scan = read(tmp_path, clean, np.where(is_blank, fill, body()))
    np.testing.assert_array_equal(scan.hu == UNSEEN, is_blank)
    assert scan.notes == ("Not imaged, so not searched: 5 blank slice(s) within the scan.",)


@pytest.mark.slow
def test_a_border_of_zeros_changes_no_mark(tmp_path):
    scan = small_colon()[0]
    padded = read_scan(save_nifti(tmp_path / "a.nii", Scan(np.pad(scan.hu, 12), scan.grid.shifted([-12] * 3))))
    plain, found = detect(scan), detect(padded)
    assert found.lumen_ml == pytest.approx(plain.lumen_ml, rel=0.01)
    assert gaps_mm(flagged(plain), flagged(found)).max() < 0.7


@pytest.mark.parametrize(("window", "clipped_at"), [((-1250, 250), 250), ((-1000, 400), 400), ((-1024, 3071), None)])
def test_a_ceiling_is_named(tmp_path, window, clipped_at):
    scan = read(tmp_path, clean_colon(), clean_colon().hu.clip(*window))
    assert scan.clipped_at_hu == clipped_at
    assert [f"clipped at {clipped_at} HU" in note for note in scan.notes] == [True] * bool(clipped_at)


@pytest.mark.parametrize("window", [(-160, 240), (-500, 1500)])
def test_a_window_without_gas_is_refused_with_its_cause(tmp_path, window):
    with pytest.raises(InputError, match=f"clipped below {window[0]} HU"):
        read(tmp_path, clean_colon(), clean_colon().hu.clip(*window))
