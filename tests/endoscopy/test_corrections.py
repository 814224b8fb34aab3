from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_polypcad.endoscopy.analysis import Models
from napari_polypcad.endoscopy.batch import Batch
from napari_polypcad.endoscopy.clips import Video
from napari_polypcad.endoscopy.learning.dataset import find_entries
from napari_polypcad.endoscopy.learning.polyp_table import measure_polyps
from napari_polypcad.endoscopy.review import corrections as frames
from napari_polypcad.endoscopy.review.corrections import Correction, load_correction, review_frame, save_correction
from napari_polypcad.endoscopy.sources.finding import Still
from napari_polypcad.endoscopy.video.search import analyse_clip
from napari_polypcad.endoscopy.view.field import find_view
from napari_polypcad.errors import InputError


def correct(source, index, change):
    frame = review_frame(Batch(), source, index, frames.read_frame(source, index), Models())
    save_correction(frame.key, source, frame.analysis.view, change(Correction.of(frame.analysis.outlines)))


@pytest.fixture(scope="module")
def view(adenoma):
    return find_view(adenoma[0])


@given(st.lists(st.tuples(st.sampled_from("ab"), st.sampled_from([None, "neoplastic", "non-neoplastic"])), max_size=5))
def test_the_latest_correction_counts(view, steps):
    for key, label in steps:
        save_correction(
            key, Still(Path("a.png")), view, label and Correction.of(np.eye(4, dtype=np.uint8)).with_label(1, label)
        )
    for key, label in dict(steps).items():
        stored = load_correction(key)
        assert (stored and stored.label(1)) == label


def test_a_class_stays_with_its_place():
    outlines = np.repeat(np.uint8([[1, 0, 2]]), 4, axis=1)
    classes = Correction.of(outlines).with_label(2, "neoplastic").classes
    redrawn = Correction(np.uint8([[2, 2, 0, 0, 0, 1, 1, 1, 1, 1, 0, 0]]), classes)
    assert (redrawn.label(1), redrawn.label(2)) == ("neoplastic", None)


def test_corrections_overrule_the_table_in_training_and_hold_no_name(labelled, data_home):
    correct(Still(labelled / "neoplastic/p0/0.jpg"), 0, lambda found: found.with_label(1, "non-neoplastic"))
    table = measure_polyps([*find_entries(labelled / "frames.csv")[:3], *frames.reviewed_entries()])
    assert table.neoplastic.tolist() == [False, True, False]
    assert table.group[0] == table.group[2] != table.group[1]
    assert b"0.jpg" not in (data_home / "reviews.sqlite").read_bytes()


def test_corrections_to_frames_reach_the_clips_polyps(clip_path):
    clip = Video(clip_path)
    analysis, missed = analyse_clip(clip, every=3), np.zeros((480, 640), np.uint8)
    missed[200:240, 300:340] = 1
    correct(clip, 3, lambda found: found.with_label(1, "non-neoplastic"))
    correct(clip, 45, lambda found: Correction.of(found.outlines * 0))
    correct(clip, 20, lambda _: Correction.of(missed).with_label(1, "neoplastic"))
    rows = [row for row in frames.reviewed_clip_rows(clip, analysis, Models()) if row.reader_label]
    assert [(row.from_s, row.reader_label) for row in rows if "briefly" not in row.notes] == [
        (0, "non-neoplastic"),
        (1.68, "not a polyp"),
        (0.8, "neoplastic"),
    ]


def test_a_damaged_store_is_reported_and_left_alone(data_home, view):
    data_home.mkdir()
    (path := data_home / "reviews.sqlite").write_bytes(b"not a database" * 100)
    with pytest.raises(InputError, match="review store"):
        save_correction("a", Still(Path("a.png")), view, None)
    assert path.read_bytes() == b"not a database" * 100
