"""Corrections that release 0.1.0 stored."""

import json
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from napari_polypcad.endoscopy.clips import Video
from napari_polypcad.endoscopy.pictures import frame_key, read_picture
from napari_polypcad.endoscopy.review import store
from napari_polypcad.endoscopy.review.cases import Viewpoint, open_case
from napari_polypcad.endoscopy.review.encoding import png_of
from napari_polypcad.endoscopy.review.lesions import Lesion
from napari_polypcad.endoscopy.review.searches import Search
from napari_polypcad.endoscopy.review.training import reviewed_entries
from napari_polypcad.endoscopy.sources.finding import Still
from napari_polypcad.endoscopy.view.region import Region


def polyps(review):
    return [
        {"pixels": int(each.outlines[each.key_index].pixels.sum()), "label": each.label}
        for each in review.lesions.values()
    ]


def add_old_row(released, key, reader, outlines, classes):
    with closing(sqlite3.connect(released / "home/reviews.sqlite")) as old, old:
        row = (key, reader, "2026-01-01", png_of(np.uint8(outlines)), png_of(np.uint8(classes)))
        old.execute("INSERT INTO frame_corrections VALUES (NULL, ?, ?, ?, ?, ?)", row)


@pytest.mark.parametrize("on_disk", [False, True])
def test_each_readers_last_state_is_theirs(released, on_disk):
    before = (released / "home/reviews.sqlite").read_bytes()
    if on_disk:
        assert store.readers() == ["first reader", "second reader"]
    states = json.loads((released / "expected.json").read_text())["frames"]
    for (key, reader), state in {(each["key"], each["reader"]): each for each in states}.items():
        review = store.load_reviews(key.partition(":")[0]).get(reader)
        expected = None if state["polyps"] is None else list(state["polyps"].values())
        assert (review and polyps(review)) == expected
    assert ((released / "home/reviews.sqlite").read_bytes() == before) != on_disk


def test_a_removed_outline_does_not_come_back(released):
    path = released / "frames/2.png"
    mark = Lesion(1, {0: Region.of(np.ones((9, 9), bool))}, (0,), "automatic")
    case = open_case(Still(path), Search(frame_key(read_picture(path)), 0.5, (mark,)), Viewpoint("first reader"))
    assert case.lesions == [] and case.done


def test_a_reader_is_not_credited_with_the_classes_of_the_one_before(released):
    add_old_row(released, "frame", "ann", [[1, 0, 2]], [[2, 0, 0]])
    add_old_row(released, "frame", "bob", [[1, 0, 2]], [[2, 0, 1]])
    labels = {
        name: [each.label for each in review.lesions.values()] for name, review in store.load_reviews("frame").items()
    }
    assert labels == {"ann": ["neoplastic", None], "bob": [None, "non-neoplastic"]}


def test_a_clips_corrections_reach_its_tracks_once(released):
    def track(number, indices):
        return Lesion(
            number, dict.fromkeys(indices, Region.of(np.array([[True, False, False]]))), (indices[0],), "automatic"
        )

    for index, outlines, classes in (
        (3, [[1, 0, 0]], [[2, 0, 0]]),
        (1, [[1, 0, 2]], [[1, 0, 2]]),  # the later class counts; the second outline is a missed polyp
        (12, [[0, 0, 0]], [[0, 0, 0]]),
    ):
        add_old_row(released, f"clip:{index}", "ann", outlines, classes)
    found = Search("clip", 0.5, (track(1, range(5)), track(2, range(10, 15)), track(3, range(20, 25))))
    expected = [((0, 4), "non-neoplastic"), ((10, 14), "not a polyp"), ((20, 24), None), ((1, 1), "neoplastic")]
    for _ in range(2):
        case = open_case(Video(released / "frames/clip.mp4"), found, Viewpoint("ann"))
        assert [(lesion.span, lesion.label) for lesion in case.lesions] == expected
    assert not store.load_reviews("clip")["ann"].loose


def test_old_corrections_still_train_unless_the_readers_disagree(released):
    frames = [entry.load() for entry in reviewed_entries()]
    classes = sorted(([neoplastic for _, neoplastic in frame.polyps] for frame in frames), key=str)
    assert classes == [[False], [None, None], [None], []] and all(frame.outlined for frame in frames)
