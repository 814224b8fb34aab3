"""Stored verdicts in the commands."""

import json

import pytest

from napari_polypcad.ct.reading import find_scans
from napari_polypcad.ct.review.marks import Verdict
from napari_polypcad.ct.review.scan_review import Edit, History, ScanReview
from tests.commands import run, save_cohort


def reading_of(path):
    (source,) = find_scans(path)
    reading = ScanReview(source.read(), source)
    reading.show(reading.stored_detection())
    return reading


@pytest.fixture
def cohort(tmp_path):
    return save_cohort(tmp_path / "cohort")


def test_verdicts_serve_as_truth_and_fill_the_report(cohort, tmp_path, monkeypatch):
    paths = sorted(cohort.rglob("*.nii"))
    for path in paths:
        run("detect", path)
        reading = reading_of(path)
        History().apply(*(Edit(reading, entry, {"verdict": Verdict.POLYP}) for entry in reading.entries[:2]))
    figures = json.loads(run("evaluate", "ct", "--verdicts", "--model", "default", "-o", tmp_path / "e.html").stdout)
    assert (figures["polyps"], figures["from_6_mm"]) == (4, 1)

    monkeypatch.chdir(tmp_path)
    assert [run("report", paths[0]).stdout.strip() for _ in range(2)] == ["report.html", "report-2.html"]
    assert "Finding 2" in (tmp_path / "report.html").read_text("utf-8")
    assert "--same-patient" in run("report", *paths).stderr
    assert run("report", *paths, "--same-patient", "-o", "f.mrk.json").stdout.split() == [
        "f-scan1.mrk.json",
        "f-scan2.mrk.json",
    ]
