"""Labels on generated frames with given masks, on their way out and back."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image
from pypdf import PdfReader

from napari_polypcad.endoscopy.analysis import Models
from napari_polypcad.endoscopy.batch import Batch
from napari_polypcad.endoscopy.learning.dataset import find_entries
from napari_polypcad.endoscopy.reporting.examination import gather
from napari_polypcad.endoscopy.reporting.features import Decomposition, write_feature_table
from napari_polypcad.endoscopy.reporting.masks import write_training_set
from napari_polypcad.endoscopy.reporting.table import write_lesion_table
from napari_polypcad.endoscopy.review import editing, searches
from napari_polypcad.endoscopy.review.cases import Viewpoint, keep_views, open_case, save_change
from napari_polypcad.endoscopy.review.lesions import Details
from napari_polypcad.endoscopy.review.preferences import Preferences, Visit, save_preferences, visited_paths
from napari_polypcad.endoscopy.review.training import reviewed_entries
from napari_polypcad.endoscopy.sources.finding import Still, find_sources
from napari_polypcad.endoscopy.view.region import Region
from napari_polypcad.storage.tables import read_table
from tests.commands import records, run

pytestmark = pytest.mark.slow


def change(batch, position, *edits, reader="tester"):
    source = batch.sources[position]
    case = open_case(source, searches.search(batch, source, Models()), Viewpoint(reader))
    for edit, *arguments in edits:
        save_change(case, step := case.change_to(edit(case.shown, *arguments)))
        case = case.changed(step)
    keep_views(case)
    return case


def with_disc(review):
    rows, columns = np.indices((480, 640))
    return editing.outlined(review, 0, Region.of(np.hypot(rows - 400, columns - 320) < 18))[0]


@pytest.fixture
def exam(labelled, tmp_path):
    """Four frames: two polyps of different classes; the first of them again; a false mark; and one not reviewed."""
    (folder := tmp_path / "exam").mkdir()
    for path in sorted(labelled.glob("*/p[01]/*.jpg")):
        shutil.copy(path, folder)
    batch = Batch(find_sources([folder])).with_masks(labelled / "masks")
    save_preferences(Preferences(visits=(Visit(visited_paths([folder]), str(labelled / "masks")),)))
    details = Details("A", "sigmoid", 12, "0-Is", None, "=HYPERLINK(1) <b>snared</b>")
    first = [(editing.labelled, 1, "neoplastic"), (editing.described, 1, details)]
    change(batch, 0, *first, (with_disc,), (editing.labelled, 2, "non-neoplastic"))
    change(batch, 1, (editing.labelled, 1, "neoplastic"), (editing.described, 1, Details("a")))
    change(batch, 2, (editing.labelled, 1, "not a polyp"))
    return batch


def test_the_tables_have_every_label_without_a_frame_being_shown(exam, tmp_path):
    examination = gather(exam, Models(), Viewpoint("tester"))
    write_lesion_table(tmp_path / "polyps.csv", examination)
    rows = read_table(tmp_path / "polyps.csv", ["frame"])
    assert [(row["reader_label"], row["outline"], row["reviewed"]) for row in rows] == [
        ("neoplastic", "given", "yes"),
        ("non-neoplastic", "corrected", "yes"),
        ("neoplastic", "given", "yes"),
        ("not a polyp", "given", "yes"),
        ("", "given", "no"),
    ]
    assert all(row["p_neoplastic"] and (row["reader"], row["model"]) == ("tester", Models().name) for row in rows)
    assert "\"'=HYPERLINK" in (tmp_path / "polyps.csv").read_text()
    refused = run("train", "frames", tmp_path / "polyps.csv", "--out", tmp_path / "model.npz")
    assert refused.exit_code == 2 and "Masks for training" in refused.stderr
    write_feature_table(tmp_path / "features.csv", examination, Decomposition())
    features = read_table(tmp_path / "features.csv", ["frame"])
    assert len(features) == 4 and sum(name.endswith(("alpha", "beta")) for name in features[0]) == 3 * 11 * 2
    disc = features[1]  # which looks the same at every angle
    assert all(float(disc[f"gfd_rho_{rho}_phi_{phi}"]) < 0.02 for rho in range(4) for phi in range(1, 9))


def test_masks_and_coco_read_back_to_the_same_outlines(exam, tmp_path):
    examination, out = gather(exam, Models(), Viewpoint("tester")), tmp_path / "out"
    assert write_training_set(out, examination) == 3
    assert [row["label"] for row in read_table(out / "frames.csv", ["label"])] == ["both", "neoplastic", "none"]
    classes = [
        sorted(neoplastic for _, neoplastic in entry.load().polyps) for entry in find_entries(out / "frames.csv")
    ]
    assert classes == [[False, True], [True], []]
    for outlines in (out / "masks", out / "coco.json"):
        again = Batch(find_sources([out / "frames"])).with_masks(outlines)
        for source, case in zip(again.sources, examination.cases, strict=False):
            found = searches.search(again, source, Models())
            assert found.subject == case.search.subject
            assert {each.outlines[0] for each in found.lesions} == {
                each.outlines[0] for each in case.lesions if not each.rejected
            }
    assert json.loads((out / "coco.json").read_text())["info"]["reader"] == "tester"


def test_the_report_lists_each_polyp_once_and_says_what_is_open(exam, tmp_path):
    folder, pdf, page = tmp_path / "exam", tmp_path / "report.pdf", tmp_path / "report.html"
    (record,) = records(run("report", folder, "-o", pdf, "--json"))
    assert [(each["size_mm"], each["segment"], len(each["seen"])) for each in record["findings"]] == [
        (12, "sigmoid", 2),
        (None, None, 1),
    ]
    assert len(record["unreviewed"]) == 1 and "1 of 4 files" in record["limitations"][0]
    pages = PdfReader(pdf).pages
    text = " ".join(" ".join(each.extract_text() for each in pages).split())
    assert "2 polyps: 1 neoplastic, 1 non-neoplastic" in text and "<b>snared</b>" in text and "incomplete" in text
    assert sum(len(each.images) for each in pages) == 6
    assert run("report", folder, "-o", page, "--anonymous").exit_code == 0
    assert not [word for word in ("snared", "tester", ".jpg", "exam<") if word in page.read_text()]
    assert run("report", folder, "-o", tmp_path / "report.dcm").exit_code == 2


def test_a_search_is_kept_until_its_file_or_settings_change(exam, monkeypatch, data_home):
    first = searches.search(exam, exam.sources[0], Models())
    monkeypatch.setattr(Batch, "analyse", None)
    again = searches.search(exam, exam.sources[0], Models())
    assert (again.lesions, again.predictions) == (first.lesions, first.predictions)
    assert not searches.recall(exam, exam.sources[0], Models(sensitivity=0.9)).done
    Image.new("RGB", (640, 480)).save(exam.sources[0].path)
    assert not searches.recall(exam, exam.sources[0], Models()).done
    kept = [data_home / "reviews.sqlite", *data_home.glob("endoscopy-searches/*")]
    assert not any(b".jpg" in path.read_bytes() for path in kept)


def test_training_takes_unanimous_labels_and_histology(exam):
    change(exam, 0, (editing.labelled, 1, "neoplastic"), (editing.labelled, 2, "unsure"), reader="bob")
    change(exam, 1, (editing.described, 1, Details(histology="hyperplastic polyp")))
    change(exam, 2, (editing.labelled, 1, "neoplastic"), reader="bob")
    frames = [entry.load() for entry in reviewed_entries()]
    found = [([neoplastic for _, neoplastic in frame.polyps], frame.outlined) for frame in frames]
    assert found == [([True, None], True), ([False], True), ([], False)]


def test_reviews_overrule_a_table_and_keep_its_patients_apart(labelled, tmp_path):
    """The frames of all patients lie in one folder."""
    (folder := tmp_path / "all").mkdir()
    lines = ["frame,mask,label,group"]
    for row in read_table(labelled / "frames.csv", ["frame"])[:8]:
        lines.append(
            f"{shutil.copy(labelled / row['frame'], folder)},{labelled / row['mask']},{row['label']},{row['group']}"
        )
    (table := tmp_path / "frames.csv").write_text("\n".join(lines))
    batch = Batch([Still(folder / f"{seed}.jpg") for seed in (0, 2, 4)]).with_masks(labelled / "masks")
    for position, label in enumerate(("non-neoplastic", "neoplastic", "neoplastic")):
        change(batch, position, (editing.labelled, 1, label))
    result = run("train", "frames", table, "--reviews", "--out", tmp_path / "model.npz")
    card = json.loads(result.stdout)
    assert (card["groups"], card["polyps"]) == (4, {"neoplastic": 3, "non-neoplastic": 5})
