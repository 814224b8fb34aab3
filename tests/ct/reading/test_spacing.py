"""No size without a spacing that can be believed, and no side without an orientation."""

import pickle

import nibabel
import numpy as np
import pytest
import SimpleITK

from napari_polypcad.ct.reading import UnknownSpacing, find_scans, read_scan
from napari_polypcad.ct.scan import Grid, Scan
from napari_polypcad.errors import InputError, NoColonScan
from tests.scans import assert_same, axial_slices, ct_slice, nifti_image, save_nifti, save_slices

TRUE_MM = (0.9, 0.7, 1.5)


def nifti(folder, scan, affine, pixdim=None, unit="unknown"):
    image = nibabel.Nifti1Image(scan.hu.T, affine)
    image.header.set_xyzt_units(unit)
    path = folder / "a.nii"
    nibabel.save(image, path)
    if pixdim:
        header = nibabel.Nifti1Header(path.read_bytes()[:348])
        header["pixdim"][1:4] = pixdim
        path.write_bytes(header.binaryblock + path.read_bytes()[348:])
    return path


def from_array(folder, scan, name):
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(scan.hu), folder / name)
    return folder / name


def with_text_header(folder, scan, name, *lines):
    start = {
        "a.nrrd": ["NRRD0004", "type: short", "dimension: 3", "sizes: 48 40 14", "endian: little", "encoding: raw"],
        "a.mha": ["ObjectType = Image", "NDims = 3", "DimSize = 48 40 14", "ElementType = MET_SHORT"],
    }[name]
    end = "\n\n" if name == "a.nrrd" else "\nElementDataFile = LOCAL\n"
    (folder / name).write_bytes(("\n".join([*start, *lines]) + end).encode() + scan.hu.astype("<i2").tobytes())
    return folder / name


def dicom_without(folder, scan, *keywords):
    slices = axial_slices(scan, SliceThickness=1.5)
    for dataset in slices:
        for keyword in keywords:
            delattr(dataset, keyword)
    return save_slices(folder / "s", slices)


def scaled(scan, factor):
    return np.diag([factor, factor, factor, 1]) @ nifti_image(scan).affine


FLIPPED_IDENTITY = np.array([[-1, 0, 0, 47], [0, -1, 0, 39], [0, 0, 1, 0], [0, 0, 0, 1.0]])
UNKNOWN = {
    "the identity": lambda f, s: nifti(f, s, np.eye(4)),
    "the identity, flipped": lambda f, s: nifti(f, s, FLIPPED_IDENTITY),
    "only the step between slices": lambda f, s: nifti(f, s, np.diag([1, 1, 2.5, 1])),
    "no affine": lambda f, s: nifti(f, s, None),
    "centimetres": lambda f, s: nifti(f, s, scaled(s, 0.1)),
    "metres that are not called so": lambda f, s: nifti(f, s, scaled(s, 0.001)),
    "millimetres that are called metres": lambda f, s: nifti(f, s, scaled(s, 1), unit="meter"),
    "ten times too large": lambda f, s: nifti(f, s, scaled(s, 10)),
    "contradicted by pixdim": lambda f, s: nifti(f, s, scaled(s, 1), pixdim=(0.9, 0.7, 2.5)),
    "NRRD from an array": lambda f, s: from_array(f, s, "a.nrrd"),
    "MHA from an array": lambda f, s: from_array(f, s, "a.mha"),
    "NIfTI from an array": lambda f, s: from_array(f, s, "a.nii.gz"),
    "NRRD without any": lambda f, s: with_text_header(f, s, "a.nrrd"),
    "NRRD without one": lambda f, s: with_text_header(f, s, "a.nrrd", "spacings: 0.9 0.7 nan"),
    "MHA with only an origin": lambda f, s: with_text_header(f, s, "a.mha", "Offset = 5 6 7"),
    "DICOM without pixel spacing": lambda f, s: dicom_without(f, s, "PixelSpacing"),
    "DICOM without positions": lambda f, s: dicom_without(f, s, "ImagePositionPatient", "ImageOrientationPatient"),
}


@pytest.mark.parametrize("write", UNKNOWN.values(), ids=UNKNOWN)
def test_an_unknown_spacing_is_asked_for_and_then_used(tmp_path, clean, write):
    path = write(tmp_path, clean)
    with pytest.raises(UnknownSpacing, match="until the spacing is stated"):
        read_scan(path)
    scan = read_scan(path, spacing_mm=TRUE_MM, orientation="LPS")
    np.testing.assert_array_equal(scan.hu, clean.hu)
    np.testing.assert_allclose(scan.grid.spacing_mm, clean.grid.spacing_mm)
    assert scan.is_oriented and "that the user stated" in scan.notes[0]


@pytest.mark.parametrize("kind", ["centimetres", "metres that are not called so", "DICOM without positions"])
def test_the_likeliest_spacing_is_suggested_and_crosses_processes(tmp_path, clean, kind):
    with pytest.raises(UnknownSpacing) as asked:
        read_scan(UNKNOWN[kind](tmp_path, clean))
    assert pickle.loads(pickle.dumps(asked.value)).suggested_mm == pytest.approx(TRUE_MM)


def test_a_wrong_unit_is_corrected_in_the_origin_too(tmp_path, clean):
    assert_same(read_scan(UNKNOWN["centimetres"](tmp_path, clean), spacing_mm=TRUE_MM), clean)


def test_a_unit_that_is_named_is_converted(tmp_path, clean):
    lines = ["space: LPS", "space directions: (.09,0,0) (0,.07,0) (0,0,.15)", "space origin: (-1.1,2.2,-3.3)"]
    assert_same(read_scan(with_text_header(tmp_path, clean, "a.nrrd", *lines, 'space units: "cm" "cm" "cm"')), clean)
    assert_same(read_scan(nifti(tmp_path, clean, scaled(clean, 0.001), unit="meter")), clean)


def mirrored_forms(folder, scan):
    image = nifti_image(scan)
    image.header.set_qform(image.affine * [-1, 1, 1, 1], "scanner")
    nibabel.save(image, folder / "a.nii")
    return folder / "a.nii"


NO_SIDES = {
    "only pixdim": lambda f, s: nifti(f, s, None, pixdim=TRUE_MM),
    "pixdim beside the identity": lambda f, s: nifti(f, s, np.eye(4), pixdim=TRUE_MM),
    "two forms that mirror each other": mirrored_forms,
    "NRRD with spacings": lambda f, s: with_text_header(f, s, "a.nrrd", "spacings: 0.9 0.7 1.5"),
    "MHA without a matrix": lambda f, s: with_text_header(f, s, "a.mha", "ElementSpacing = 0.9 0.7 1.5"),
    "DICOM without an orientation": lambda f, s: dicom_without(f, s, "ImageOrientationPatient"),
}


@pytest.mark.parametrize("write", NO_SIDES.values(), ids=NO_SIDES)
def test_without_an_orientation_sizes_hold_and_sides_are_withheld(tmp_path, clean, write):
    scan = read_scan(path := write(tmp_path, clean))
    np.testing.assert_allclose(scan.grid.spacing_mm, clean.grid.spacing_mm, rtol=1e-6)
    assert not scan.is_oriented and "left and right may be swapped" in scan.notes[0]
    stated = read_scan(path, orientation="rpi")
    np.testing.assert_array_equal(stated.hu, clean.hu[::-1, :, ::-1])
    assert stated.is_oriented


@pytest.mark.parametrize("grid", [Grid((1, 1, 1), (-24, -20, -300)), Grid((1, 0.6, 0.6), (0, 0, 0))])
def test_ordinary_grids_are_believed(tmp_path, clean, grid):
    scan = read_scan(save_nifti(tmp_path / "a.nii", Scan(clean.hu, grid)))
    assert (scan.is_oriented, scan.notes) == (True, ())


@pytest.mark.parametrize("pixdim_z", [1.5, np.hypot(1.5, 0.6)])
def test_a_tilted_gantry_does_not_contradict_pixdim(tmp_path, clean, pixdim_z):
    affine = nifti_image(clean).affine
    affine[1, 2] = 0.6
    assert read_scan(nifti(tmp_path, clean, affine, pixdim=(0.9, 0.7, pixdim_z))).notes == ()


def test_dicom_made_from_a_bare_array(tmp_path, clean):
    plane = np.pad(clean.hu[0], ((0, 472), (0, 464)), "wrap")
    with pytest.raises(UnknownSpacing):
        read_scan(save_slices(tmp_path / "s", [ct_slice(plane, (0, 0, z)) for z in range(8)]))


def test_what_is_no_ct_is_not_asked_about(tmp_path, clean):
    with pytest.raises(NoColonScan):
        read_scan(nifti(tmp_path, Scan((clean.hu > 0).astype(np.int16), clean.grid), np.eye(4)))


@pytest.mark.parametrize(
    ("side", "spacing_mm", "cause"), [(128, 10, "limit of 5 mm"), (200, 5, "wide"), (180, 4.9, "litres")]
)
def test_a_small_file_cannot_ask_for_vast_memory(tmp_path, clean, side, spacing_mm, cause):
    hu = np.resize(clean.hu, (side,) * 3)
    with pytest.raises(InputError, match=cause):
        read_scan(save_nifti(tmp_path / "a.nii", Scan(hu, Grid((spacing_mm,) * 3, (1, 2, 3)))))


@pytest.mark.parametrize(("spacing", "letters"), [((1, 1), None), ((0, 1, 1), None), ((np.nan,), None), (None, "LRS")])
def test_impossible_statements_are_refused(tmp_path, clean, spacing, letters):
    with pytest.raises(InputError, match="must be"):
        read_scan(save_nifti(tmp_path / "a.nii", clean), spacing_mm=spacing, orientation=letters)


def test_a_statement_is_remembered_until_the_file_changes(tmp_path, clean):
    (source,) = find_scans(path := nifti(tmp_path, clean, np.eye(4)))
    source.stating(TRUE_MM).remember_stated()
    assert read_scan(path).grid.spacing_mm == clean.grid.spacing_mm
    source.stating(orientation="LPS").remember_stated()
    np.testing.assert_array_equal(read_scan(path).hu, clean.hu)
    nifti(tmp_path, Scan(clean.hu[1:], clean.grid), np.eye(4))
    with pytest.raises(UnknownSpacing):
        read_scan(path)
