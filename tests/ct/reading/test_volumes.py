import gzip
import itertools
import os
import subprocess
import sys

import nibabel
import numpy as np
import pytest
import SimpleITK
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from napari_polypcad.ct.pipeline import detect
from napari_polypcad.ct.reading import read_scan
from napari_polypcad.ct.reading.dicom.stacking import stack_slices
from napari_polypcad.ct.reading.geometry import straighten, to_hu
from napari_polypcad.ct.scan import UNSEEN, Scan
from napari_polypcad.errors import InputError
from tests.scans import assert_same, clean_colon, nifti_image, save_nifti

ORDERS = list(itertools.permutations(range(3)))
lengths = st.floats(0.4, 2.5)


@pytest.mark.parametrize("order", ORDERS)
def test_turning_and_flipping_the_stored_array_gives_the_same_scan(tmp_path, clean, order):
    flips = np.random.default_rng(order).choice([-1, 1], 3)
    nibabel.save(nifti_image(clean).as_reoriented(np.column_stack([order, flips])), tmp_path / "turned.nii")
    assert_same(read_scan(tmp_path / "turned.nii"), clean)


@pytest.mark.parametrize("name", ["a.nrrd", "a.nhdr", "a.mha", "a.mhd", "A b ü.NII.GZ", "A.MHA", "A.MHD", "A.Nrrd"])
def test_formats_agree(tmp_path, clean, name):
    image = SimpleITK.ReadImage(save_nifti(tmp_path / "first.nii", clean))
    SimpleITK.WriteImage(SimpleITK.DICOMOrient(image, "ASL"), tmp_path / name.lower())
    scan = read_scan((tmp_path / name.lower()).rename(tmp_path / name))
    assert (scan.key, scan.notes) == (clean.key, ())


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux allows such names")
@pytest.mark.parametrize("suffix", [".nii", ".nrrd", ".mhd"])
def test_names_that_are_not_utf8(tmp_path, clean, suffix):
    SimpleITK.WriteImage(
        SimpleITK.ReadImage(save_nifti(tmp_path / "a" / "b.nii", clean)), tmp_path / "a" / f"c{suffix}"
    )
    folder = (tmp_path / "a").rename(tmp_path / os.fsdecode(b"M\xfcller"))
    assert (
        read_scan((folder / f"c{suffix}").rename(folder / os.fsdecode(b"caf\xe9" + suffix.encode()))).key == clean.key
    )


def set_field(name, value):
    def edit(data):
        header = nibabel.Nifti1Header(data[:348], check=False)
        header[name] = value
        return header.binaryblock + data[348:]

    return edit


NIFTI_QUIRKS = {
    "an undefined time unit": set_field("xyzt_units", 2 + 56),
    "an undefined space unit": set_field("xyzt_units", 7),
    "a slope of 0": set_field("scl_slope", 0),
    "an offset of 0": set_field("vox_offset", 0),
    "a fourth axis of 1": set_field("dim", [4, 48, 40, 14, 1, 1, 1, 1]),
    "pixdim left at 1": set_field("pixdim", [0, 1, 1, 1, 0, 0, 0, 0]),
    "pixdim left at 0": set_field("pixdim", 0),
    "a negative pixdim": set_field("pixdim", [1, -0.9, 0.7, 1.5, 0, 0, 0, 0]),
    "packed, but not named so": gzip.compress,
}


@pytest.mark.parametrize("edit", NIFTI_QUIRKS.values(), ids=NIFTI_QUIRKS)
def test_nifti_quirks(tmp_path, clean, edit):
    path = save_nifti(tmp_path / "a.nii", clean)
    path.write_bytes(edit(path.read_bytes()))
    scan = read_scan(path)
    assert (scan.key, scan.notes) == (clean.key, ())


def test_nifti_2_big_endian_and_unpacked_under_a_packed_name(tmp_path, clean):
    header = nibabel.Nifti2Header(endianness=">")
    header.set_data_dtype(">i2")
    nibabel.save(nibabel.Nifti2Image(clean.hu.T, nifti_image(clean).affine, header), tmp_path / "a.nii")
    assert_same(read_scan((tmp_path / "a.nii").rename(tmp_path / "a.nii.gz")), clean)


@given(st.sampled_from(["i1", "u1", "<i2", ">i2", "<u2", "i4", "u4"]), st.integers(1, 40), st.integers(-40000, 3000))
def test_whole_numbers_are_rescaled_as_floats_are(dtype, slope, intercept):
    for highest in (100, 2000, 70000):
        stored = np.random.default_rng(0).integers(-highest, highest, 500).astype(dtype)
        np.testing.assert_array_equal(to_hu(stored, slope, intercept), to_hu(stored.astype(float), slope, intercept))


@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 0), (np.float64, 0), (np.uint16, 1024), (np.int32, 1024)])
def test_floats_and_the_offset_of_1024(tmp_path, dtype, offset):
    hu = np.maximum(clean_colon().hu, -1024)
    scan = read_scan(save_nifti(tmp_path / "a.nii.gz", clean_colon(), (hu + offset).astype(dtype)))
    np.testing.assert_array_equal(scan.hu, hu)
    assert len(scan.notes) == bool(offset)


@given(st.tuples(*[st.floats(-180, 180)] * 3), st.tuples(lengths, lengths, lengths), st.booleans())
def test_any_orientation_keeps_values_at_their_patient_coordinates(angles, spacing, mirrored):
    steps = Rotation.from_euler("xyz", angles, degrees=True).as_matrix() * np.array(spacing)[:, None] * (-1) ** mirrored
    origin, slope = np.array([5.0, -7, 11]), np.array([9, -5, 3])
    hu = np.rint((origin + np.moveaxis(np.indices((12, 14, 16)), 0, -1) @ steps) @ slope).astype(np.int16)
    scan = straighten(hu, steps, origin)
    seen = np.argwhere(scan.hu > UNSEEN)
    assert len(seen) * scan.grid.voxel_ml > 0.5 * hu.size * np.prod(spacing) / 1000
    # A lean of under a quarter of a voxel is not resampled.
    np.testing.assert_allclose(scan.hu[tuple(seen.T)], scan.grid.to_lps(seen) @ slope, atol=1.5 + 4.5 * max(spacing))


@given(st.permutations(range(30)), st.sets(st.integers(1, 28), max_size=14), lengths)
def test_slices_in_any_order_and_with_any_missing_land_at_their_height(order, missing, step):
    kept = [k for k in order if k not in missing]
    slices = [np.full((8, 8), 100 * k, np.int16) for k in kept]
    volume, origin, stride, notes = stack_slices(slices, np.outer(kept, [0, 0, step]), np.array([0, 0, 1.0]))
    seen = volume[:, 0, 0] > UNSEEN
    heights = origin[2] + stride[2] * np.arange(len(volume))
    np.testing.assert_allclose(volume[seen, 0, 0], 100 * heights[seen] / step, atol=51)
    assert bool(notes) == bool(missing)


def test_input_that_is_no_colon_gets_one_sentence(tmp_path):
    scan = clean_colon()
    cases = {
        "no CT in Hounsfield": np.abs(scan.hu) // 8,
        "No colon was found": np.pad(
            np.zeros((112, 80, 120), np.int16), ((0, 0), (20, 20), (20, 20)), constant_values=-1000
        ),
        "three axes": scan.hu[:1],
    }
    for cause, values in cases.items():
        with pytest.raises(InputError, match=cause):
            detect(read_scan(save_nifti(tmp_path / "a.nii", scan, values)))
    whole = save_nifti(tmp_path / "whole.nii.gz", scan).read_bytes()
    for content in (whole[: len(whole) // 2], b"", b"text"):
        (tmp_path / "cut.nii.gz").write_bytes(content)
        with pytest.raises(InputError, match="damaged"):
            read_scan(tmp_path / "cut.nii.gz")


@pytest.mark.slow
def test_a_colon_that_is_not_insufflated_never_looks_clean():
    scan = clean_colon()
    hu = scan.hu.copy()
    hu[:, 30:95, 60:135] = 40
    assert any("does not exclude polyps" in note for note in detect(Scan(hu, scan.grid)).notes)


@pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's resource limits")
def test_a_vast_volume_is_refused_under_a_cap_on_memory_and_time(tmp_path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((30000, 30000, 30000))
    (tmp_path / "vast.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(10_000)))
    command = ["prlimit", f"--as={3 * 2**30}", "--cpu=30", sys.executable, "-m", "napari_polypcad", "detect"]
    done = subprocess.run([*command, tmp_path / "vast.nii.gz"], capture_output=True, text=True)
    assert done.returncode == 2
    assert "above the limit" in done.stderr


@pytest.mark.parametrize("name", ["a.nrrd", "a.mha"])
@pytest.mark.parametrize("compressed", [False, True])
def test_a_volume_that_is_cut_short_is_refused(tmp_path, name, compressed):
    SimpleITK.WriteImage(
        SimpleITK.ReadImage(save_nifti(tmp_path / "a.nii", clean_colon())), path := tmp_path / name, compressed
    )
    path.write_bytes(path.read_bytes()[:-200_000])
    with pytest.raises(InputError, match="cut short"):
        read_scan(path)
