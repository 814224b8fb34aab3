"""Several readers: each one's own word, blinding, the consensus, and what is learnt from them."""

import json

import numpy as np
import pytest

from napari_polypcad.ct.model.scoring import load_model
from napari_polypcad.ct.pipeline import detect
from napari_polypcad.ct.review import changes, retraining, store
from napari_polypcad.ct.review.changes import commit
from napari_polypcad.ct.review.consensus import agreed_view, compare, settling
from napari_polypcad.ct.review.detections import detection_path, save_detection
from napari_polypcad.ct.review.marks import CONSENSUS, Verdict
from napari_polypcad.ct.review.opening import stored_studies
from napari_polypcad.ct.review.store.exchange import export_reviews, import_reviews
from napari_polypcad.ct.review.truths import reviewed_truths
from napari_polypcad.errors import InputError
from tests.commands import run
from tests.scans import gaps_mm, small_colon
from tests.studies import bare_wall, cache_detection, nifti, opened, row, say

NONE, POLYP, FALSE, UNSURE = Verdict


def everything():
    return {record.key: record for records in store.all_studies() for record in records}


def work_of(reader):
    return {key: (record.marks.get(reader), record.facts.get(reader)) for key, record in everything().items()}


def comparison_on(study, rank):
    return next(each for each in compare(study) if any(sighting.row.rank == rank for sighting in each.sightings))


def test_a_second_reader_neither_sees_nor_changes_the_firsts_work(tmp_path):
    first = say(opened(path := nifti(tmp_path), reader="Ada"), 1, POLYP, caliper_mm=9.0, comment="mine")
    commit(first, first.stating("category", {"category": "C2a"}))
    second = opened(path, reader="Ben")
    assert (row(second, 1).mark.is_blank, second.fact("category")) == (True, None)
    mark = row(say(second, 1, FALSE), 1).mark
    assert (mark.reader, mark.caliper_mm, mark.comment) == ("Ben", None, "")
    assert row(opened(path, reader="Ada"), 1).mark == row(first, 1).mark


def test_with_no_reader_named_the_view_is_ones_own_or_the_only_one_or_the_consensus(tmp_path):
    say(opened(path := nifti(tmp_path), reader="Ada"), 1, POLYP)
    assert opened(path).reader == "Ada"
    say(opened(path, reader="Ben"), 1, FALSE)
    assert ((study := opened(path)).reader, row(study, 1).mark.verdict) == (CONSENSUS, UNSURE)
    say(opened(path, reader="tester"), 2, FALSE)
    assert opened(path).reader == "tester"


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["json", "csv"])
def test_three_readers_in_separate_folders_come_to_one_consensus(tmp_path, monkeypatch, suffix):
    pair, single = [nifti(tmp_path / "a"), nifti(tmp_path / "a", "prone")], nifti(tmp_path / "b", seed=1)
    verdicts = {"Ada": (POLYP, POLYP, FALSE), "Ben": (POLYP, FALSE, FALSE), "Cy": (POLYP, UNSURE, FALSE)}
    work = {}
    for number, (reader, own) in enumerate(verdicts.items()):
        monkeypatch.setenv("POLYPCAD_HOME", str(tmp_path / reader))
        for path, posture, seed in ((pair[0], "supine", 0), (pair[1], "prone", 0), (single, "supine", 1)):
            cache_detection(path, posture, seed)
        say(opened(single, reader=reader), 1, POLYP, comment=f"{reader} was here")
        study = opened(*pair, reader=reader, same_patient=True)
        for rank, verdict in enumerate(own, 1):
            study = say(study, rank, verdict, confidence=number + 1)
        study = say(say(study, 1, caliper_mm=7.0 + number**2), 1, POLYP, "prone")
        study = commit(study, changes.joining(study, row(study, 1), row(study, 1, "prone")))
        if reader != "Ada":  # the two add one polyp, a millimetre apart
            place = bare_wall(study.positions[0]) + number / 2
            study = commit(study, changes.adding(study, study.positions[0], place))
        commit(study, study.stating("category", {"category": f"C{number}"}))
        work[reader] = work_of(reader)
        export_reviews(tmp_path / f"{reader}.{suffix}", everything().values())

    monkeypatch.setenv("POLYPCAD_HOME", str(tmp_path / "Ada"))
    assert [import_reviews(tmp_path / f"{reader}.{suffix}") for reader in (*verdicts, "Ben")] == [0, 6, 6, 0]
    assert work_of("Ada") == work["Ada"]
    in_a_table = {"verdict", "caliper_mm", "comment", "confidence", "partners", "reader", "time", "added", "size_mm"}
    for reader in verdicts:
        if suffix == "json":
            assert work_of(reader) == work[reader]
        for key, (marks, _) in work_of(reader).items():
            for mark_id, mark in work[reader][key][0].items():
                assert marks[mark_id].model_dump(include=in_a_table) == mark.model_dump(include=in_a_table)

    study = opened(pair[0], reader="Ada")
    disputed = [each for each in compare(study) if each.is_disputed]
    assert [list(each.verdicts.values()) for each in disputed] == [[POLYP, FALSE, UNSURE], [NONE, POLYP, POLYP]]
    assert (comparison_on(study, 1).agreed, comparison_on(study, 1).size_mm) == (POLYP, 8)
    before = {reader: work_of(reader) for reader in verdicts}
    commit(study, settling(disputed[0], FALSE, "Ada") + settling(disputed[1], POLYP, "Ada", 6.5))
    assert {reader: work_of(reader) for reader in verdicts} == before
    (joint,) = [study for study in stored_studies(CONSENSUS) if len(study.positions) == 2]
    found = [(lesion.size_mm, len(lesion.sightings)) for lesion in joint.lesions if lesion.verdict == POLYP]
    assert sorted(found) == [(6.5, 1), (8, 2)]
    assert not any(lesion.verdict == UNSURE for lesion in joint.lesions)


def test_a_consensus_can_be_taken_back(tmp_path):
    say(opened(path := nifti(tmp_path), reader="Ada"), 1, POLYP)
    study = say(opened(path, reader="Ben"), 1, FALSE)
    for verdict, agreed in ((POLYP, POLYP), (NONE, None)):
        study = commit(study, settling(comparison_on(study, 1), verdict, "Ben"))
        assert comparison_on(study, 1).agreed == agreed
    assert row(agreed_view(study), 1).mark.verdict == UNSURE


def test_the_own_search_hides_the_marks_and_records_what_was_found_unaided(tmp_path):
    study = opened(path := nifti(tmp_path))
    first = row(study, 1).centre_lps_mm
    commit(study, changes.beginning_own_search(study))
    study = opened(path)
    assert (study.is_own_search, study.positions[0].rows, study.lesions) == (True, [], [])
    study = commit(study, changes.adding(study, study.positions[0], first + 1))
    (own,) = study.positions[0].rows
    assert (own.rank, own.score, own.size_mm) == (None, None, None)

    study = say(say(commit(study, changes.ending_own_search(study)), 2, POLYP), 1, FALSE)
    marks = sorted(study.positions[0].marks_of("tester").values(), key=lambda mark: mark.added)
    assert [(mark.unaided_verdict, mark.verdict) for mark in marks] == [(None, POLYP), (POLYP, FALSE)]
    assert changes.beginning_own_search(study) == []


def test_truth_is_what_readers_agree_on_and_no_open_mark_is_a_negative(tmp_path):
    ada = say(say(opened(path := nifti(tmp_path), reader="Ada"), 1, POLYP), 2, POLYP)
    ben = say(say(opened(path, reader="Ben"), 1, POLYP), 2, FALSE)
    for study in (ada, ben):
        commit(study, changes.adding(study, study.positions[0], bare_wall(study.positions[0])))
    detection_path(ada.positions[0].key).unlink()
    (truth,) = reviewed_truths([])
    assert [polyp.size_mm for polyp in truth.polyps] == [row(ada, 1).size_mm, None]
    undecided = np.array([lesion.centre_lps_mm for lesion in truth.unsure])
    assert gaps_mm([row(ada, 2).centre_lps_mm, row(ada, 3).centre_lps_mm], undecided).max() < 0.1
    path.rename(tmp_path / "moved.nii")
    with pytest.raises(InputError, match="not where it was"):
        reviewed_truths([])


@pytest.mark.slow
def test_verdicts_serve_as_truth_in_evaluation(tmp_path):
    for seed in range(2):
        say(say(opened(nifti(tmp_path / str(seed), seed=seed)), 1, POLYP), 2, POLYP)
    figures = json.loads(run("evaluate", "ct", "--verdicts", "--model", "default", "-o", tmp_path / "e.html").stdout)
    assert (figures["polyps"], figures["from_6_mm"]) == (4, 1)


def logit(model, mark_row):
    return model.logits({name: np.array([value]) for name, value in mark_row.candidate.features.items()})[0]


@pytest.mark.slow
def test_retraining_learns_verdicts_and_leaves_patients_out(tmp_path):
    first = say(say(opened(nifti(tmp_path / "0")), 1, POLYP), 3, FALSE)
    with pytest.raises(InputError, match="two patients"):
        retraining.retrain()
    second = say(opened(nifti(tmp_path / "1", seed=1)), 1, POLYP)
    faint = next(each for each in second.positions[0].rows if each.score < 0.05)
    say(second, faint.rank, POLYP)
    result = retraining.retrain()
    assert (result.patients, result.polyps, result.false_positives, result.flagged_before) == (2, 3, 1, (2, 1))
    model = retraining.choose_model(retraining.keep_model(result.model))
    assert load_model(retraining.chosen_model_name()).fingerprint == model.fingerprint
    assert logit(model, faint) > logit(load_model(), faint) + 1
    assert logit(model, row(first, 3)) < logit(load_model(), row(first, 3)) - 1
    # Left out, the patient's own verdict on that faint candidate cannot have helped.
    assert result.flagged_after[0] == 2
    unseen = detect(small_colon(2)[0], model=model)
    assert all(map(unseen.is_flagged, unseen.candidates[:3]))


@pytest.mark.slow
def test_verdicts_given_under_the_papers_model_retrain_the_default(tmp_path):
    for seed in range(2):
        position = opened(path := nifti(tmp_path / str(seed), seed=seed)).positions[0]
        save_detection(detection_path(position.key), detect(position.scan, model=load_model("paper")))
        study = opened(path)
        commit(study, changes.adding(study, study.positions[0], position.rows[0].centre_lps_mm))
    path.unlink()
    result = retraining.retrain("default")
    assert (result.patients, result.polyps, result.flagged_before[0] >= 1) == (2, 2, True)
