"""Studies and lesions: what is one, what counts, and what is not known."""

import os
import shutil
import sqlite3
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from napari_polypcad.ct.model.scoring import load_model
from napari_polypcad.ct.pipeline import detect
from napari_polypcad.ct.review import changes, store
from napari_polypcad.ct.review.changes import commit
from napari_polypcad.ct.review.marks import Verdict
from napari_polypcad.ct.review.membership import describe
from napari_polypcad.ct.review.opening import stored_study
from napari_polypcad.ct.review.position import ScanData
from napari_polypcad.ct.review.study import Study
from napari_polypcad.ct.scan import Grid
from napari_polypcad.ct.settings import DEFAULTS, OperatingPoint
from napari_polypcad.ct.smoothing import Motion, SmoothingSettings
from napari_polypcad.errors import InputError
from tests.scans import axial_slices, save_nifti, save_slices
from tests.studies import bare_wall, detection_in, dicom, nifti, opened, row, say, scan_in

NONE, POLYP, FALSE, UNSURE = Verdict


def in_memory(*postures):
    scans = [replace(scan_in(posture), position=posture) for posture in postures]
    data = {scan.key: ScanData(scan, None, detection_in(scan.position)) for scan in scans}
    return Study(tuple(describe(scan, None) for scan in scans), "tester", data)


def with_candidates(study, posture, candidates):
    key = row(study, 1, posture).scan_key
    data = replace(study.data[key], detection=replace(study.data[key].detection, candidates=candidates))
    return replace(study, data={**study.data, key: data})


def judged(study, posture, rank, verdict=POLYP):
    return study.after(changes.judging(study, row(study, rank, posture), verdict))


def polyps(study):
    return [lesion for lesion in study.lesions if lesion.verdict == POLYP]


def described(study):
    rows = [(each.position.posture, each.mark.verdict, each.segment, each.distance_mm) for each in study.sightings]
    return rows, [(each.quality, each.notes, each.model_name, each.is_searched) for each in study.positions]


def test_a_study_opens_whole_and_counts_a_position_that_is_out_of_reach(tmp_path, data_home):
    supine, prone = dicom(tmp_path), dicom(tmp_path, "prone")
    say(opened(prone), 1, POLYP, "prone")
    whole = opened(supine)
    assert [(position.posture, position.scan is not None) for position in whole.positions] == [
        ("supine", True),
        ("prone", True),
    ]
    slice_number = whole.positions[1].slice_number(row(whole, 1, "prone"))

    shutil.rmtree(prone)
    shutil.rmtree(data_home / "detections")
    for study in (opened(supine), stored_study(whole.positions[0].key)):
        assert (study.positions[1].scan, study.positions[1].detection) == (None, None)
        assert described(study) == described(whole)
        assert study.positions[1].slice_number(row(study, 1, "prone")) == slice_number
        assert [lesion.size_mm for lesion in polyps(study)] == [row(whole, 1, "prone").size_mm]
    assert not any(word in (data_home / "reviews.sqlite").read_bytes() for word in (b"ller", b"SECRET"))


def test_another_examination_of_the_patient_is_another_study(tmp_path):
    earlier = dicom(tmp_path, "prone", StudyInstanceUID="1.2.3.99")
    say(opened(earlier), 1, POLYP, "prone")
    study = opened(later := dicom(tmp_path))
    assert (len(study.positions), polyps(study), study.doubts) == (1, [], [])
    with pytest.raises(InputError, match="different studies"):
        opened(earlier, later)


def test_patients_whom_an_anonymiser_gave_one_name_and_one_uid_stay_apart(tmp_path):
    say(opened(dicom(tmp_path / "first")), 1, POLYP)
    second = save_slices(tmp_path / "second" / "supine", axial_slices(scan_in("prone")))
    for _ in range(2):
        assert (len((study := opened(second, search=False)).positions), polyps(study)) == (1, [])
    assert len(opened(tmp_path / "first").positions) == 1


def test_scans_whose_files_do_not_join_them_raise_a_doubt_until_the_reader_does(tmp_path):
    supine, prone = nifti(tmp_path), nifti(tmp_path, "prone")
    say(opened(prone), 1, POLYP, "prone")
    assert "confirmed in another scan" in opened(supine).doubts[0]
    with pytest.raises(InputError, match="--same-patient"):
        opened(supine, prone)
    opened(supine, prone, same_patient=True)
    assert (len(polyps(study := opened(supine))), study.doubts) == (1, [])


def test_a_copy_or_a_reformat_doubles_no_finding(tmp_path):
    original, scan = nifti(tmp_path), scan_in("supine")
    thick = np.rint(scan.hu.reshape(112, 60, 2, 160).mean(axis=2)).astype(np.int16)
    grid = Grid((1.0, 2.0, 1.0), tuple(np.add(scan.grid.origin_lps_mm, (0, 0.5, 0))))
    reformat = save_nifti(tmp_path / "coronal.nii", replace(scan, hu=thick, grid=grid))
    say(opened(original), 1, POLYP)
    assert len(opened(original, shutil.copy(original, tmp_path / "copy.nii")).positions) == 1

    study = opened(original, reformat)
    first, copy = study.positions
    assert (copy.copy_of, study.acquisitions) == (first.key, [first])
    assert {sighting.position for sighting in study.sightings} == {first}
    study = commit(study, changes.adding(study, copy, first.rows[0].centre_lps_mm))
    assert [len(lesion.sightings) for lesion in polyps(study)] == [2]
    assert study.undecided_pairs == []


def test_confirmed_polyps_in_two_positions_are_in_question_until_the_reader_answers():
    study = in_memory("supine", "prone")
    for posture in ("supine", "prone"):
        study = judged(judged(study, posture, 1), posture, 2)
    assert len(polyps(study)) == 4
    question = study.question_on(row(study, 1))
    assert question.second.row.key == row(study, 1, "prone").key
    assert len([lesion for lesion in study.lesions_if(study.undecided_pairs[:2]) if lesion.verdict == POLYP]) == 2

    study = study.after(changes.joining(study, question.first.row, question.second.row))
    (left,) = study.undecided_pairs
    assert (left.first.row.rank, left.second.row.rank) == (2, 2)
    study = study.after(changes.parting(study, left.first.row, left.second.row))
    assert (len(polyps(study)), study.undecided_pairs) == (3, [])
    study = study.after(changes.parting(study, row(study, 1, "prone"), row(study, 1)))
    assert len(polyps(study)) == 4


def test_any_two_marks_can_be_paired_and_a_caliper_comes_before_the_detector():
    study = judged(judged(in_memory("supine", "prone"), "supine", 1), "prone", 3)
    study = study.after(changes.joining(study, row(study, 1), row(study, 3, "prone")))
    assert [lesion.size_mm for lesion in polyps(study)] == [max(row(study, 1).size_mm, row(study, 3, "prone").size_mm)]
    study = study.after(changes.measuring(study, row(study, 3, "prone"), np.zeros(3), np.array([3.0, 4, 0])))
    study = study.after(changes.editing(study, row(study, 3, "prone"), segment="cecum"))
    (lesion,) = polyps(study)
    assert (lesion.size_mm, lesion.size_source, lesion.segment) == (5, "caliper", "cecum")
    assert row(study, 3, "prone").mark.caliper_line_lps_mm == ((0, 0, 0), (3, 4, 0))


verdicts = st.dictionaries(
    st.tuples(st.sampled_from(["supine", "prone"]), st.integers(1, 3)), st.sampled_from([POLYP, FALSE, UNSURE])
)


@settings(suppress_health_check=[HealthCheck.too_slow], max_examples=10)
@given(verdicts, st.randoms(use_true_random=False))
def test_lesions_do_not_depend_on_the_order_of_opening_or_judging(given_verdicts, random):
    def outcome(postures, steps):
        study = in_memory(*postures)
        for (posture, rank), verdict in steps:
            study = judged(study, posture, rank, verdict)
        pairs = [(pair.first.row.key, pair.second.row.key) for pair in study.undecided_pairs]
        return pairs, [(each.key, each.verdict, each.size_mm, each.segment) for each in study.lesions]

    steps = list(given_verdicts.items())
    assert outcome(["supine", "prone"], steps) == outcome(["prone", "supine"], random.sample(steps, len(steps)))


def test_a_weak_candidate_is_listed_while_its_partner_is_flagged():
    best, *others = detection_in("prone").candidates
    study = with_candidates(in_memory("supine", "prone"), "prone", [replace(best, score=0.2), *others])
    weak = row(study, 1, "prone")
    assert (weak.flagged, weak.is_listed) == (False, True)
    assert not row(judged(study, "supine", 1, FALSE), 1, "prone").is_listed


def test_an_added_polyp_has_no_size_and_can_be_deleted():
    study = in_memory("supine", "prone")
    study = study.after(changes.adding(study, study.positions[0], bare_wall(study.positions[0])))
    (lesion,) = polyps(study)
    assert (lesion.size_mm, lesion.size_source) == (None, "not measured")
    added = lesion.sightings[0].row
    study = study.after(changes.joining(study, added, row(study, 1, "prone")))
    study = study.after(changes.deleting(study, added))
    assert (polyps(study), study.positions[0].row(added.mark.id)) == ([], None)
    assert row(study, 1, "prone").mark.is_blank


def test_a_polyp_added_beside_a_large_candidate_stays_where_it_was_put():
    study = in_memory("supine")
    study = with_candidates(study, "supine", [replace(row(study, 1).candidate, size_mm=25)])
    place = row(study, 1).centre_lps_mm + np.array([9, 0, 0])
    large, added = study.after(changes.adding(study, study.positions[0], place)).positions[0].rows
    assert (large.mark.verdict, added.rank, added.centre_lps_mm.tolist()) == (NONE, None, place.tolist())


def test_verdicts_survive_tuning_and_another_model():
    study = in_memory("supine")
    for rank, verdict in enumerate((POLYP, FALSE, UNSURE), 1):
        study = judged(study, "supine", rank, verdict)
    before = study.positions[0].rows[:3]
    tuned = replace(DEFAULTS, smoothing=SmoothingSettings(Motion.MEAN_CURVATURE, 25))
    study = with_candidates(study, "supine", detect(scan_in("supine"), tuned, load_model("paper")).candidates)
    for old in before:
        new = study.positions[0].row(old.mark.id)
        assert np.linalg.norm(new.centre_lps_mm - old.centre_lps_mm) < 4
        assert (new.is_listed, new.size_mm, new.mark.verdict) == (True, old.size_mm, old.mark.verdict)
    assert {each.key for each in with_candidates(study, "supine", []).positions[0].rows} == {old.key for old in before}


def test_a_dismissal_does_not_spread_to_a_larger_lesion_at_its_place():
    study = judged(in_memory("supine"), "supine", 1, FALSE)
    larger = replace(row(study, 1).candidate, size_mm=3 * row(study, 1).size_mm)
    assert [lesion.verdict for lesion in with_candidates(study, "supine", [larger]).lesions] == [NONE, FALSE]


def test_tuned_settings_outlive_the_cache_and_the_operating_point_is_the_readers_own(tmp_path, data_home):
    study = opened(path := nifti(tmp_path))
    lumen = replace(DEFAULTS.lumen, excluded_lps_mm=((900.0, 0.0, 0.0),))
    tuned = replace(DEFAULTS, lumen=lumen, smoothing=replace(DEFAULTS.smoothing, iterations=7))
    key = study.positions[0].key
    store.save(changes.tuning(key, tuned) + changes.operating(study.positions[0], OperatingPoint(min_size_mm=50)))
    shutil.rmtree(data_home / "detections")
    study = opened(path)
    assert changes.without_operating_point(study.positions[0].found.settings) == tuned
    assert (len(study.sightings), len(study.as_reader("another").sightings) >= 3) == (0, True)


def test_a_read_only_data_folder_is_no_obstacle(tmp_path, data_home, monkeypatch):
    say(opened(supine := nifti(tmp_path)), 1, POLYP)
    prone, connect = nifti(tmp_path, "prone"), sqlite3.connect
    # Permissions do not bind the administrator, so SQLite and the cache are made to refuse.
    monkeypatch.setattr(
        sqlite3, "connect", lambda path, **options: connect(f"file:{path}?mode=ro", uri=True, **options)
    )
    shutil.rmtree(data_home / "detections")
    (data_home / "detections").touch()
    before = (data_home / "reviews.sqlite").read_bytes()
    study = opened(supine, prone, same_patient=True)
    assert ([position.is_searched for position in study.positions], len(polyps(study))) == ([True, True], 1)
    assert (data_home / "reviews.sqlite").read_bytes() == before


def test_a_file_name_that_is_not_utf_8_is_found_again(tmp_path):
    try:
        (folder := tmp_path / os.fsdecode(b"M\xfcller")).mkdir()
    except (OSError, UnicodeError):
        pytest.skip("this file system takes no such name")
    study = opened(path := nifti(folder))
    assert store.load(study.positions[0].key).path == str(path.resolve())
