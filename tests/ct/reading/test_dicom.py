"""DICOM as hospitals export it must give the clean scan, or a sentence that names the cause."""

import copy
import shutil
import warnings
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple
from datetime import date

import numpy as np
import pydicom
import pytest
from pydicom.fileset import FileSet
from pydicom.tag import Tag
from pydicom.uid import EnhancedCTImageStorage, ImplicitVRLittleEndian, RLELossless

from napari_polypcad.ct.geometry.sampling import sample_points
from napari_polypcad.ct.pipeline import detect
from napari_polypcad.ct.reading import containers, find_scans, read_scan, search
from napari_polypcad.ct.scan import UNSEEN, Scan
from napari_polypcad.errors import InputError
from tests.scans import assert_same, axial_slices, ct_slice, flagged, gaps_mm, save_slices, small_colon


def restore(dataset, stored, slope=1, intercept=0):
    dataset.set_pixel_data(stored, "MONOCHROME2", 16)
    dataset.RescaleSlope, dataset.RescaleIntercept = slope, intercept


def implicit(dataset, k):
    dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian


def decimal_commas(dataset, k):
    dataset["PixelSpacing"] = pydicom.dataelem.RawDataElement(
        Tag("PixelSpacing"), "DS", 8, b"0,7\\0,9 ", 0, False, True
    )
    dataset.set_original_encoding(False, True, ["UTF8"])


EDITS = {
    "no instance number": lambda d, k: delattr(d, "InstanceNumber"),
    "constant instance number": lambda d, k: setattr(d, "InstanceNumber", 1),
    "reversed instance number": lambda d, k: setattr(d, "InstanceNumber", 99 - k),
    "wrong slice location": lambda d, k: setattr(d, "SliceLocation", -7 * k % 5),
    "unsigned": lambda d, k: restore(d, (d.pixel_array + 1024).astype(np.uint16), 1, -1024),
    "rescale by slice": lambda d, k: restore(d, (d.pixel_array + 10 * k) // (1 + k % 2), 1 + k % 2, -10 * k),
    "empty UIDs": lambda d, k: [setattr(d, f"{name}InstanceUID", "") for name in ("SOP", "Series", "Study")],
    "implicit VR": implicit,
    "RLE": lambda d, k: d.compress(RLELossless),
    "a series UID for each slice": lambda d, k: setattr(d, "SeriesInstanceUID", f"1.2.{k}"),
    "a study UID for each slice": lambda d, k: d.update({f"{n}InstanceUID": f"1.2.{k}" for n in ("Series", "Study")}),
    "a series number for each slice": lambda d, k: d.update({"SeriesInstanceUID": f"1.2.{k}", "SeriesNumber": k}),
    "an acquisition number for each slice": lambda d, k: setattr(d, "AcquisitionNumber", k),
    "acquisition numbers in no order": lambda d, k: setattr(d, "AcquisitionNumber", 5 * k % 14),
    "derived by an anonymiser": lambda d, k: setattr(d, "ImageType", ["DERIVED", "SECONDARY"]),
    "decimal commas": decimal_commas,
    "deflated": lambda d, k: setattr(d.file_meta, "TransferSyntaxUID", pydicom.uid.DeflatedExplicitVRLittleEndian),
    "rounded orientation": lambda d, k: setattr(d, "ImageOrientationPatient", [1, -1e-6 * (k % 2), 0, 0, 1, 0]),
}


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_headers_and_values(tmp_path, clean, edit):
    slices = axial_slices(clean)
    for k, dataset in enumerate(slices):
        edit(dataset, k)
    scan = read_scan(save_slices(tmp_path / "s", slices))
    assert_same(scan, clean)
    assert scan.notes == ()


@pytest.mark.parametrize(
    ("position", "across", "down", "gravity"),
    [
        ("FFS", (-1, 0, 0), (0, 1, 0), (0, 1, 0)),
        ("HFP", (-1, 0, 0), (0, -1, 0), (0, -1, 0)),
        ("FFP", (1, 0, 0), (0, -1, 0), (0, -1, 0)),
        ("HFDL", (0, -1, 0), (1, 0, 0), (0, 0, 1)),
        ("HFDR", (0, 1, 0), (-1, 0, 0), (0, 0, -1)),
        ("HFS", (1, 0, 0), (0, 0, -1), (0, 1, 0)),  # coronal
        ("HFS", (0, 1, 0), (0, 0, -1), (0, 1, 0)),  # sagittal
    ],
)
def test_every_orientation_gives_the_same_patient(tmp_path, clean, position, across, down, gravity):
    axes = [2 - int(np.abs(direction).argmax()) for direction in (np.cross(across, down), down, across)]
    view = (slice(None), slice(None, None, sum(down)), slice(None, None, sum(across)))
    indices = np.indices(clean.hu.shape).transpose(*np.add(axes, 1), 0)[view]
    spacing = [clean.grid.spacing_mm[axis] for axis in axes[1:]]
    slices = [
        ct_slice(plane, clean.grid.to_lps(index[0, 0]), across, down, spacing, PatientPosition=position)
        for plane, index in zip(clean.hu.transpose(axes)[view], indices, strict=True)
    ]
    scan = read_scan(save_slices(tmp_path / "s", slices))
    assert_same(scan, clean)
    assert scan.tagged_gravity == gravity


@pytest.mark.slow
@pytest.mark.parametrize("degrees", [-15])
def test_gantry_tilt_leaves_polyps_in_place(tmp_path, degrees):
    scan, polyps = small_colon()
    down = np.array([0, np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
    rows, columns = np.indices(scan.hu.shape[1:])
    slices = []
    for k in range(-10, len(scan.hu) + 35):
        corner = scan.grid.to_lps([k, 0, 0])
        points = corner + rows[..., None] * down + columns[..., None] * [1, 0, 0]
        slices.append(ct_slice(sample_points(scan.hu, scan.grid.to_index(points)), corner, down=down))
    marks = flagged(detect(read_scan(save_slices(tmp_path / "s", slices))))
    assert gaps_mm(flagged(detect(scan)), marks).max() < 1
    assert gaps_mm([polyp.centre_lps_mm for polyp in polyps], marks).max() < 3


@pytest.mark.slow
def test_uneven_steps_leave_polyps_in_place(tmp_path):
    scan, _ = small_colon()
    slices = [dataset for k, dataset in enumerate(axial_slices(scan)) if k < 40 or k % 2 == 0]
    uneven = read_scan(save_slices(tmp_path / "s", slices))
    assert "interpolated" in uneven.notes[0]
    assert gaps_mm(flagged(detect(scan)), flagged(detect(uneven))).max() < 1


@pytest.mark.parametrize("tagged", [True, False])
@pytest.mark.parametrize("padding", [-2000, -3024, -32768])
def test_padding_is_unseen(tmp_path, clean, padding, tagged):
    slices = axial_slices(clean)
    for dataset in slices:
        stored = dataset.pixel_array.copy()
        stored[-3:, -3:] = padding
        restore(dataset, stored)
        if tagged:
            dataset.add_new("PixelPaddingValue", "SS", padding)
    hu = read_scan(save_slices(tmp_path / "s", slices)).hu
    assert (hu[:, -3:, -3:] == UNSEEN).all()
    np.testing.assert_array_equal(hu[:, :-3], clean.hu[:, :-3])


def enhanced(*scans):
    """One file, with the frames of each scan from the head down."""

    def group(**sequences):
        item = pydicom.Dataset()
        for name, tags in sequences.items():
            setattr(item, f"{name}Sequence", [inner := pydicom.Dataset()])
            inner.update(tags)
        return item

    dataset = ct_slice(
        np.concatenate([scan.hu[::-1] for scan in scans]) + 1000, (0, 0, 0), SOPClassUID=EnhancedCTImageStorage
    )
    for keyword in (
        "ImagePositionPatient",
        "ImageOrientationPatient",
        "PixelSpacing",
        "RescaleSlope",
        "RescaleIntercept",
    ):
        delattr(dataset, keyword)
    dataset.SharedFunctionalGroupsSequence = [
        group(
            PlaneOrientation={"ImageOrientationPatient": [1, 0, 0, 0, 1, 0]},
            PixelMeasures={"PixelSpacing": list(scans[0].grid.spacing_mm[1:])},
            PixelValueTransformation={"RescaleSlope": 1, "RescaleIntercept": -1000},
        )
    ]
    dataset.PerFrameFunctionalGroupsSequence = [
        group(PlanePosition={"ImagePositionPatient": scan.grid.to_lps([k, 0, 0]).round(4).tolist()})
        for scan in scans
        for k in reversed(range(len(scan.hu)))
    ]
    return dataset


def test_two_passes_in_one_enhanced_file(tmp_path, clean):
    scans = [clean, Scan(clean.hu[:, ::-1], clean.grid)]
    for source, scan in zip(find_scans(save_slices(tmp_path / "s", [enhanced(*scans)])), scans, strict=True):
        assert_same(source.read(), scan)


@pytest.mark.parametrize("is_packed", [False, True])
def test_enhanced_multi_frame(tmp_path, clean, is_packed):
    dataset = enhanced(clean)
    if is_packed:
        dataset.compress(RLELossless)
    scan = read_scan(save_slices(tmp_path / "s", [dataset]) / "0000.dcm")
    assert_same(scan, clean)
    assert scan.slice_number(clean.grid.origin_lps_mm) == len(clean.hu)


@pytest.mark.slow
def test_every_lossless_encoding_gives_the_same_values(tmp_path, shared):
    scans = []
    for path in sorted((shared / "data/ct/dicom_encodings").iterdir()):
        if not containers.is_dicom(path) or int((original := pydicom.dcmread(path)).get("NumberOfFrames") or 1) > 1:
            continue
        slices = [copy.deepcopy(original) for _ in range(8)]
        for k, dataset in enumerate(slices):
            dataset.ImagePositionPatient = [0, 0, k]
        scans.append(read_scan(save_slices(tmp_path / path.name, slices)))
    assert len(scans) == 5
    assert all(np.array_equal(scan.hu, scans[0].hu) for scan in scans)


def test_a_folder_as_exported(tmp_path, clean):
    slices = axial_slices(clean)
    root = tmp_path / "Пациент 1" / "検査 [a]"
    save_slices(root / "part one", slices[:6], "IM{}")
    save_slices(root / "part two" / "deep", [*slices[6:], slices[3]], "{}.IMA")
    scout = ct_slice(np.zeros((20, 20)), (0, 0, 0), down=(0, 0, -1), ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    dose = ct_slice(np.zeros((20, 20)), (0, 0, 0), ImageType=["DERIVED", "SECONDARY"], SeriesInstanceUID="1.2.9")
    dose.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    del dose.ImageOrientationPatient, dose.PixelSpacing
    others = [ct_slice(np.zeros((2, 2)), (0, 0, 0), Modality=modality) for modality in ("SR", "RTSTRUCT")]
    save_slices(root, [scout, dose, *others])
    for name, content in {
        "Thumbs.db": b"\xd0\xcf" * 200,
        "README.txt": b"hello",
        "empty": b"",
        "._IM1": b"\0\5\x16\7",
    }.items():
        (root / name).write_bytes(content)
    for path in (tmp_path / "Пациент 1", shutil.make_archive(tmp_path / "study", "zip", root)):
        scan = read_scan(path)
        assert_same(scan, clean)
        assert scan.notes == ()


def test_dicomdir_and_a_single_slice_stand_for_the_series(tmp_path, clean):
    files = FileSet()
    for dataset in axial_slices(clean, StudyDate="20260101", StudyTime="1200", StudyID="1", PatientName="A"):
        files.add(dataset)
    files.write(tmp_path / "cd")
    assert_same(read_scan(tmp_path / "cd" / "DICOMDIR"), clean)
    named = sorted((tmp_path / "cd").rglob("IM*"))
    assert_same(read_scan(named[3]), clean)
    assert len(search(named)[0]) == 1


@pytest.mark.parametrize("kept_bytes", [0, 100, 140, 420, 700, 2000])
@pytest.mark.parametrize("k", [0, 5])
def test_a_truncated_slice_is_reported(tmp_path, clean, kept_bytes, k):
    slices = axial_slices(clean)
    damaged = save_slices(tmp_path / "s", [slices.pop(k)], "cut{}.dcm") / "cut0.dcm"
    damaged.write_bytes(damaged.read_bytes()[:kept_bytes])
    scan = read_scan(save_slices(tmp_path / "s", slices))
    assert any("could not be read" in note for note in scan.notes)
    np.testing.assert_array_equal(scan.hu[-8:], clean.hu[-8:])


@pytest.mark.slow
def test_a_long_gap_is_reported_and_gives_no_candidate_at_the_cut(tmp_path):
    scan, polyps = small_colon()
    heights = [scan.grid.to_index(polyp.centre_lps_mm)[0] for polyp in polyps]
    first = max(range(20, 70), key=lambda k: min(abs(k + 6 - height) for height in heights))
    slices = axial_slices(scan)
    del slices[first : first + 12]
    detection = detect(read_scan(save_slices(tmp_path / "s", slices)))
    assert any("Not imaged" in note and "13 mm" in note for note in detection.notes)
    assert gaps_mm(flagged(detection), flagged(detect(scan))).max() < 1.5
    z = scan.grid.to_index(detection.wall.mesh().vertices)[:, 0]
    assert not ((z > first) & (z < first + 11)).any()


def test_thick_slices_never_look_clean(tmp_path):
    scan = read_scan(save_slices(tmp_path / "s", axial_slices(small_colon()[0])[::5]))
    assert scan.notes == ("Slices are 5.0 mm apart: polyps under 15 mm may be missed.",)


@pytest.mark.parametrize("states_thickness", [True, False])
@pytest.mark.parametrize("thin_slices", [0, 60])
def test_contiguous_thick_slices_are_imaged(tmp_path, clean, thin_slices, states_thickness):
    heights = [*range(thin_slices), *range(thin_slices + 3, thin_slices + 70, 7)]
    slices = [ct_slice(clean.hu[z % 13], (5, 5, z), SliceThickness=1 if z < thin_slices else 7) for z in heights]
    for dataset in slices if not states_thickness else ():
        del dataset.SliceThickness
    scan = read_scan(save_slices(tmp_path / "s", slices))
    assert (scan.hu > UNSEEN).all()
    assert "7.0 mm apart" in scan.notes[-1]
    assert not any("Not imaged" in note for note in scan.notes)


def test_every_other_slab_missing_is_not_taken_for_thick_slices(tmp_path, clean):
    heights = [*range(40), *range(46, 110, 7)]
    scan = read_scan(save_slices(tmp_path / "s", [ct_slice(clean.hu[0], (5, 5, z), SliceThickness=1) for z in heights]))
    assert any("Not imaged" in note for note in scan.notes)


def test_a_damaged_position_costs_only_its_slice(tmp_path, clean):
    slices = axial_slices(clean)
    slices[5].ImagePositionPatient = [0, 0, 80_000]
    scan = read_scan(save_slices(tmp_path / "s", slices))
    np.testing.assert_array_equal(np.delete(scan.hu, 5, 0), np.delete(clean.hu, 5, 0))
    assert any("could not be read" in note for note in scan.notes)


def test_a_damaged_name_of_the_encoding_costs_only_its_slice(tmp_path, clean):
    file = save_slices(tmp_path / "s", axial_slices(clean)) / "0003.dcm"
    file.write_bytes(file.read_bytes().replace(b"1.2.840.10008.1.2.1\0", b"1.2.840.12008.1.2.1\0"))
    assert "1 DICOM file(s) could not be read" in read_scan(file.parent).notes[-1]


def test_details_are_for_display_and_survive_untidy_headers(tmp_path, clean):
    tags = {"StudyDate": "20260314", "PatientBirthDate": "00000000", "PatientSex": "U", "PatientPosition": "FFP"}
    (source,) = find_scans(save_slices(tmp_path / "s", axial_slices(clean, **tags)))
    scan = source.read()
    assert scan.details == source.details()
    assert astuple(scan.details)[:5] == ("Müller, Zoë", "SECRET-4711", None, "", date(2026, 3, 14))
    assert (scan.position, source.position, scan.study_key) == ("prone", "prone", source.study_key)
    assert "SECRET" not in f"{scan} {source} {scan.acquisition}"


def test_a_description_that_contradicts_the_scanner_withholds_the_sides(tmp_path, clean):
    scan = read_scan(save_slices(tmp_path / "s", axial_slices(clean, SeriesDescription="Colon PRONE 1.0")))
    assert (scan.position, scan.is_oriented) == ("prone", False)
    assert "left and right may be swapped" in scan.notes[0]


@pytest.mark.filterwarnings("ignore")
def test_no_warning_or_log_line_quotes_a_header_from_any_thread(tmp_path, clean, caplog):
    folder = save_slices(tmp_path / "s", axial_slices(clean, PatientID="SECRET" * 20, StudyInstanceUID="SECRET"))
    caplog.clear()
    with warnings.catch_warnings(record=True) as shown, ThreadPoolExecutor(4) as threads:
        warnings.simplefilter("always")
        assert len(list(threads.map(read_scan, [folder] * 8))) == 8
        warnings.warn("the caller's own", stacklevel=1)
    assert [str(warning.message) for warning in shown] == ["the caller's own"]
    assert "SECRET" not in caplog.text


def test_refusals_name_the_cause(tmp_path, clean, monkeypatch):
    with pytest.raises(InputError, match="MR, not CT"):
        read_scan(save_slices(tmp_path / "mr", axial_slices(clean, Modality="MR")))
    with pytest.raises(InputError, match="3 slice"):
        read_scan(save_slices(tmp_path / "few", axial_slices(clean)[:3]))
    with pytest.raises(InputError, match="above the limit"):
        read_scan(save_slices(tmp_path / "huge", axial_slices(clean, Rows=60000, Columns=60000)))
    (tmp_path / "cut.zip").write_bytes(b"PK\3\4 and no more")
    with pytest.raises(InputError, match="zip is damaged"):
        read_scan(tmp_path / "cut.zip")
    with zipfile.ZipFile(tmp_path / "big.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("zeros", bytes(2**20))
        archive.filelist[0].file_size = 2**40
    with pytest.raises(InputError, match="unpacks to more than"):
        read_scan(tmp_path / "big.zip")
    monkeypatch.setattr(containers, "MAX_FILES", 10)
    with pytest.raises(InputError, match="more files"):
        read_scan(tmp_path / "mr")
