import json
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

from napari_polypcad.ct.colon.linking import link_centrelines
from napari_polypcad.ct.pipeline import detect
from napari_polypcad.ct.reading import read_scan
from napari_polypcad.ct.reporting import findings
from napari_polypcad.ct.reporting.exports import export
from napari_polypcad.ct.review import pairing
from napari_polypcad.ct.review.marks import Verdict
from napari_polypcad.ct.review.scan_review import Edit, History, ScanReview
from napari_polypcad.ct.scan import Grid, Scan
from napari_polypcad.errors import InputError
from tests.scans import axial_slices, save_slices, small_colon

COMMENT = "<script>alert(1)</script> & <b>Zoë"


def confirm(reading, n, **fields):
    History().apply(Edit(reading, reading.entries[n], {"verdict": Verdict.POLYP, **fields}))


def searched(scan):
    reading = ScanReview(scan)
    reading.show(detect(scan))
    return reading


@pytest.fixture
def reviewed(tmp_path, open_reading):
    reading = open_reading(scan=read_scan(save_slices(tmp_path / "s", axial_slices(small_colon()[0]))))
    confirm(reading, 0, caliper_mm=10.5, shape="sessile", comment=COMMENT)
    return reading


@pytest.fixture
def pair(open_reading):
    scan = small_colon()[0]
    return open_reading(), searched(Scan(scan.hu, Grid((1.03, 0.97, 1.0), (50.0, 0.0, 300.0))))


@pytest.mark.parametrize(
    ("sizes", "category"),
    [
        ([], "C1"),
        ([5.4, 5.4, 5], "C1"),
        ([5.5], "C2a"),
        ([9.4, 6], "C2a"),
        ([6, 6, 6], "C3"),
        ([9.5], "C3"),
        ([29.4], "C3"),
        ([30], "C4"),
    ],
)
def test_c_rads_goes_by_whole_millimetres(sizes, category):
    assert findings.category_of([findings.whole_mm(size) for size in sizes]) == category


def test_c1_is_suggested_only_for_a_whole_colon_that_is_wholly_read(open_reading):
    reading = open_reading()
    assert findings.suggestion([reading])[0] == "C0"
    reading.set_borders(np.linspace(0, reading.found.centreline.length_mm, 7)[1:-1].tolist())
    assert findings.suggestion([reading])[0] == ""
    History().apply(*(Edit(reading, e, {"verdict": Verdict.FALSE}) for e in reading.entries if e.flagged))
    assert findings.suggestion([reading])[0] == "C1"
    added = reading.entry_for_new_polyp(reading.found.centreline.rim_lps_mm[0].astype(float))
    History().apply(Edit(reading, added, {"verdict": Verdict.POLYP, "added": True}))
    assert "caliper" in findings.suggestion([reading])[1]


def test_a_confirmed_category_lapses_when_the_findings_change(reviewed):
    findings.confirm_category([reviewed], "C3", "me")
    assert findings.confirmed_category([reviewed])["category"] == "C3"
    confirm(reviewed, 1)
    assert findings.confirmed_category([reviewed]) is None


def test_pairs_are_proposed_count_once_and_can_be_broken(pair):
    own, other = pair
    link = link_centrelines(own.found.centreline, other.found.centreline)
    proposed = [p for p in pairing.pairs(own, other, link) if p.own.flagged]
    assert len(proposed) >= 3
    for each in proposed:
        gap = own.scan.grid.to_index(each.own.centre_lps_mm) - other.scan.grid.to_index(each.other.centre_lps_mm)
        assert np.linalg.norm(gap) < 2
    first = proposed[0]
    History().apply(
        Edit(own, first.own, {"verdict": Verdict.POLYP}), Edit(other, first.other, {"verdict": Verdict.POLYP})
    )
    assert len(findings.findings(pair)) == 2
    History().apply(*pairing.joining(own, other, first))
    assert len(findings.findings(pair)) == 1
    History().apply(*pairing.breaking(own, other, first))
    assert len(findings.findings(pair)) == 2
    assert (first.own.mark.id, first.other.mark.id) not in [
        (p.own.mark.id, p.other.mark.id) for p in pairing.pairs(own, other, link)
    ]


def test_scans_are_paired_only_on_evidence_or_the_readers_word(tmp_path, pair):
    scan = small_colon()[0]

    def dicom(name, **tags):
        return ScanReview(
            read_scan(save_slices(tmp_path / name, axial_slices(replace(scan, hu=scan.hu[len(name) : 40]), **tags)))
        )

    assert pairing.objection(dicom("a"), dicom("bb", SeriesInstanceUID="1.2")) == ""
    assert "different patients" in pairing.objection(dicom("a"), dicom("ccc", PatientID="other"))
    assert "different studies" in pairing.objection(dicom("a"), dicom("dddd", StudyInstanceUID="1.3"))
    assert "do not say" in pairing.objection(*pair)
    pairing.declare_one_patient(*pair)
    assert pairing.objection(*pair) == ""


@pytest.mark.parametrize("anonymous", [False, True])
def test_html_and_pdf_hold_the_finding_and_keep_text_as_text(tmp_path, reviewed, anonymous):
    export(tmp_path / "r.html", [reviewed], anonymous=anonymous)
    export(tmp_path / "r.pdf", [reviewed], anonymous=anonymous)
    html = (tmp_path / "r.html").read_text("utf-8")
    pdf = " ".join(page.extract_text() for page in pypdf.PdfReader(tmp_path / "r.pdf").pages)
    assert "<script" not in html
    assert "http" not in html.replace("base64,", "base64, ").split("base64, ")[0]
    assert (COMMENT in pdf) != anonymous
    for text in (html, pdf):
        for words in (
            "11 mm sessile",
            "NOT CONFIRMED",
            "Suggested: C3",
            "Unreviewed",
            reviewed.found.model_fingerprint,
        ):
            assert words in text
        assert ("SECRET-4711" in text) == ("Zoë" in text) != anonymous


@pytest.mark.parametrize("anonymous", [False, True])
def test_the_sr_is_in_the_study_and_reads_back(tmp_path, reviewed, anonymous):
    findings.confirm_category([reviewed], "C3", "me")
    (path,) = export(tmp_path / "sr.dcm", [reviewed], anonymous=anonymous)
    document = highdicom.sr.srread(path)
    (group,) = document.content.get_planar_roi_measurement_groups()
    np.testing.assert_allclose(group.roi.value[0], reviewed.entries[0].centre_lps_mm, atol=1e-3)
    assert group.get_measurements()[0].value == 10.5
    assert document.StudyInstanceUID == reviewed.scan.headers[0].StudyInstanceUID
    assert pydicom.dcmread(path).PatientName == ("" if anonymous else "Müller^Zoë")
    assert (b"SECRET" in path.read_bytes()) != anonymous


@pytest.mark.skipif(not shutil.which("dciodvfy"), reason="dicom3tools is not installed")
@pytest.mark.parametrize("verdict", [Verdict.POLYP, Verdict.FALSE])
def test_the_sr_passes_dciodvfy(tmp_path, reviewed, verdict):
    confirm(reviewed, 0, verdict=verdict)
    done = subprocess.run(["dciodvfy", *export(tmp_path / "sr.dcm", [reviewed])], capture_output=True, text=True)
    assert "Comprehensive3DSR" in done.stderr
    assert [line for line in done.stderr.splitlines() if line.startswith("Error")] == []


def test_no_sr_without_dicom(tmp_path, open_reading):
    with pytest.raises(InputError, match="needs DICOM"):
        export(tmp_path / "sr.dcm", [open_reading()])


def test_mesh_lumen_and_markups_are_in_patient_coordinates(tmp_path, reviewed):
    centre, line = reviewed.entries[0].centre_lps_mm, reviewed.found.centreline.points_lps_mm
    for name in ("m.ply", "m.stl"):
        mesh = trimesh.load(*export(tmp_path / name, [reviewed]))
        assert mesh.volume / 1000 == pytest.approx(reviewed.found.lumen_ml, rel=0.08)
        assert np.linalg.norm(mesh.vertices - reviewed.entries[0].candidate.patch_lps_mm[0], axis=1).min() < 0.01
    image = nibabel.load(*export(tmp_path / "lumen.nii.gz", [reviewed]))
    indices = nibabel.affines.apply_affine(np.linalg.inv(image.affine), np.vstack([centre, line]) * [-1, -1, 1])
    assert image.get_fdata()[tuple(np.rint(indices).astype(int).T)].tolist() == [0] + [1] * len(line)
    (markups,) = json.loads(export(tmp_path / "f.mrk.json", [reviewed])[0].read_text())["markups"]
    assert (markups["coordinateSystem"], markups["controlPoints"][0]["position"]) == ("LPS", centre.tolist())
