import gzip
import itertools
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
from napari_polypcad.ct.reading import read_scan, search
from napari_polypcad.ct.reading.dicom.stacking import stack_slices
from napari_polypcad.ct.reading.geometry import straighten
from napari_polypcad.ct.scan import UNSEEN, Scan
from napari_polypcad.errors import InputError
from tests.scans import axial_slices, clean_colon, flagged, nifti_image, save_nifti, save_slices, small_colon

ORDERS = list(itertools.permutations(range(3)))
lengths = st.floats(0.4, 2.5)


@pytest.mark.parametrize("order", ORDERS)
def test_turning_and_flipping_the_stored_array_changes_no_mark(tmp_path, order):
    scan, _ = small_colon()
    flips = np.random.default_rng(order).choice([-1, 1], 3)
    nibabel.save(nifti_image(scan).as_reoriented(np.column_stack([order, flips])), tmp_path / "turned.nii")
    turned = read_scan(tmp_path / "turned.nii")
    assert turned.key == scan.key
    np.testing.assert_allclose(flagged(detect(turned)), flagged(detect(scan)), atol=1e-3)


@pytest.mark.parametrize("name", ["a.nrrd", "a.nhdr", "a.mha", "a.mhd", "A b ü.NII.GZ"])
def test_formats_agree(tmp_path, name):
    scan = clean_colon()
    image = SimpleITK.ReadImage(save_nifti(tmp_path / "first.nii", scan))
    SimpleITK.WriteImage(SimpleITK.DICOMOrient(image, "ASL"), tmp_path / name.lower())
    assert read_scan((tmp_path / name.lower()).rename(tmp_path / name)).key == scan.key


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
        "holds no gas": np.pad(np.zeros((112, 80, 120), np.int16), ((0, 0), (20, 20), (20, 20)), constant_values=-1000),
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


def test_a_tree_of_studies(tmp_path):
    scan, root = clean_colon(), tmp_path / "cohort"
    for patient in "12":
        save_slices(root / patient / "ct", axial_slices(scan, PatientID=patient)[:20])
    save_nifti(root / "3" / "supine.nii.gz", scan)
    (root / "4").symlink_to(save_nifti(tmp_path / "elsewhere" / "prone.nii", scan).parent)
    (root / "notes.txt").write_text("stray")
    (root / "5.zip").write_bytes(b"cut")
    sources, errors = search([root])
    assert len(sources) == 4
    assert ["5.zip" in str(error) for error in errors] == [True]


@pytest.mark.parametrize("padding", [0, 3071, 63536, -3024, np.nan])
def test_any_padding_outside_the_field_of_view_changes_no_mark(tmp_path, padding):
    scan = small_colon()[0]
    hu = np.pad(scan.hu.astype(np.float32), ((0, 0), (60, 60), (40, 40)), constant_values=-1000)
    hu[:, np.hypot(*(np.indices((240, 240)) - 119.5)) > 120] = padding
    padded = read_scan(save_nifti(tmp_path / "a.nii", Scan(hu, scan.grid.shifted([0, -60, -40]))))
    np.testing.assert_allclose(flagged(detect(padded)), flagged(detect(scan)), atol=0.7)


@pytest.mark.parametrize("name", ["a.nrrd", "a.mha"])
@pytest.mark.parametrize("compressed", [False, True])
def test_a_volume_that_is_cut_short_is_refused(tmp_path, name, compressed):
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(clean_colon().hu), path := tmp_path / name, compressed)
    path.write_bytes(path.read_bytes()[:-200_000])
    with pytest.raises(InputError, match="cut short"):
        read_scan(path)
