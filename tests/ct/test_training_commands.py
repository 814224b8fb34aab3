"""`train ct`, `evaluate ct` and `compile`, as users run them."""

import json
import sys

import pytest
from numba.core import event

from napari_polypcad.ct.model.scoring import load_model
from napari_polypcad.ct.pipeline import detect
from tests.commands import MANY, records, run, save_cohort
from tests.scans import gaps_mm, save_nifti, small_colon


@pytest.fixture
def cohort(tmp_path):
    return save_cohort(tmp_path / "cohort")


@pytest.mark.slow
def test_training_on_planted_polyps_is_repeatable(cohort, tmp_path, monkeypatch):
    for name in ("a", "b"):
        monkeypatch.setenv("POLYPCAD_HOME", str(tmp_path / name))
        card = json.loads(run("train", "ct", cohort, "--rounds", 1, "--out", tmp_path / f"{name}.npz").stdout)
    assert (card["patients"], card["real_polyps"], card["left_out"]["polyps"]) == (2, 0, "simulated")
    assert load_model(tmp_path / "a.npz").fingerprint == load_model(tmp_path / "b.npz").fingerprint
    scan, polyps = small_colon(2)
    (record,) = records(run("detect", save_nifti(tmp_path / "new.nii", scan), "--json", "--model", tmp_path / "a.npz"))
    assert gaps_mm([p.centre_lps_mm for p in polyps], [c["centre_lps_mm"] for c in record["candidates"][:5]]).max() < 4


@pytest.mark.slow
def test_evaluation_of_a_table_of_polyps_with_the_papers_comparisons(cohort, tmp_path):
    rows = [
        f"patient {seed}/supine.nii,{','.join(map(str, polyp.centre_lps_mm))},{polyp.size_mm},<i>sessile"
        for seed in range(2)
        for polyp in small_colon(seed, MANY)[1]
    ]
    (cohort / "polyps.csv").write_text("\n".join(["scan,x_mm,y_mm,z_mm,size_mm,shape", *rows]))
    figures = json.loads(run("evaluate", "ct", "--polyps", cohort / "polyps.csv", "-o", tmp_path / "e.html").stdout)
    assert (figures["measured_on"], figures["polyps"], figures["candidates_from_6_mm"]) == ("real polyps", len(rows), 1)
    html = (tmp_path / "e.html").read_text("utf-8")
    assert all(
        words in html for words in ("MetaCost", "absolute texture", "affine", "Here the claim", "data:image/png")
    )
    assert "<i>" not in html


@pytest.mark.slow
def test_real_polyps_are_ranked_apart_from_planted_ones_and_a_missing_extra_is_named(tmp_path, monkeypatch):
    rows = []
    for seed in range(2):
        scan, polyps = small_colon(seed)
        save_nifti(tmp_path / f"{seed}.nii", scan)
        rows += [f"{seed}.nii,{','.join(map(str, polyp.centre_lps_mm))},{polyp.size_mm}" for polyp in polyps[:2]]
        rows.append(f"{seed}.nii,{','.join(map(str, polyps[2].centre_lps_mm))},")
    (tmp_path / "t.csv").write_text("\n".join(["scan,x_mm,y_mm,z_mm,size_mm", *rows]))
    monkeypatch.setitem(sys.modules, "imblearn", None)
    arguments = "--polyps", tmp_path / "t.csv", "--rounds", 1, "--jobs", 1, "--json", "-o", tmp_path / "e.html"
    result = run("evaluate", "ct", *arguments)
    (figures,) = records(result)
    assert (figures["measured_on"], figures["simulated"]["measured_on"]) == ("real polyps", "simulated polyps")
    assert [polyp["size_mm"] is None for polyp in figures["each_polyp"]] == [False, False, True] * 2
    assert max(polyp["rank"] for polyp in figures["each_polyp"]) <= 5
    assert "`evaluate` extra" in result.stderr


@pytest.mark.parametrize("command", ["train", "evaluate"])
def test_an_output_never_replaces_an_input(command, tmp_path):
    path = save_nifti(tmp_path / "scan.nii", small_colon()[0])
    before = path.read_bytes()
    result = run(command, "ct", path, "-o", path)
    assert result.exit_code == 2
    assert "one of the inputs" in result.stderr
    assert path.read_bytes() == before


@pytest.mark.slow
def test_after_compiling_a_search_needs_no_further_kernel():
    assert run("compile").exit_code == 0
    with event.install_recorder("numba:compile") as recorder:
        assert detect(small_colon()[0]).candidates
    assert not recorder.buffer
