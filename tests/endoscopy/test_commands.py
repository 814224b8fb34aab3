import json
import os
import shutil
import sys

import numpy as np
import pytest
from PIL import Image

from napari_polypcad.cli.frames import classify
from napari_polypcad.endoscopy.records import NOT_SEARCHED
from napari_polypcad.endoscopy.view.field import bounding_box
from napari_polypcad.storage.tables import read_table
from tests.commands import records, run


def test_classify_keeps_the_order_and_uses_masks(labelled):
    frames = [labelled / "non-neoplastic/p1/3.jpg", labelled / "neoplastic/p0/0.jpg"]
    found = records(run("classify", *frames, "--masks", labelled / "masks", "--json"))
    assert [record["frame"] for record in found] == list(map(str, frames))
    (polyp,) = found[1]["polyps"]
    assert tuple(polyp["box"]) == bounding_box(np.asarray(Image.open(labelled / "masks/0.png")))
    assert (polyp["label"], polyp["outline"]) == ("neoplastic", "given")


def test_one_bad_file_costs_no_other_result(labelled, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bad.png").write_text("nothing")
    shutil.copy(labelled / "neoplastic/p0/0.jpg", "=1+1.jpg")
    result = run("classify", "bad.png", "gone.png", "=1+1.jpg", "--csv", "out.csv")
    assert result.exit_code == 2
    assert len(result.stderr.splitlines()) == 2 and "p(neoplastic)" in result.stdout
    assert "'=1+1.jpg" in (tmp_path / "out.csv").read_text()
    rows = {row["frame"]: row for row in read_table(tmp_path / "out.csv", ["frame"])[::-1]}
    assert "damaged" in rows["bad.png"]["notes"] and "no file" in rows["gone.png"]["notes"]
    assert float(rows["=1+1.jpg"]["p_neoplastic"]) > 0.5


def test_classify_video(clip_path):
    found = records(run("classify", clip_path, "--json", "--every", 3))
    assert [record["index"] for record in found] == list(range(0, 54, 3))
    assert "one frame in 3" in found[0]["notes"][0] and found[6]["notes"] == ["The frame is too dark."]
    assert (
        len({(polyp["track"], polyp["label"]) for record in found for polyp in record["polyps"] if not polyp["brief"]})
        == 2
    )


@pytest.mark.parametrize("method", ["default", "paper"])
def test_a_trained_model_follows_its_labels(labelled, tmp_path, adenoma, method):
    text = (labelled / "frames.csv").read_text()
    swapped = text.replace(",neoplastic,", ",hyperplastic,").replace(",non-neoplastic,", ",adenoma,")
    (labelled / "swapped.csv").write_text(swapped)
    trained = run(
        "train", "frames", labelled / "swapped.csv", "--out", tmp_path / "m.npz", "--method", method, "--light", "WL"
    )
    assert json.loads(trained.stdout)["groups"] == 6
    Image.fromarray(adenoma[0]).save(tmp_path / "a.png")
    assert (
        records(run("classify", tmp_path / "a.png", "--model", tmp_path / "m.npz", "--json"))[0]["polyps"][0][
            "p_neoplastic"
        ]
        < 0.4
    )


def test_too_few_patients(labelled, tmp_path):
    result = run("train", "frames", labelled / "frames.csv", "--light", "nbi", "--out", tmp_path / "m.npz")
    assert result.exit_code == 2 and "at least 3 patients" in result.stderr
    assert not (tmp_path / "m.npz").exists()


def test_evaluate_writes_every_comparison(labelled, tmp_path):
    (labelled / "marked.csv").write_text((labelled / "frames.csv").read_text().replace("NBI", "<b>"))
    (found,) = records(run("evaluate", "frames", labelled / "marked.csv", "--out", tmp_path / "r.html", "--json"))
    assert found["results"]["Default model"]["AUC"][0] > 0.9
    page = (tmp_path / "r.html").read_text()
    for words in (
        "Size alone",
        "9-7, sinc",
        "NSCT F2",
        "DWT",
        "Curvelet",
        "MLP, selected",
        "optimism",
        "G-mean",
        "ANOVA",
        "&lt;B&gt;",
    ):
        assert words in page
    assert page.count("<img") == 7


@pytest.mark.parametrize("stop", [KeyboardInterrupt, SystemExit])
def test_an_interrupted_run_keeps_its_rows_and_lists_the_rest(labelled, tmp_path, monkeypatch, stop):
    def interrupt(*arguments):
        raise stop(143)

    monkeypatch.setattr(classify, "_print", interrupt)
    frames = [labelled / f"neoplastic/p{number}/{2 * number}.jpg" for number in range(3)]
    assert run("classify", *frames, "--masks", labelled / "masks", "--csv", tmp_path / "out.csv").exit_code != 0
    rows = read_table(tmp_path / "out.csv", ["frame"])
    assert [row["frame"] for row in rows] == list(map(str, frames))
    assert [(row["polyp"], row["notes"] == NOT_SEARCHED) for row in rows] == [("1", False), ("", True), ("", True)]


@pytest.mark.parametrize(
    ("out", "cause"), [("a.jpg/out.csv", "cannot be written"), (".", "folder"), ("a.jpg", "input")]
)
def test_a_bad_output_is_refused_before_the_work(labelled, tmp_path, out, cause):
    original = (labelled / "neoplastic/p0/0.jpg").read_bytes()
    (tmp_path / "a.jpg").write_bytes(original)
    result = run("classify", tmp_path, "--csv", tmp_path / out)
    assert (result.exit_code, result.stdout, cause in result.stderr) == (2, "", True)
    assert (tmp_path / "a.jpg").read_bytes() == original


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux allows such names")
def test_a_name_that_is_not_utf8_costs_no_row(labelled, tmp_path):
    shutil.copy(labelled / "neoplastic/p0/0.jpg", tmp_path / os.fsdecode(b"caf\xe9.jpg"))
    assert run("classify", tmp_path, "--csv", tmp_path / ("long" * 62 + ".csv")).exit_code == 0
    assert read_table(next(tmp_path.glob("*.csv")), ["frame"])[0]["frame"].endswith("caf\\udce9.jpg")
