import csv
import gc
import shutil
import weakref
from dataclasses import replace

import nibabel
import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

from napari_polypcad.ct.reporting.analysis.agreement import Ratings
from napari_polypcad.ct.reporting.analysis.crops import Cube, crop
from napari_polypcad.ct.reporting.analysis.lesion_table import write_lesion_table
from napari_polypcad.ct.reporting.analysis.summary import summarise
from napari_polypcad.ct.review import changes, store
from napari_polypcad.ct.review.changes import commit
from napari_polypcad.ct.review.consensus import compare, settling
from napari_polypcad.ct.review.marks import CONSENSUS, Verdict
from napari_polypcad.ct.scan import UNSEEN, Grid, Scan
from tests.commands import records, run
from tests.reported import adding, confirmation, judged, judging, opened, row_of, save_position, study_with


def rows_in(path):
    with path.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def read_by_two(study, save=lambda study, made: study.after(made)):
    """Of marks of 12, 8, 7 and 5 mm, Ann confirms two and adds one; Bo confirms the first alone."""
    ann = study.as_reader("Ann")
    ann = save(ann, judged(ann, "pp-f") + judging(ann, 0, 2, Verdict.FALSE, "fold"))
    ann = save(ann, judging(ann, 0, 0, caliper_mm=13.0))
    ann = save(ann, adding(ann))
    ann = save(ann, [*confirmation(ann, "C3"), store.TimeSpent(ann.positions[0].key, "Ann", "with marks", 185.0)])
    bo = ann.as_reader("Bo")
    bo = save(bo, judged(bo, "p--f") + [c for n in (1, 2) for c in judging(bo, 0, n, Verdict.FALSE, "stool")])
    return save(bo, confirmation(bo, "C3"))


@pytest.fixture
def stored(tmp_path):
    return read_by_two(opened(save_position(tmp_path / "studies", "supine", [12, 8, 7, 5])), commit)


def test_kappa_is_that_of_the_textbook_and_of_the_ratings_in_full():
    ratings, pairs = Ratings(), [("y", "y")] * 20 + [("y", "n")] * 5 + [("n", "y")] * 10 + [("n", "n")] * 15
    for first, second in pairs:
        ratings.add({"b": second, "a": first})
    ratings.add({"a": "y", "c": "y"})
    both, no_variation = ratings.agreements()
    assert (both.readers, both.rated, both.agreed) == (("a", "b"), 50, 35)
    assert both.kappa == pytest.approx(0.4) == cohen_kappa_score(*zip(*pairs, strict=True))
    assert no_variation.kappa is None


def test_the_summary_counts_each_reader_against_the_detector_and_the_other():
    summary = summarise([read_by_two(study_with([12, 8, 7, 5])), study_with([6])])
    ann, bo = summary.readers["Ann"], summary.readers["Bo"]
    assert (summary.studies, summary.disputed, ann.median_seconds, bo.median_seconds) == (1, 2, 185, None)
    assert (ann.flagged, ann.polyps_not_flagged) == ({"polyp": 2, "false positive": 2}, 1)
    assert (ann.reasons, bo.reasons) == ({"fold": 1, "no reason given": 1}, {"stool": 2, "no reason given": 1})
    (lesions,), (categories,) = summary.verdict_agreement, summary.category_agreement
    assert (lesions.rated, lesions.agreed, categories.agreed) == (5, 3, 1)
    assert lesions.kappa == pytest.approx(cohen_kappa_score(list("ppffp"), list("pffff")))


def test_a_mark_that_a_reader_has_not_reached_is_no_disagreement():
    study = study_with([12, 8]).as_reader("Ann")
    bo = study.after(judged(study, "pp")).as_reader("Bo")
    (agreement,) = summarise([bo.after(judged(bo, "p-"))]).verdict_agreement
    assert (agreement.rated, agreement.agreed) == (1, 1)


def test_polyps_found_before_and_after_the_marks_are_counted_apart():
    study = study_with([12, 8])
    place = row_of(study, 0, 0).centre_lps_mm
    study = study.after(changes.beginning_own_search(study))
    study = study.after(changes.adding(study, study.positions[0], place))
    study = study.after(changes.ending_own_search(study))
    reader = summarise([study.after(judged(study, "-p"))]).readers["tester"]
    assert (reader.polyps_before_marks, reader.polyps_after_marks) == (1, 1)


@pytest.mark.slow
def test_the_summary_command_compares_with_a_table_of_true_polyps(tmp_path, stored):
    true = [(row_of(stored, 0, 0).centre_lps_mm, 12), (row_of(stored, 0, 1).centre_lps_mm + 1, 8), ((500, 0, 0), 4)]
    lines = [f"studies/supine,{x},{y},{z},{size}" for (x, y, z), size in true]
    (table := tmp_path / "polyps.csv").write_text("\n".join(["scan,x_mm,y_mm,z_mm,size_mm", *lines]))
    (record,) = records(run("summary", "--polyps", table, "--json"))
    counts = [record["readers"]["Ann"]["accuracy"], record["readers"]["Bo"]["accuracy"], record["detector"]]
    assert [(c["found"], c["polyps"], c["polyps_from_6_mm"], c["false_positives"]) for c in counts] == [
        (2, 3, 2, 1),
        (1, 3, 2, 0),
        (2, 3, 2, 2),
    ]
    printed = run("summary", tmp_path / "studies", "--polyps", table, "-o", tmp_path / "s.html").stdout
    for text in (printed, (tmp_path / "s.html").read_text("utf-8")):
        assert all(words in text for words in ("3:05", "3 of 5 (60%)", "1 of 2 (50%)", "stool"))


@pytest.mark.slow
def test_the_lesion_table_has_a_row_for_each_reader_and_lesion(tmp_path, stored):
    commit(stored, settling(compare(stored)[1], Verdict.POLYP, "Cy"))
    assert run("export", "lesions", "-o", tmp_path / "l.csv").exit_code == 0
    rows = {(row["reader"], row["lesion"]): row for row in rows_in(tmp_path / "l.csv")}
    assert len(rows) == 11
    assert [rows[reader, "1"]["size_mm"] for reader in ("Ann", "Bo")] == ["13.0", "12.0"]
    assert [rows[reader, "2"]["verdict"] for reader in ("Ann", "Bo", CONSENSUS)] == ["polyp", "false positive", "polyp"]
    assert [rows["Ann", "5"][name] for name in ("size_mm", "score", "flagged", "agreed")] == ["", "", "0", ""]
    assert rows["Bo", "5"]["verdict"] == "not marked"
    first = rows["Ann", "1"]
    assert [first[name] for name in ("segment", "category", "score", "model")] == ["rectum", "C3", "0.999", "default"]
    assert "Müller" not in (tmp_path / "l.csv").read_text("utf-8")


@pytest.mark.parametrize("use", [write_lesion_table, lambda path, studies: summarise(studies)])
def test_studies_are_let_go_of_as_they_are_done(tmp_path, use):
    study, copies = read_by_two(study_with([12, 8, 7, 5])).as_reader("Ann"), []

    def studies():
        for _ in range(5):
            copies.append(weakref.ref(copy := replace(study)))
            yield copy
        gc.collect()
        assert [each() for each in copies[:-1]] == [None] * 4

    use(tmp_path / "l.csv", studies())
    assert len(copies) == 5


def test_a_crop_has_the_scans_values_at_its_own_coordinates():
    grid = Grid((2.0, 0.7, 0.9), (-30.0, 10.0, 100.0))
    ramp = grid.to_lps(np.moveaxis(np.indices((20, 60, 60)), 0, -1)) @ (10, -7, 3)
    values, where = crop(Scan(ramp.round().astype(np.int16), grid), np.array([-5.0, 30.0, 102.0]), Cube(16, 0.75))
    places = where.to_lps(np.moveaxis(np.indices(values.shape), 0, -1))
    inside = places[..., 2] >= 100
    np.testing.assert_allclose(places.mean(axis=(0, 1, 2)), (-5, 30, 102))
    np.testing.assert_allclose(values[inside], (places @ (10, -7, 3))[inside], atol=1)
    assert set(values[~inside]) == {UNSEEN}


@pytest.mark.slow
def test_crops_come_with_their_labels(tmp_path, stored):
    assert run("export", "crops", "-o", tmp_path / "crops").exit_code == 0
    rows = rows_in(tmp_path / "crops" / "labels.csv")
    assert [row["label"] for row in rows] == ["polyp", "disputed", "false positive", "false positive", "disputed"]
    image = nibabel.load(tmp_path / "crops" / rows[0]["file"])
    middle = nibabel.affines.apply_affine(image.affine, [31.5] * 3) * [-1, -1, 1]
    np.testing.assert_allclose(middle, row_of(stored, 0, 0).centre_lps_mm, atol=1e-3)
    assert run("export", "crops", "-o", tmp_path / "crops").exit_code == 2
    shutil.rmtree(tmp_path / "studies")
    result = run("export", "crops", "-o", tmp_path / "none")
    assert ("no longer there" in result.stderr, "0 crops" in result.stdout) == (True, True)
