from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.utils.estimator_checks import check_estimator

from napari_polypcad.endoscopy.classifier import load_model
from napari_polypcad.endoscopy.estimators import LSSVM, MLP, fuzzy_information, fuzzy_selector, sweep_counts
from napari_polypcad.endoscopy.learning.adapting import adapt, adapt_to_table
from napari_polypcad.endoscopy.learning.dataset import find_entries
from napari_polypcad.endoscopy.learning.evaluation.experiments import peak_accuracy
from napari_polypcad.endoscopy.learning.evaluation.metrics import estimates, measures, reliability
from napari_polypcad.endoscopy.learning.evaluation.report import subset_estimates
from napari_polypcad.endoscopy.learning.evaluation.significance import anova, group_means, t_tests
from napari_polypcad.endoscopy.learning.fitting import ClassifierDesign, cross_validate
from napari_polypcad.endoscopy.learning.outlines.scoring import calibrate, score_frame, summary
from napari_polypcad.endoscopy.learning.polyp_table import PolypTable, measure_polyps
from napari_polypcad.endoscopy.outlining.outlines import Outline
from napari_polypcad.endoscopy.records import Row, write_rows
from napari_polypcad.endoscopy.sources.generated import generate_clip, write_video
from napari_polypcad.errors import InputError


def table_of(features, labels, groups):
    unknown, count = np.full(len(labels), ""), len(labels)
    return PolypTable(
        {"x": features}, {"x": features}, labels, groups, unknown, np.arange(count), np.zeros(count, bool), unknown
    )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("estimator", [LSSVM(), MLP()], ids=repr)
def test_classifiers_keep_scikit_learns_conventions(estimator):
    assert {result["status"] for result in check_estimator(estimator)} <= {"passed", "skipped"}


def test_lssvm_solves_the_bordered_system():
    points, signs = np.random.default_rng(0).normal(size=(30, 4)), np.resize([1, -1, -1], 30)
    kernel = np.exp(-np.square(points[:, None] - points).sum(axis=2) / 8)
    system = np.block([[np.zeros((1, 1)), np.ones((1, 30))], [np.ones((30, 1)), kernel + np.eye(30) / 5]])
    bias, *weights = np.linalg.solve(system, [0, *signs])
    assert LSSVM(gamma=5, width=2).fit(points, signs).decision_function(points) == pytest.approx(
        kernel @ weights + bias
    )


def test_fuzzy_information_matches_its_author(shared):
    reference = np.load(shared / "reference/nsct_reference.npz")
    features, labels, expected = (reference[f"fuzzy_{name}"] for name in ("features", "labels", "mi_2009"))
    assert fuzzy_information(np.c_[features, np.ones(40)], labels.ravel()) == pytest.approx(
        [*expected.ravel(), 0], abs=1e-9
    )
    assert fuzzy_selector(1).fit(features, labels.ravel()).get_support().argmax() == expected.argmax()
    assert sweep_counts(20) == [6, 12, 18, 20]


def test_measures_agree_with_scikit_learn():
    random = np.random.default_rng(0)
    truth, weights = random.random(80) < 0.6, random.integers(0, 3, 80)
    p = np.round(0.3 * truth + 0.7 * random.random(80), 1)
    scores = (metrics.accuracy_score, metrics.recall_score, metrics.precision_score, metrics.f1_score)
    expected = [
        metrics.roc_auc_score(truth, p, sample_weight=weights),
        *(f(truth, p >= 0.5, sample_weight=weights) for f in scores),
    ]
    assert measures(truth, p, weights)[[0, 1, 2, 4, 5]] == pytest.approx(expected)
    once, copied = (estimates(np.tile(truth, n), np.tile(p, n), np.tile(np.arange(80), n))["AUC"] for n in (1, 5))
    assert copied.low == pytest.approx(once.low)  # more views of the same polyps give no more certainty


def test_feature_tests():
    labels = np.arange(60) % 2 == 1
    rows = np.c_[np.random.default_rng(0).normal(size=(60, 2)) + np.outer(labels, [2, 0]), np.ones(60)]
    means, classes = group_means(rows, labels, np.arange(60) // 4)
    assert means[1] == pytest.approx(rows[[1, 3]].mean(axis=0)) and classes[1]
    assert (anova([means[classes], means[~classes]]) < 0.05).tolist() == [True, False, False]
    assert t_tests(means, classes)[0][0] == pytest.approx(
        stats.ttest_ind(means[classes, 0], means[~classes, 0]).statistic
    )


def test_patients_do_not_leak_though_the_papers_protocol_lets_them():
    random, groups = np.random.default_rng(0), np.arange(240) // 4
    features = random.normal(size=(60, 12))[groups] + random.normal(0, 0.05, (240, 12))
    table = table_of(features, groups % 2 == 0, groups)
    assert measures(table.neoplastic, cross_validate(table, ClassifierDesign(("x",), select=True))[0])[1] < 0.65
    assert peak_accuracy(table, ("x",)).accuracy > 0.8


@pytest.mark.parametrize("classifier", ["LS-SVM", "MLP"])
def test_probabilities_are_calibrated(classifier):
    random = np.random.default_rng(0)
    features = random.normal(size=(900, 3))
    truth = 1 / (1 + np.exp(-2 * features[:, 0] - 1))
    table = table_of(features, random.random(900) < truth, np.arange(900) // 10)
    p, _ = cross_validate(table, ClassifierDesign(("x",), classifier))
    assert np.abs(p - truth).mean() < 0.06
    assert np.abs(np.subtract(*reliability(table.neoplastic, p, 5))).max() < 0.07


def test_tables_as_spreadsheets_save_them(labelled):
    lines = [
        "My polyps;;",
        "",
        "Patient;FRAME;Label",
        "A;neoplastic\\p0\\0.jpg;Adenoma",
        ";;",
        "a;non-neoplastic/p0/1.jpg;Non neoplastic",
    ]
    (path := labelled / "excel.csv").write_text("\r\n".join(lines), "utf-8-sig")
    table = measure_polyps(find_entries(path))
    assert (table.neoplastic.tolist(), table.group.tolist()) == ([True, False], ["a", "a"])
    assert "no mask" in table.notes[0]
    for row, cause in (
        ("neoplastic/p0/0.jpg,maybe", "'maybe'"),
        ("gone.jpg,neoplastic", "gone.jpg"),
        ("masks/0.png,both", "needs a mask"),
    ):
        path.write_text(f"frame,label\n{row}")
        with pytest.raises(InputError, match=cause):
            find_entries(path)


def test_folders_give_what_the_table_gives(labelled):
    by_folder, by_table = find_entries(labelled, masks=labelled / "masks"), find_entries(labelled / "frames.csv")

    def described(entries):
        return {(frame.key, entry.group, frame.polyps[0][1]) for entry in entries for frame in [entry.load()]}

    assert described(by_folder) == described(by_table)
    assert len(find_entries(labelled / "frames.csv", light="white light")) == 12


def test_without_groups_frames_that_look_alike_stay_together(labelled):
    first, other = (replace(entry, group="") for entry in find_entries(labelled / "frames.csv")[:2])
    frame = first.load()
    dimmer = replace(frame, key="dimmer", view=replace(frame.view, rgb=frame.view.rgb // 5 * 4))
    table = measure_polyps([first, other, replace(first, load=lambda: dimmer)])
    assert table.group[0] == table.group[2] != table.group[1]
    assert "no group" in table.notes[0]


def test_a_frame_with_both_classes(shared):
    path = shared / "data/endoscopy/frames.csv"
    first = next(at for at, line in enumerate(path.read_text().splitlines()[1:]) if ",both," in line)
    assert {label for _, label in find_entries(path)[first].load().polyps} == {False, True}


def test_a_table_of_results_is_never_taken_for_labels(labelled):
    write_rows(path := labelled / "results.csv", [Row("neoplastic/p0/0.jpg", 1, "neoplastic", 0.9)])
    with pytest.raises(InputError, match="the model's own guesses"):
        find_entries(path)


def test_a_guessed_group_never_joins_stated_patients(labelled):
    stated = find_entries(labelled / "frames.csv")[:6:2]
    reviewed = [replace(entry, group="one folder", stated=False) for entry in stated]
    table = measure_polyps([*stated[:2], *reviewed], blocks=())
    assert table.group.tolist() == ["p0", "p1", "p0"]


@pytest.mark.slow
def test_a_lesion_video_gives_views_of_one_group(tmp_path):
    write_video(tmp_path / "a.mp4", list(generate_clip(0, 2)))
    (path := tmp_path / "lesions.csv").write_text("file,label\na.mp4,Serrated")
    table = measure_polyps(find_entries(path), blocks=())
    assert (table.neoplastic.tolist(), table.serrated.tolist(), len(set(table.group))) == ([True] * 2, [True] * 2, 1)


def test_serrated_lesions_are_reported_apart_and_a_lesion_gets_one_call():
    table = table_of(np.zeros((6, 1)), np.arange(6) < 4, np.arange(6) // 2)
    table = replace(table, serrated=table.group == 1, source=np.full(6, "a"))
    found = subset_estimates(table, np.array([0.9, 0.4, 0.2, 0.6, 0.1, 0.6]))
    accuracy = {name: [unit["accuracy"].value for unit in units.values()] for name, units in found.items()}
    assert accuracy == {"a": [0.5, 2 / 3], "a, serrated only": [0.5, 0], "a, without serrated": [0.5, 1]}


@pytest.mark.slow
def test_adapting_follows_the_reader_and_is_judged_on_groups_left_out(labelled, tmp_path):
    base, entries = load_model(), find_entries(labelled / "frames.csv")
    table = measure_polyps(entries[:12])
    agreeing, contrary = (adapt_to_table(each, base) for each in (table, replace(table, neoplastic=~table.neoplastic)))
    towards = np.where(table.neoplastic, 1, -1)
    changes = [
        (each.model.log_odds(table.features) - base.log_odds(table.features)) * towards for each in (agreeing, contrary)
    ]
    assert changes[1].mean() < -2 * abs(changes[0].mean()) and contrary.new["accuracy"] > contrary.old["accuracy"]
    assert (agreeing.polyps, agreeing.groups, agreeing.new["AUC"]) == (12, 6, 1)
    contrary.model.save(tmp_path / "m.npz")
    assert load_model(tmp_path / "m.npz").log_odds(table.features) == pytest.approx(
        contrary.model.log_odds(table.features)
    )
    assert adapt_to_table(replace(table, group=np.zeros(12)), base).new["accuracy"] is None
    with pytest.raises(InputError, match="at least 5 polyps"):
        adapt(entries[:1], base)


def test_outlines_are_scored_and_their_confidence_is_calibrated():
    left, right = np.arange(10) < 4, np.arange(10) > 7
    scores = [score_frame([Outline(left, 1)], polyps) for polyps in ([left, right], [])] + [score_frame([], [])]
    assert list(summary(scores).values()) == [2, 2, 0.8, 0.5, 0.5]
    random = np.random.default_rng(0)
    heights = random.uniform(0, 8, 4000)
    assert calibrate(zip(heights, random.logistic(3, 1 / 0.8, 4000) < heights, strict=True)) == pytest.approx(
        (0.8, 3), abs=0.15
    )
    assert calibrate([(5.0, True)] * 50) is None
