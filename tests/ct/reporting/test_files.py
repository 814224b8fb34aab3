import io
import json
import os
import shutil
import subprocess
from dataclasses import replace

import highdicom
import nibabel
import numpy as np
import pydicom
import pypdf
import pytest
import trimesh
from pydicom.sr.codedict import codes

from napari_polypcad.ct.reporting import key_images
from napari_polypcad.ct.reporting.conclusions import EXTRACOLONIC_FINDINGS, IMPRESSION
from napari_polypcad.ct.reporting.exports import export
from napari_polypcad.ct.reporting.model import build_report
from napari_polypcad.ct.review import changes
from napari_polypcad.ct.review.position import ScanData
from napari_polypcad.errors import InputError
from tests.commands import run
from tests.reported import adding, confirmation, judged, judging, opened, row_of, save_position, scan_in, study_with
from tests.scans import ct_slice, save_nifti, save_slices

pytestmark = pytest.mark.slow
COMMENT = "<script>alert(1)</script> & <b>Zoë 第二行"
UNTIDY = {"PatientSex": "U", "PatientBirthDate": "00000000", "StudyTime": "10:15:00", "StudyDate": "2024.03.05"}
needs_dciodvfy = pytest.mark.skipif(not shutil.which("dciodvfy"), reason="dicom3tools is not installed")


def review(study):
    """A measured polyp, an added one with no size, unreviewed marks, free text, and a confirmed category."""
    centre, half = row_of(study, 0, 0).centre_lps_mm, np.array([5.25, 0, 0])
    study = study.after(judging(study, 0, 0, shape="sessile", comment=COMMENT))
    study = study.after(changes.measuring(study, row_of(study, 0, 0), centre - half, centre + half))
    study = study.after(adding(study))
    study = study.after(study.stating(IMPRESSION, "Discussed with Zoë."))
    study = study.after(study.stating(EXTRACOLONIC_FINDINGS, {"category": "E3", "text": "Zoë has a renal cyst."}))
    return study.after(confirmation(study, "C3"))


@pytest.fixture
def reviewed(tmp_path):
    return review(opened(save_position(tmp_path, "supine", StudyDate="20240305", PatientBirthDate="19600102")))


def with_half_the_wall_hidden(study):
    ((key, data),) = study.data.items()
    line = data.detection.centreline
    line = replace(line, untagged_share=np.full(len(line.radius_mm), 0.5))
    study = replace(study, data={key: replace(data, detection=replace(data.detection, centreline=line))})
    return study.after(confirmation(study, "C3"))


def pages_of(pdf):
    return [" ".join(page.extract_text().split()) for page in pypdf.PdfReader(pdf).pages]


def texts_of(sr):
    return [element.value for element in sr.iterall() if element.keyword == "TextValue"]


@pytest.mark.parametrize("anonymous", [False, True])
def test_html_and_pdf_say_what_a_referrer_needs(tmp_path, reviewed, anonymous):
    report = build_report(with_half_the_wall_hidden(reviewed), anonymous=anonymous)
    html = export(tmp_path / "r.html", report)[0].read_text("utf-8")
    pages = pages_of(*export(tmp_path / "r.pdf", report))
    for words in (
        "C-RADS C3",
        "Recommendation: Colonoscopy.",
        "11 mm sessile polyp",
        "Unmeasured polyp",
        "Not fully seen in any position",
        "50% of the wall under untagged fluid",
        "E3: work-up may be warranted",
        "Supine",
        "50% of the wall searched",
    ):
        assert words in pages[0]
        assert words in html
    assert "<script" not in html
    assert (COMMENT in " ".join(pages)) != anonymous
    for text in (html, " ".join(pages)):
        assert reviewed.positions[0].found.model_fingerprint in text
        for personal in ("SECRET-4711", "Müller, Zoë", "Zoë", "born 2 January 1960", "5 March 2024"):
            assert (personal in text) != anonymous


def test_the_key_images_are_the_readers_and_show_the_caliper(reviewed):
    def captions(study):
        return [caption for caption, _ in key_images.draw_key_images(study.sighting(row_of(study, 0, 0)))]

    assert captions(reviewed) == ["from inside", "axial, measured", "coronal, measured", "sagittal"]
    row = row_of(reviewed, 0, 0)
    chosen = (key_images.key_image(row, "Sagittal", row.centre_lps_mm, (400, 40)),)
    one = reviewed.after(changes.editing(reviewed, row, key_images=chosen))
    assert captions(one) == ["sagittal, 400/40 window", "along the caliper, measured"]
    assert captions(reviewed.after(changes.editing(reviewed, row, key_images=()))) == []


@pytest.mark.parametrize("anonymous", [False, True])
def test_the_sr_names_reader_algorithm_image_and_limitations(tmp_path, reviewed, anonymous):
    report = build_report(with_half_the_wall_hidden(reviewed), anonymous=anonymous)
    (path,) = export(tmp_path / "sr.dcm", report)
    document, headers = highdicom.sr.srread(path), reviewed.positions[0].scan.headers
    measured, added = document.content.get_planar_roi_measurement_groups()
    centre = row_of(reviewed, 0, 0).centre_lps_mm
    np.testing.assert_allclose(measured.roi.value[0], centre, atol=1e-3)
    (diameter,) = measured.get_measurements(codes.SCT.Diameter)
    assert (diameter.value, added.get_measurements(codes.SCT.Diameter)) == (10.5, [])
    nearest = min(headers, key=lambda header: abs(header.ImagePositionPatient[2] - centre[2]))
    assert diameter.referenced_images[0].referenced_sop_instance_uid == nearest.SOPInstanceUID
    assert any(item.ValueType == "IMAGE" for item in added[0].ContentSequence)
    (observer,) = document.content.get_observer_contexts()
    assert observer.observer_identifying_attributes.name.family_name == "tester"
    texts = texts_of(document)
    assert {*report.limitations, "Colonoscopy.", "napari-polypcad"} <= set(texts)
    assert (COMMENT in texts) != anonymous
    assert document.StudyInstanceUID == headers[0].StudyInstanceUID
    assert document.PatientName == ("" if anonymous else "Müller^Zoë")
    assert (b"SECRET" in path.read_bytes()) == ("Zoë".encode() in path.read_bytes()) != anonymous


def test_the_seg_lies_on_the_slices_and_holds_lumen_and_polyp(tmp_path, reviewed):
    report, position = build_report(reviewed), reviewed.positions[0]
    seg = highdicom.seg.segread(*export(tmp_path / "s.seg.dcm", report))
    by_height = sorted(position.scan.headers, key=lambda header: header.ImagePositionPatient[2])
    uids = [header.SOPInstanceUID for header in by_height]
    labels = seg.get_pixels_by_source_instance(uids, combine_segments=True, assert_missing_frames_are_empty=True)
    grid = position.scan.grid
    assert np.sum(labels == 1) * grid.voxel_ml == pytest.approx(position.found.lumen_ml, rel=0.05)
    polyp = grid.to_lps(np.argwhere(labels == 2))
    assert np.linalg.norm(polyp.mean(axis=0) - row_of(reviewed, 0, 0).centre_lps_mm) < 2
    assert np.ptp(polyp, axis=0).max() + 1 == pytest.approx(10.5, abs=2)
    assert np.median(position.scan.hu[labels == 2]) > -200
    assert 0.2 < len(polyp) * grid.voxel_ml / (np.pi / 6 * 1.05**3) < 1
    sr = highdicom.sr.srread(*export(tmp_path / "sr.dcm", report))
    assert seg.get_segment_description(2).tracking_uid == sr.content.get_planar_roi_measurement_groups()[0].tracking_uid
    assert seg.number_of_segments == 2


def test_the_dicom_pdf_holds_the_report(tmp_path, reviewed):
    document = pydicom.dcmread(*export(tmp_path / "r.pdf.dcm", build_report(reviewed)))
    assert "C-RADS C3" in pages_of(io.BytesIO(document.EncapsulatedDocument))[0]
    assert (document.PatientID, document.StudyDate) == ("SECRET-4711", "20240305")


def errors_of(path):
    said = subprocess.run(["dciodvfy", path], capture_output=True, text=True, errors="replace").stderr
    return [line for line in said.splitlines() if line.startswith("Error")], said


def coronal_slices(scan):
    (down_mm, _, across_mm), top = scan.grid.spacing_mm, len(scan.hu) - 1
    return [
        ct_slice(scan.hu[::-1, n], scan.grid.to_lps([top, n, 0]), down=(0, 0, -1), spacing=(down_mm, across_mm))
        for n in range(scan.hu.shape[1])
    ]


def enhanced_file(scan):
    def item(**tags):
        (dataset := pydicom.Dataset()).update(tags)
        return [dataset]

    dataset = ct_slice(scan.hu[::-1], (0, 0, 0), SOPClassUID=pydicom.uid.EnhancedCTImageStorage)
    del dataset.ImagePositionPatient, dataset.ImageOrientationPatient, dataset.PixelSpacing
    dataset.SharedFunctionalGroupsSequence = item(
        PlaneOrientationSequence=item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0]),
        PixelMeasuresSequence=item(PixelSpacing=list(scan.grid.spacing_mm[1:])),
    )
    corners = [scan.grid.to_lps([k, 0, 0]).tolist() for k in reversed(range(len(scan.hu)))]
    dataset.PerFrameFunctionalGroupsSequence = [
        item(PlanePositionSequence=item(ImagePositionPatient=corner))[0] for corner in corners
    ]
    return [dataset]


@needs_dciodvfy
@pytest.mark.parametrize("store_as", [coronal_slices, enhanced_file])
def test_sr_and_seg_follow_the_scans_own_frames(tmp_path, store_as):
    save_position(tmp_path, "supine", dicom=False)
    study = review(opened(save_slices(tmp_path / "other", store_as(scan_in("supine")))))
    report, centre = build_report(study), row_of(study, 0, 0).centre_lps_mm
    (seg,), (sr,) = export(tmp_path / "a.seg.dcm", report), export(tmp_path / "a.dcm", report)
    assert errors_of(seg)[0] == errors_of(sr)[0] == []
    polyp = highdicom.seg.segread(seg).get_volume(segment_numbers=[2], combine_segments=True)
    assert np.linalg.norm(polyp.map_indices_to_reference(np.argwhere(polyp.array)).mean(axis=0) - centre) < 2
    group = highdicom.sr.srread(sr).content.get_planar_roi_measurement_groups()[0]
    (image,) = group.get_measurements(codes.SCT.Diameter)[0].referenced_images
    scan = study.positions[0].scan
    if store_as is enhanced_file:
        assert image.referenced_frame_numbers == [len(scan.hu) - round(scan.grid.to_index(centre)[0])]
    else:
        header = next(each for each in scan.headers if each.SOPInstanceUID == image.referenced_sop_instance_uid)
        assert header.ImagePositionPatient[1] == pytest.approx(centre[1], abs=0.5)


@needs_dciodvfy
def test_dicom_outputs_of_a_real_series_pass_dciodvfy(tmp_path, shared):
    report = build_report(review(opened(shared / "data" / "ct" / "c_pelvis_dicom.zip")))
    for name in ("a.dcm", "a.seg.dcm", "a.pdf.dcm"):
        assert errors_of(*export(tmp_path / name, report))[0] == []


@needs_dciodvfy
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("has_findings", [True, False])
def test_all_dicom_outputs_pass_dciodvfy_though_the_headers_are_untidy(tmp_path, has_findings):
    study = opened(*(save_position(tmp_path, posture, **UNTIDY) for posture in ("supine", "prone")))
    if has_findings:
        study = review(study.after(judged(study, "", "p")))
        study = replace(study, data={**study.data, study.positions[1].key: ScanData()}).after(study.summarising())
    report = build_report(study, anonymous=not has_findings)
    for name, kind in (("a.dcm", "Comprehensive3DSR"), ("a.seg.dcm", "Segmentation"), ("a.pdf.dcm", "EncapsulatedPDF")):
        for path in export(tmp_path / name, report):
            errors, said = errors_of(path)
            assert (errors, kind in said) == ([], True)
            if has_findings:
                written = pydicom.dcmread(path)
                assert [written.get(keyword) for keyword in UNTIDY] == ["", "", "101500", "20240305"]


@pytest.mark.parametrize("name", ["a.dcm", "a.seg.dcm", "a.pdf.dcm"])
def test_no_dicom_without_dicom(tmp_path, name):
    with pytest.raises(InputError, match="needs DICOM"):
        export(tmp_path / name, build_report(study_with()))


def test_mesh_lumen_and_markups_are_in_patient_coordinates(tmp_path, reviewed):
    report, found, row = build_report(reviewed), reviewed.positions[0].found, row_of(reviewed, 0, 0)
    for name in ("m.ply", "m.stl"):
        mesh = trimesh.load(*export(tmp_path / name, report))
        assert mesh.volume / 1000 == pytest.approx(found.lumen_ml, rel=0.08)
        assert np.linalg.norm(mesh.vertices - row.candidate.patch_lps_mm[0], axis=1).min() < 0.1
    image = nibabel.load(*export(tmp_path / "lumen.nii.gz", report))
    points = np.vstack([row.centre_lps_mm, found.centreline.points_lps_mm])
    indices = nibabel.affines.apply_affine(np.linalg.inv(image.affine), points * [-1, -1, 1])
    assert image.get_fdata()[tuple(np.rint(indices).astype(int).T)].tolist() == [0] + [1] * (len(points) - 1)
    centres, caliper = json.loads(export(tmp_path / "f.mrk.json", report)[0].read_text())["markups"]
    measured, added = centres["controlPoints"]
    assert (centres["coordinateSystem"], measured["position"]) == ("LPS", row.centre_lps_mm.tolist())
    assert added["description"].startswith("unmeasured polyp")
    assert np.linalg.norm(np.subtract(*(end["position"] for end in caliper["controlPoints"]))) == pytest.approx(10.5)


def test_no_output_replaces_a_scan(tmp_path):
    folder, volume = save_position(tmp_path, "supine"), save_nifti(tmp_path / "v.nii.gz", scan_in("supine"))
    stranger = shutil.copy(folder / "0003.dcm", tmp_path / "other.dcm")
    (tmp_path / "link.nii.gz").hardlink_to(volume)
    for scan, target in (
        (folder / "0001.dcm", folder / "0001.dcm"),
        (folder, folder / "0002.dcm"),
        (folder, stranger),
        (volume, volume),
        (volume, tmp_path / "link.nii.gz"),
    ):
        before = target.read_bytes()
        result = run("report", scan, "-o", target)
        assert (result.exit_code, "name another file" in result.stderr, target.read_bytes()) == (2, True, before)


@pytest.mark.skipif(os.name != "posix" or os.uname().sysname != "Linux", reason="other systems refuse such names")
def test_file_names_that_are_not_utf_8_are_reported(tmp_path):
    scan = save_position(tmp_path, "supine", dicom=False).rename(tmp_path / os.fsdecode(b"M\xfcller.nii"))
    targets = [tmp_path / os.fsdecode(b"M\xfcller" + suffix) for suffix in (b".pdf", b".html", b".json")]
    result = run("report", scan, *(word for target in targets for word in ("-o", target)))
    assert result.exit_code == 0
    assert "ller.nii" in pages_of(targets[0])[0]
    assert json.loads(run("report", scan, "--json").stdout)["confirmed"] is None
