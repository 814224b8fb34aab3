from dataclasses import replace

import numpy as np
import pytest

from napari_polypcad.ct.candidates.profiles import CHANNELS, STATIONS
from napari_polypcad.ct.learning import training
from napari_polypcad.ct.learning.annotations import read_annotations
from napari_polypcad.ct.learning.cases import OTHER, POLYP, UNCLEAR, Case
from napari_polypcad.ct.learning.evaluation.measuring import RATES, froc
from napari_polypcad.ct.learning.marks import from_size, logit_at, match_marks, sensitivity
from napari_polypcad.ct.learning.network_fitting import gradients, new_network
from napari_polypcad.ct.learning.recipes import CaseMaker, Truth
from napari_polypcad.ct.model import scoring as models
from napari_polypcad.ct.model.network import Network
from napari_polypcad.ct.pipeline import detect
from napari_polypcad.ct.reading import search
from napari_polypcad.ct.truth import KnownLesion
from napari_polypcad.errors import InputError
from napari_polypcad.storage.archive import SHIPPED_MODELS, reading_archive, write_archive
from tests.scans import clean_colon, gaps_mm, save_nifti, small_colon


def case_of(polyps, marks, patient="p", size_mm=4.0):
    centres = np.outer(marks, [1.0, 0, 0])
    known = [KnownLesion((x, 0, 0), size) for x, size in polyps]
    return Case("", patient, "", "", known, [], [], False, 1.0, centres, np.full(len(marks), size_mm), {})


def test_a_hit_is_within_the_radius_plus_3_mm_and_a_second_mark_is_false():
    case = case_of([(0, 10), (100, 10)], [7.9, -6, 108.1])
    marks = match_marks(case, np.array([3.0, 2, 1]), np.ones(3))
    assert marks.polyp_logits.tolist() == [3, -np.inf]
    assert marks.false_logits.tolist() == [2, 1]


def test_real_and_unjudged_lesions_among_planted_ones_are_never_negatives_or_false_positives():
    real, unjudged = KnownLesion((50, 0, 0), 5.0), KnownLesion((100, 0, 0), 6.0)
    case = replace(case_of([(0, 4)], [0, 50, 100, 150]), simulated=True, real_polyps=[real], ignored=[unjudged])
    assert case.labels.tolist() == [POLYP, POLYP, UNCLEAR, OTHER]
    assert np.isfinite(case.log_size_factors).tolist() == [True, False, False, False]
    marks = match_marks(case, np.array([1.0, 4, 3, 2]), np.ones(4))
    assert (marks.false_logits.tolist(), marks.real_logits.tolist(), marks.polyp_ranks.tolist()) == ([2], [4], [4])


def test_a_polyp_with_no_size_is_learnt_but_belongs_to_no_size_class():
    case = case_of([(0, None), (100, 9)], [1, 100], size_mm=20.0)
    assert case.labels[0] == POLYP
    assert np.isnan(case.log_size_factors).all()
    matched = [match_marks(case, np.array([1.0, -1]), np.ones(2))]
    assert (sensitivity(matched, 0, 0), sensitivity(matched, 0, 6)) == (0.5, 0)


def test_scans_that_share_a_name_get_their_own_polyps_and_a_renamed_scan_the_same(tmp_path):
    other = replace(clean_colon(), hu=clean_colon().hu.copy())
    other.hu[0, 0, 0] += 1
    planted = []
    for name, scan in {"p1/supine.nii": clean_colon(), "p2/supine.nii": other, "p1/copy.nii": clean_colon()}.items():
        (source,) = search([save_nifti(tmp_path / name, scan)])[0]
        planted.append(CaseMaker(Truth(source), 0).make(0).planted)
    assert planted[0] == planted[2]
    assert [polyp.kind for polyp in planted[0]] != [polyp.kind for polyp in planted[1]]


def test_models_of_the_first_release_still_find_polyps(released):
    scan, polyps = small_colon()
    paths = sorted(released.rglob("ct-*.npz"))
    assert paths
    for path in paths:
        top = [candidate.centre_lps_mm for candidate in detect(scan, model=models.load_model(path)).candidates[:6]]
        assert gaps_mm([polyp.centre_lps_mm for polyp in polyps], top).max() < 4


def test_the_froc_curve_counts_as_the_plain_figures_do():
    rng = np.random.default_rng(0)
    case = case_of([(50 * n, 8) for n in range(10)], 50 * np.arange(30))
    outcomes = [match_marks(case, rng.normal(size=30) + (np.arange(30) < 10), np.ones(30)) for _ in range(12)]
    curve = froc(outcomes, from_size(6))
    np.testing.assert_allclose(
        curve.sensitivity, [sensitivity(outcomes, logit_at(outcomes, rate), 6) for rate in RATES]
    )
    assert ((curve.interval[0] <= curve.sensitivity) & (curve.sensitivity <= curve.interval[1])).all()
    assert 0.05 < np.ptp(curve.interval[:, 8]) < 0.4


def test_no_patient_is_on_both_sides_of_a_split(monkeypatch):
    monkeypatch.setattr(training, "examples_of", lambda cases, seed: cases)
    cases = [case_of([], [], patient) for patient in "aabcdefgga"]
    folds = list(training.splits(cases, 0))
    assert sorted(id(case) for _, left_out in folds for case in left_out) == sorted(map(id, cases))
    for trained, left_out in folds:
        assert not {case.patient for case in trained} & {case.patient for case in left_out}


def test_the_networks_gradients_match_finite_differences_and_it_ignores_turns_and_mirrors():
    rng = np.random.default_rng(0)
    network = Network(*(layer.astype(float) for layer in new_network(3, STATIONS * CHANNELS, rng).layers))
    network.out[:] = rng.normal(size=network.out.shape) / 8
    x, profiles, weights = (
        rng.normal(size=(5, 3)),
        rng.normal(size=(5, 16, STATIONS, CHANNELS)),
        rng.normal(size=(5, 2)),
    )
    before = network(x, profiles)
    np.testing.assert_allclose(network(x, np.roll(profiles[:, ::-1], 3, axis=1)), before, atol=1e-6)
    for layer, gradient in zip(network.layers, gradients(network, network.forward(x, profiles), weights), strict=True):
        layer += (step := 1e-7 * rng.normal(size=layer.shape))
        assert ((network(x, profiles) - before) * weights).sum() == pytest.approx((gradient * step).sum(), rel=1e-3)
        layer -= step


def test_a_model_file_round_trips_and_a_bad_one_is_refused(tmp_path):
    model = models.load_model()
    replace(model, name="mine").save(path := tmp_path / "m.npz")
    assert models.load_model(path).fingerprint == model.fingerprint
    with reading_archive(path, models.FORMAT, models.FORMAT_VERSION) as (header, arrays):
        looping = arrays | {"0.children": np.zeros_like(arrays["0.children"])}
    for cause, changed in {"newer": (header | {"version": 99}, arrays), "damaged": (header, looping)}.items():
        write_archive(path, models.FORMAT, 1, *changed)
        with pytest.raises(InputError, match=cause):
            models.load_model(path)
    path.write_bytes((SHIPPED_MODELS / "ct-default.npz").read_bytes()[:5000])
    with pytest.raises(InputError, match="damaged"):
        models.load_model(path)


def test_a_polyp_table_finds_its_scans(tmp_path):
    for name in ("p1/supine.nii", "p2/supine.nii", "p2/prone.nii.gz"):
        save_nifti(tmp_path / "data" / name, clean_colon())
    sources, table = search([tmp_path / "data"])[0], tmp_path / "t.csv"
    table.write_text("Scan;X (mm);Y (mm);Z (mm);Size mm;Patient\np1\\Supine.nii;1,5;2;-3;8;A\nprone;;;;;B\n")
    truths = read_annotations(table, sources)
    assert [(t.polyps, t.patient) for t in truths] == [((KnownLesion((1.5, 2, -3), 8),), "A"), ((), "B"), ((), "")]
    table.write_text("scan,x_mm,y_mm,z_mm,size_mm\nsupine.nii,1,2,3,8\n")
    with pytest.raises(InputError, match="fits 2"):
        read_annotations(table, sources)
