"""Which slices are one scan, and which scans are worth searching."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from napari_polypcad.ct.reading import find_scans, one_per_position, read_scan
from napari_polypcad.ct.reading.names import position_named
from napari_polypcad.ct.scan import Grid, Scan, same_acquisition
from napari_polypcad.errors import InputError, NoColonScan
from tests.scans import assert_same, axial_slices, clean_colon, ct_slice, save_slices


def second_pass(scan, offset_mm):
    """The patient has moved."""
    return Scan(np.roll(scan.hu, (9, 6), (1, 2)), scan.grid.shifted([offset_mm / scan.grid.spacing_mm[0], 0, 0]))


def descriptions(path):
    return [source.description.split()[2] for source in find_scans(path)]


def coronal_slices(scan, **tags):
    spacing = scan.grid.spacing_mm[::2]
    corners = [scan.grid.to_lps([len(scan.hu) - 1, j, 0]) for j in range(scan.hu.shape[1])]
    return [
        ct_slice(scan.hu[::-1, j], corner, down=(0, 0, -1), spacing=spacing, **tags) for j, corner in enumerate(corners)
    ]


def test_several_series_and_patients_stay_apart(tmp_path, clean):
    save_slices(tmp_path, axial_slices(clean, SeriesDescription="first"), "a{}")
    save_slices(tmp_path, axial_slices(clean, SeriesDescription="second", SeriesInstanceUID="1.2.3"), "b{}")
    save_slices(tmp_path, axial_slices(clean, SeriesDescription="other", PatientID="2"), "c{}")
    assert descriptions(tmp_path) == ["first", "second", "other"]
    assert len({source.read().patient_key for source in find_scans(tmp_path)}) == 2
    with pytest.raises(InputError, match="3 CT series"):
        read_scan(tmp_path)


TOLD_APART_BY = {
    "acquisition number": lambda n, k: {"AcquisitionNumber": n + 1},
    "a number for each slab": lambda n, k: {"AcquisitionNumber": 10 * n + k // 4},
    "time": lambda n, k: {"AcquisitionTime": f"10{n}0{k:02}"},
    "instance number": lambda n, k: {"InstanceNumber": 14 * n + k + 1},
}


@pytest.mark.parametrize("offset_mm", [0, 0.3, -0.1])
@pytest.mark.parametrize("tags", TOLD_APART_BY.values(), ids=TOLD_APART_BY)
def test_two_passes_in_one_series_are_two_scans(tmp_path, clean, tags, offset_mm):
    passes, slices = [clean, second_pass(clean, offset_mm)], []
    for n, scan in enumerate(passes):
        for k, dataset in enumerate(axial_slices(scan)):
            dataset.update(tags(n, k))
            slices.append(dataset)
    for source, scan in zip(find_scans(save_slices(tmp_path / "s", slices)), passes, strict=True):
        assert_same(source.read(), scan)


def test_passes_half_a_step_apart_are_split_by_their_numbers_or_else_refused(tmp_path, clean):
    other = second_pass(clean, 0.75)
    save_slices(tmp_path / "a", axial_slices(clean, AcquisitionNumber=1) + axial_slices(other, AcquisitionNumber=2))
    assert [source.read().key for source in find_scans(tmp_path / "a")] == [clean.key, other.key]
    with pytest.raises(InputError, match="two scans alternate"):
        read_scan(save_slices(tmp_path / "b", axial_slices(clean) + axial_slices(other)))


def test_passes_with_equal_tags_are_told_apart_by_their_spacing_or_folder(tmp_path, clean):
    near, level = second_pass(clean, 0.3), second_pass(clean, 0)
    save_slices(tmp_path / "a", axial_slices(clean) + axial_slices(near))
    assert [source.read().key for source in find_scans(tmp_path / "a")] == [clean.key, near.key]
    save_slices(tmp_path / "b" / "1", axial_slices(clean))
    save_slices(tmp_path / "b" / "2", axial_slices(level))
    assert [source.read().key for source in find_scans(tmp_path / "b")] == [clean.key, level.key]
    with pytest.raises(InputError, match="different images at one position"):
        read_scan(save_slices(tmp_path / "c", axial_slices(clean) + axial_slices(level)))


@pytest.mark.parametrize("offset_mm", [0, 0.3])
def test_slabs_that_overlap_are_one_scan(tmp_path, clean, offset_mm):
    long = Scan(np.concatenate([clean.hu] * 4), clean.grid)
    later = Scan(long.hu + np.int16(2), long.grid.shifted([offset_mm / 1.5, 0, 0]))
    slices = axial_slices(long, AcquisitionNumber=1)[:30] + axial_slices(later, AcquisitionNumber=2)[25:]
    scan = read_scan(save_slices(tmp_path / "s", slices))
    assert abs(len(scan.hu) - len(long.hu)) <= 1
    np.testing.assert_array_equal(scan.hu[[0, -1]], [long.hu[0], later.hu[-1]])


@pytest.mark.parametrize("folders", [2, 14])
def test_a_series_that_is_scattered_and_copied_is_one_scan(tmp_path, clean, folders):
    slices = axial_slices(clean)
    for n in range(folders):
        save_slices(tmp_path / "s" / "first" / str(5 * n % 14), slices[n::folders])
    shutil.copytree(tmp_path / "s" / "first", tmp_path / "s" / "copy")
    assert_same(read_scan(tmp_path / "s"), clean)


@pytest.mark.parametrize("spacings", [(0.705, 0.7050001, 0.7049999), (0.703125, 0.703, 0.7031)])
def test_spacings_that_differ_by_rounding_are_one_series(tmp_path, clean, spacings):
    slices = axial_slices(clean)
    for k, dataset in enumerate(slices):
        dataset.PixelSpacing = [spacings[k % 3]] * 2
    np.testing.assert_array_equal(read_scan(save_slices(tmp_path / "s", slices)).hu, clean.hu)


MADE_FROM_IT = {
    "MIP": lambda s, **t: axial_slices(s, ImageType=["DERIVED", "PRIMARY", "AXIAL", "CT_SOM5 MIP"], **t),
    "MIP by description": lambda s, **t: axial_slices(
        s, ImageType=["DERIVED", "SECONDARY"], SeriesDescription="Ax MIP", **t
    ),
    "MinIP": lambda s, **t: axial_slices(s, ImageType=["DERIVED", "SECONDARY", "REFORMATTED", "MINIP"], **t),
    "coronal": lambda s, **t: coronal_slices(s, ImageType=["DERIVED", "SECONDARY", "REFORMATTED"], **t),
    "coronal, called original": coronal_slices,
    "virtual non-contrast": lambda s, **t: axial_slices(s, ImageType=["DERIVED", "PRIMARY", "AXIAL", "VNC"], **t),
    "virtual unenhanced": lambda s, **t: axial_slices(s, SeriesDescription="VUE 1.25", **t),
    "processed": lambda s, **t: axial_slices(s, ImageType=["DERIVED", "SECONDARY", "AXIAL"], **t),
}


@pytest.mark.parametrize("make", MADE_FROM_IT.values(), ids=MADE_FROM_IT)
def test_derived_series_give_way_to_their_original(tmp_path, clean, make):
    save_slices(tmp_path, make(clean, SeriesInstanceUID="1.2.9", SeriesNumber=9), "a{}")
    save_slices(tmp_path, axial_slices(clean, SeriesDescription="supine"), "b{}")
    prone = {"SeriesDescription": "prone", "PatientPosition": "HFP", "ImageType": ["DERIVED", "SECONDARY"]}
    save_slices(tmp_path, axial_slices(clean, SeriesInstanceUID="1.2.3", **prone), "c{}")
    assert descriptions(tmp_path) == ["supine", "prone"]


@pytest.mark.parametrize(("kind", "note"), [("coronal", "reformat"), ("virtual non-contrast", "under fluid")])
def test_a_derived_series_on_its_own_is_read_and_named(tmp_path, clean, kind, note):
    scan = read_scan(save_slices(tmp_path, MADE_FROM_IT[kind](clean)))
    assert_same(scan, clean)
    assert note in scan.notes[0]


def test_a_projection_is_never_searched(tmp_path, clean):
    with pytest.raises(NoColonScan, match="MIP"):
        read_scan(save_slices(tmp_path, MADE_FROM_IT["MIP"](clean)))


def test_thin_derived_slices_stay_beside_a_thick_original_and_are_preferred(tmp_path, clean):
    thick = Scan(clean.hu, Grid((5.0, 0.7, 0.9), clean.grid.origin_lps_mm))
    thin = Scan(np.repeat(clean.hu, 4, axis=0), Grid((1.25, 0.7, 0.9), clean.grid.origin_lps_mm))
    save_slices(tmp_path, axial_slices(thick, SeriesInstanceUID="1.3", PatientPosition="FFP"), "a{}")
    save_slices(tmp_path, axial_slices(thick), "b{}")
    save_slices(tmp_path, MADE_FROM_IT["processed"](thin, SeriesInstanceUID="1.2"), "c{}")
    assert len(sources := find_scans(tmp_path)) == 3
    assert one_per_position(sources) == [sources[2], sources[0]]


@pytest.mark.parametrize(("time", "opened"), [("095959", 1), ("100430", 2), ("", 1)])
def test_a_second_pass_is_opened_even_if_the_position_was_not_set(tmp_path, clean, time, opened):
    save_slices(tmp_path, axial_slices(clean, AcquisitionTime="100002"), "a{}")
    save_slices(tmp_path, axial_slices(clean, AcquisitionTime=time, SeriesInstanceUID="1.2"), "b{}")
    assert one_per_position(sources := find_scans(tmp_path)) == sources[:opened]


def test_slices_that_watch_one_place_are_no_scan(tmp_path, clean):
    save_slices(tmp_path, [ct_slice(plane, (0, 0, 5), SeriesInstanceUID="1.2") for plane in clean.hu], "a{}")
    assert_same(read_scan(save_slices(tmp_path, axial_slices(clean))), clean)


@pytest.mark.parametrize(
    ("name", "position"),
    [
        *(("a_supine.nii.gz", "supine"), ("ColonProne1mm", "prone"), ("Bauchlage 1.0", "prone")),
        *(("LT LAT DECUB", "left decubitus"), ("decubitus-right", "right decubitus"), ("décubitus dorsal", "supine")),
        *(("supine/prone", None), ("Capronelli", None), ("decubitus", None)),
    ],
)
def test_positions_in_names(name, position):
    assert position_named(name) == position


def test_a_copy_or_reformat_is_one_acquisition_and_another_position_is_not():
    scan = replace(clean_colon(), position="supine")
    thick = ndimage.uniform_filter1d(scan.hu, 3, axis=1)[20:, 1::3]
    reformat = Scan(thick, Grid((1.0, 3.0, 1.0), scan.grid.shifted([20, 1, 0]).origin_lps_mm))
    assert same_acquisition(scan.acquisition, reformat.acquisition)
    others = [replace(scan, position="prone"), *(Scan(scan.hu, scan.grid.shifted([n, n, 0])) for n in (6, 500))]
    assert not any(same_acquisition(scan.acquisition, other.acquisition) for other in others)
