import shutil

import pytest

from napari_polypcad.ct.batch.worklist import standing
from napari_polypcad.ct.batch.worklist.listing import list_studies
from napari_polypcad.ct.batch.worklist.standing import Standing, standings
from napari_polypcad.ct.review.changes import commit
from tests.commands import records, run
from tests.reported import confirmation, judged, opened, save_position
from tests.scans import axial_slices, save_slices, tiny_scan

pytestmark = pytest.mark.slow


def standing_at(folder, reader):
    (listed,), _ = list_studies([folder])
    return standings([listed], reader).get(listed, Standing())


def test_a_study_is_read_when_its_reader_has_finished_wherever_it_has_moved(tmp_path, data_home):
    folder = tmp_path / "studies"
    paths = [save_position(folder, "supine", [12, 7]), save_position(folder, "prone", [5])]
    (listed,), _ = list_studies([folder])
    assert (listed.positions, listed.details().patient_name) == (["supine", "prone"], "Müller, Zoë")
    assert standing_at(folder, "tester") == Standing()
    study = opened(*paths)
    study = commit(study, judged(study, "pf"))
    assert standing_at(folder, "tester") == Standing(True, 3, ("tester",), is_read=False)
    study = commit(study, judged(study, "", "f"))
    commit(study, confirmation(study, "C3"))
    folder = folder.rename(tmp_path / "moved")
    assert standing_at(folder, "tester") == Standing(True, 3, ("tester",), is_read=True, category="C3")
    assert standing_at(folder, "other") == Standing(True, 3, ("tester",), is_read=False)
    stored = b"".join(path.read_bytes() for path in data_home.rglob("*") if path.is_file())
    assert not any(secret.encode() in stored for secret in ("Müller", "M\\u00fcller", "SECRET"))


def test_a_standing_is_remembered_until_its_review_changes(tmp_path, monkeypatch):
    folder, worked_out = save_position(tmp_path, "supine", [12]), []
    work_out = standing.standing_of
    monkeypatch.setattr(standing, "standing_of", lambda *arguments: worked_out.append(1) or work_out(*arguments))
    study = opened(folder)
    study = commit(study, judged(study, "p"))
    for category in ("C3", "C4"):
        commit(study, confirmation(study, category))
        assert standing_at(folder, "tester") == standing_at(folder, "tester")
        assert standing_at(folder, "tester").category == category
    assert len(worked_out) == 2
    commit(study, judged(study, "u"))
    assert standing_at(folder, "tester").category is None


def test_patients_whom_an_anonymiser_gave_one_identity_are_listed_apart(tmp_path):
    for number in (1, 2):
        for position in ("HFS", "HFP"):
            tags = {"PatientPosition": position, "SeriesInstanceUID": f"1.2.{number}.{len(position.strip('S'))}"}
            save_slices(tmp_path / "all" / f"patient {number}" / position, axial_slices(tiny_scan(), **tags))
    listed, _ = list_studies([tmp_path / "all"])
    assert [(each.location.name, each.positions) for each in listed] == [
        (f"patient {number}", ["supine", "prone"]) for number in (1, 2)
    ]
    shutil.make_archive(tmp_path / "all" / "patient 1", "zip", tmp_path / "all" / "patient 1")
    shutil.rmtree(tmp_path / "all" / "patient 2")
    assert len(list_studies([tmp_path / "all"])[0]) == 1


def test_the_command_searches_ahead_and_counts_volume_files_of_one_name_together(tmp_path):
    for posture in ("supine", "prone"):
        save_position(tmp_path / "studies" / "one", posture, [8], dicom=False)
    (tmp_path / "studies" / "broken.nii").write_bytes(b"no scan")
    assert [each["is_searched"] for each in records(run("worklist", tmp_path / "studies", "--json"))] == [False, False]
    result = run("worklist", tmp_path / "studies", "--search", "--json")
    broken, pair = records(result)
    assert (broken["is_searched"], pair["marks"], pair["positions"]) == (False, 2, ["supine", "prone"])
    assert "broken.nii" in result.stderr
    assert "not searched" in " ".join(run("worklist", tmp_path / "studies").stdout.split())
