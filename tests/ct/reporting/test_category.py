import itertools
import json
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_polypcad.ct.reading import read_scan
from napari_polypcad.ct.reporting.categories import category_of, confirmed_lesions, is_called_mass, size_of, whole_mm
from napari_polypcad.ct.reporting.model import build_report, report_record
from napari_polypcad.ct.reporting.suggestion import suggest
from napari_polypcad.ct.review import changes
from napari_polypcad.ct.review.changes import commit
from napari_polypcad.ct.review.opening import stored_studies
from napari_polypcad.ct.review.position import ScanData
from napari_polypcad.ct.scan import Scan
from napari_polypcad.ct.settings import OperatingPoint
from tests.commands import records, run
from tests.reported import (
    POSTURES,
    adding,
    confirmation,
    judged,
    judging,
    opened,
    row_of,
    save_position,
    scan_in,
    study_with,
    with_marks,
)
from tests.scans import save_nifti


def read(supine, words, prone=None, **options):
    study = study_with(supine, prone, **options)
    return study.after(judged(study, *words.split()))


def reported(*arguments):
    (record,) = records(run("report", *arguments, "--json"))
    return record


def with_added_polyp(study):
    return study.after(adding(study))


@pytest.mark.parametrize(
    ("sizes", "category"),
    [([], "C1"), ([5.4, 5.4, 5], "C1"), ([5.5], "C2a"), ([9.4, 6], "C2a"), ([6, 6, 6], "C3"), ([9.5], "C3"),
     ([29.4], "C3"), ([29.5], "C4")],
)  # fmt: skip
def test_c_rads_goes_by_whole_millimetres(sizes, category):
    assert category_of(map(whole_mm, sizes)) == category


@pytest.mark.parametrize(
    ("sizes", "words", "category"),
    [
        ([], "", "C1"),
        ([7, 12], "ff", "C1"),
        ([4], "p", "C1"),
        ([3], "-", None),
        ([3], "u", None),
        ([7, 12], "pf", "C2a"),
        ([7, 12], "p-", None),
        ([7, 9], "p-", None),
        ([7, 6], "p-", "C2a"),
        ([7, 7, 6], "ppu", None),
        ([12, 15], "p-", "C3"),
        ([12, ("mass", 26)], "p-", None),
        ([("mass", 26), 12], "p-", "C4"),
        ([31], "p", "C4"),
    ],
)
def test_no_category_is_suggested_that_an_open_mark_could_change(sizes, words, category):
    assert suggest(read(sizes, words)).category == category


def test_the_readers_shape_decides_what_is_a_mass():
    study = study_with([("mass", 20), 12])
    as_polyp = study.after(judging(study, 0, 0, shape="sessile") + judged(study, "-f"))
    assert (suggest(as_polyp).category, build_report(as_polyp).findings[0].kind) == ("C3", "polyp")
    as_mass = study.after(judging(study, 0, 1, shape="mass"))
    assert suggest(as_mass).category == "C4"
    assert build_report(as_mass).findings[0].description.startswith("12 mm mass, ")


def test_two_polyps_confirmed_in_both_positions_get_no_category_until_the_pairs_are_decided():
    study = read([7, 8], "pp pp", [7, 8])
    assert suggest(study).category is None
    assert any("may be one lesion" in sentence for sentence in build_report(study).limitations)
    same = study.after([c for n in (0, 1) for c in changes.joining(study, row_of(study, 0, n), row_of(study, 1, n))])
    assert (suggest(same).category, [f.size_mm for f in build_report(same).findings]) == ("C2a", [8, 7])
    while study.undecided_pairs:
        pair = study.undecided_pairs[0]
        study = study.after(changes.parting(study, pair.first.row, pair.second.row))
    assert suggest(study).category == "C3"


def test_a_pair_that_cannot_change_the_category_does_not_hold_it_back():
    assert suggest(read([7], "p p", [8])).category == "C2a"
    assert suggest(read([12], "p p", [11])).category == "C3"


def test_a_pair_whose_caliper_would_replace_a_larger_automatic_size_holds_the_category_back():
    study = read([11], "p p", [9])
    assert suggest(study.after(judging(study, 1, 0, caliper_mm=8.0))).category is None


def test_an_added_polyp_has_no_size_and_the_study_no_category_until_it_is_measured():
    study = with_added_polyp(study_with())
    record = report_record(build_report(study))
    assert (record["suggested"], record["findings"][0]["size_mm"]) == (None, None)
    assert "Finding 1 has not been measured." in record["limitations"]
    assert suggest(study.after(judging(study, 0, 0, caliper_mm=10.0))).category == "C3"


@pytest.mark.parametrize(
    ("prone", "along_centreline", "category"),
    [
        (None, {"untagged_share": 0.5}, "C0"),
        ([], {"untagged_share": 0.5}, "C0"),
        (None, {"untagged_share": 0.2}, "C0"),
        ([], {"untagged_share": 0.2}, "C1"),
        ([], {"imaged": False}, "C0"),
        ([], {"radius_mm": 0.0}, "C0"),
        ([], {"segment_known": False}, None),
    ],
)
def test_c1_needs_the_whole_wall_in_one_position_or_another(prone, along_centreline, category):
    report = build_report(study_with([], prone, **along_centreline))
    assert report.suggestion.category == category
    assert any("Not fully seen" in sentence for sentence in report.limitations) == (category != "C1")


@pytest.mark.parametrize(
    "spoil",
    [
        lambda scan: replace(scan, hu=scan.hu.clip(None, 240)),
        lambda scan: Scan(scan.hu[::5], replace(scan.grid, spacing_mm=(5.0, 1.0, 1.0))),
    ],
    ids=["clipped", "thick"],
)
def test_a_scan_in_which_polyps_may_be_missed_is_not_c1(tmp_path, spoil):
    notes = read_scan(save_nifti(tmp_path / "scan.nii", spoil(scan_in("supine")))).notes
    spoilt = replace(with_marks("supine", []), notes=notes)
    assert suggest(with_detection(study_with([]), spoilt)).category is None
    assert suggest(with_detection(study_with([], []), spoilt)).category == "C1"


def test_untagged_fluid_that_the_first_release_noted_but_did_not_measure_is_not_c1():
    note = "Fluid is untagged or too faintly tagged in places; the wall beneath it was not searched."
    study = with_detection(study_with([]), replace(with_marks("supine", []), notes=(note,)))
    record = report_record(build_report(study))
    assert (record["suggested"], record["positions"][0]["wall_searched"]) == (None, None)
    assert f"Supine: {note}" in record["limitations"]


def test_marks_that_a_stricter_threshold_hides_are_a_limitation():
    study = study_with([8, 4], [])
    study = study.after(changes.operating(study.positions[0], OperatingPoint(min_size_mm=6)))
    assert "Supine: stricter settings hid 1 mark that the defaults would show." in build_report(study).limitations


def test_a_position_that_is_not_searched_holds_the_category_back():
    study = study_with([], [])
    assert suggest(replace(study, data={**study.data, "prone": ScanData()})).category is None


def test_a_segment_that_is_not_known_is_null_until_the_reader_sets_it():
    study = read([8], "p", segment_known=False)
    assert report_record(build_report(study))["findings"][0]["segment"] is None
    assert build_report(study.after(judging(study, 0, 0, segment="ascending"))).findings[0].segment == "ascending"


def with_detection(study, detection):
    return replace(study, data={**study.data, "supine": replace(study.data["supine"], detection=detection)})


CHANGES = {
    "a new mark": lambda study: with_detection(study, with_marks("supine", [7, 12, 4])),
    "a verdict": lambda study: study.after(judged(study, "-u")),
    "a size": lambda study: study.after(judging(study, 0, 0, caliper_mm=9.0)),
    "a shape": lambda study: study.after(judging(study, 0, 0, shape="flat")),
    "a segment": lambda study: study.after(judging(study, 0, 0, segment="cecum")),
    "the borders": lambda study: study.after(changes.bordering(study.positions[0], [0, 0, 0, 60, 90])),
    "an added polyp": with_added_polyp,
    "the wall": lambda study: with_detection(study, with_marks("supine", [7, 12], untagged_share=0.5)),
    "a position": lambda study: replace(both := study_with([7, 12], []), records=(*study.records, both.records[1])),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_confirmation_lapses_when_what_it_rested_on_changes(change):
    study = read([7, 12], "pf")
    study = study.after(confirmation(study, "C2a"))
    assert build_report(study).recommendation == "CT colonography in 3 years, or colonoscopy."
    report = build_report(CHANGES[change](study))
    assert (report.confirmation, report.recommendation, report.lapsed.category) == (None, None, "C2a")


def test_a_confirmation_outlasts_a_comment_and_is_its_readers_alone():
    study = read([7], "p")
    study = study.after(confirmation(study, "C2a"))
    assert build_report(study.after(judging(study, 0, 0, comment="on a fold"))).confirmation.category == "C2a"
    assert build_report(study.as_reader("other")).confirmation is None


def test_a_confirmed_category_that_the_findings_contradict_says_so():
    study = read([12], "p")
    report = build_report(study.after(confirmation(study, "C1")))
    assert "The findings suggest C3." in " ".join(report.remarks_on_category)


MARKS = st.lists(st.tuples(st.sampled_from([4, 6, 7, 9, 11]), st.sampled_from("pppfu-")), max_size=3)


@given(MARKS, MARKS, st.randoms(use_true_random=False))
def test_the_report_does_not_depend_on_the_order_of_opening_or_judging(supine, prone, random):
    sizes = [[size for size, _ in marks] for marks in (supine, prone)]
    words = ["".join(letter for _, letter in marks) for marks in (supine, prone)]
    results = []
    for order in itertools.permutations(POSTURES):
        study = study_with(*sizes, order=order)
        steps = [(position, number) for position, word in enumerate(words) for number in range(len(word))]
        for position, number in random.sample(steps, len(steps)):
            only = [""] * position + ["-" * number + words[position][number]]
            study = study.after(judged(study, *only))
        results.append(report_record(build_report(study)))
    assert results[0] == results[1]


@given(MARKS, MARKS, st.randoms(use_true_random=False))
def test_however_the_open_questions_are_answered_a_suggested_category_stays(supine, prone, random):
    study = study_with(*([size for size, _ in marks] for marks in (supine, prone)))
    study = study.after(judged(study, *("".join(letter for _, letter in marks) for marks in (supine, prone))))
    suggested = suggest(study).category
    answers = ["".join(random.choice("pf") if v in "u-" else "-" for _, v in marks) for marks in (supine, prone)]
    study = study.after(judged(study, *answers))
    while study.undecided_pairs:
        pair = random.choice(study.undecided_pairs)
        study = study.after(random.choice([changes.joining, changes.parting])(study, pair.first.row, pair.second.row))
    lesions = confirmed_lesions(study.lesions)
    final = category_of(map(size_of, lesions), has_mass=any(map(is_called_mass, lesions)))
    assert suggested in (None, final)
    assert suggest(study).category == final


@pytest.mark.slow
def test_a_polyp_on_prone_counts_when_supine_is_reported_alone(tmp_path, data_home, monkeypatch):
    supine, prone = save_position(tmp_path, "supine", [5, 7]), save_position(tmp_path, "prone", [12])
    study = opened(supine, prone)
    study = commit(study, judged(study, "ff", "p"))
    commit(study, confirmation(study, "C3"))
    monkeypatch.chdir(tmp_path)
    before = sorted(tmp_path.iterdir())
    whole = reported(supine)
    assert sorted(tmp_path.iterdir()) == before
    assert (whole["suggested"], whole["confirmed"], whole["limitations"]) == ("C3", "C3", [])
    assert [(each["size_mm"], each["segment"]) for each in whole["findings"]] == [(12, "rectum")]
    assert reported(prone, supine, "--reader", "tester") == whole
    assert run("report", supine, "--json", "--reader", "a slip of the pen").exit_code == 2

    shutil.rmtree(prone)
    (data_home / "detections" / f"{study.positions[1].key}.npz").unlink()
    alone = reported(supine)
    assert (alone["suggested"], alone["confirmed"], alone["findings"]) == ("C3", "C3", whole["findings"])
    assert "out of reach" in alone["limitations"][0]
    assert build_report(next(stored_studies())).confirmation.category == "C3"


@pytest.mark.slow
def test_a_copy_of_a_scan_does_not_double_its_findings(tmp_path):
    folder = save_position(tmp_path / "study", "supine", [7, 8])
    shutil.make_archive(folder, "zip", folder)
    study = opened(folder)
    commit(study, judged(study, "pp"))
    record = reported(folder.parent)
    assert (record["suggested"], len(record["findings"])) == ("C2a", 2)


@pytest.mark.slow
def test_a_category_of_the_first_release_lapses_if_the_borders_were_moved_after_it(released):
    scan = json.loads((released / "expected.json").read_text("utf-8"))["scans"]["other/supine.nii.gz"]
    with closing(sqlite3.connect(released / "home" / "reviews.sqlite")) as store, store:
        borders = json.dumps([scan["marks"][0]["centre_lps_mm"]] * 5)
        store.execute("INSERT OR REPLACE INTO facts VALUES (?, 'borders_lps_mm', ?)", (scan["key"], borders))
    record = reported(released / "other" / "supine.nii.gz")
    assert (record["confirmed"], record["lapsed"]) == (None, scan["facts"]["category"]["category"])


@pytest.mark.slow
def test_what_the_first_release_stored_is_reported(released):
    other = reported(released / "other" / "supine.nii.gz")
    facts = json.loads((released / "expected.json").read_text("utf-8"))["scans"]["other/supine.nii.gz"]["facts"]
    assert other["confirmed"] == facts["category"]["category"]
    study = opened(released / "other" / "supine.nii.gz")
    commit(study, changes.bordering(study.positions[0], [5, 25, 45, 65, 85]))
    assert reported(released / "other" / "supine.nii.gz")["confirmed"] is None

    pair = reported(released / "supine.nii.gz")
    assert pair["suggested"] is None
    assert (pair["findings"][0]["size_mm"], len(pair["findings"][0]["sightings"])) == (12, 2)
    assert pair["findings"][-1]["size_mm"] is None
