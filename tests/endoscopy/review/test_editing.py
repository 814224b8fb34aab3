"""The review model, on drawn shapes. No network runs here."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_polypcad.endoscopy.review import editing, store
from napari_polypcad.endoscopy.review.cases import Case, Viewpoint, open_case, save_change
from napari_polypcad.endoscopy.review.lesions import LABELS, Details, Lesion, Review
from napari_polypcad.endoscopy.review.searches import Search
from napari_polypcad.endoscopy.sources.finding import Still
from napari_polypcad.endoscopy.view.region import Region
from napari_polypcad.errors import InputError

SHAPE = (100, 200)


def square(column, side=20, row=10):
    mask = np.zeros(SHAPE, bool)
    mask[row : row + side, column : column + side] = True
    return Region.of(mask)


def track(number, column, indices=(0,)):
    """Later frames are better views."""
    merits = {index: float(index) for index in indices}
    return Lesion(number, dict.fromkeys(indices, square(column)), tuple(indices)[::-1][:5], "automatic", merits)


def window(*lesions, reader="ann", blinded=False):
    found = Search("subject", 0.5, lesions or (track(1, 10), track(2, 60)))
    return open_case(Still(Path("a.png")), found, Viewpoint(reader, blinded=blinded))


def saved(case, edit, *arguments):
    """The window after a step, which has not seen what other windows stored."""
    change = case.change_to(edit(case.shown, *arguments))
    save_change(case, change)
    return case.changed(change)


def summary(case):
    return {
        lesion.number: (lesion.label, lesion.origin, lesion.outlines[lesion.key_index].box[1])
        for lesion in case.lesions
    }


def test_a_stale_window_adds_to_another_windows_work():
    first, second = window(), window()
    first = saved(first, lambda review: editing.outlined(review, 0, square(14))[0])
    saved(first, lambda review: editing.outlined(review, 0, square(110))[0])
    second = saved(second, editing.labelled, 1, "neoplastic")
    second = saved(second, lambda review: editing.outlined(review, 0, square(160))[0])
    saved(second, editing.labelled, 3, "unsure")
    assert summary(window()) == {
        1: ("neoplastic", "corrected", 14),
        2: (None, "automatic", 60),
        3: (None, "corrected", 110),
        4: ("unsure", "corrected", 160),
    }


def test_a_label_belongs_to_its_reader():
    saved(window(), editing.labelled, 1, "neoplastic")
    saved(window(), lambda review: editing.outlined(review, 0, square(110))[0])
    bob = saved(window(reader="bob"), editing.labelled, 1, "not a polyp")
    saved(bob, lambda _: Review())
    saved(window(reader="bob"), editing.labelled, 1, "unsure")
    ann, bob, blinded = window(), window(reader="bob"), window(reader="bob", blinded=True)
    assert [lesion.label for lesion in ann.lesions] == ["neoplastic", None, None]
    assert ann.others_labels(ann.lesions[0]) == {"bob": "unsure"}
    assert [lesion.touched for lesion in bob.lesions] == [True, False, False]
    assert len(blinded.lesions) == 2 and blinded.others_labels(blinded.lesions[0]) == {}


def test_labels_stay_with_their_place_when_the_model_changes():
    saved(saved(window(), editing.labelled, 1, "not a polyp"), editing.labelled, 2, "neoplastic")
    assert window().done
    later = window(track(1, 63), track(2, 110), track(3, 12))
    assert summary(later) == {
        1: ("not a polyp", "automatic", 10),
        2: ("neoplastic", "automatic", 60),
        3: (None, "automatic", 110),
    }
    assert not later.done


def test_a_short_rejection_does_not_hide_a_long_track():
    saved(window(track(1, 10, range(3))), editing.labelled, 1, "not a polyp")
    rejected, rest = window(track(1, 10, range(30))).lesions
    assert (rejected.span, rest.span, rest.label) == ((0, 2), (3, 29), None)


def test_a_box_replaces_the_outline_in_its_place_and_the_model_does_not_bring_it_back():
    case = saved(window(), editing.labelled, 1, "neoplastic")
    saved(case, lambda review: editing.outlined(review, 0, square(16, side=8, row=14))[0])
    assert summary(window()) == {1: ("neoplastic", "corrected", 16), 2: (None, "automatic", 60)}


def test_painting_touches_only_what_was_painted():
    case = window(track(1, 10), track(2, 60), track(3, 110))
    numbers = case.shown.numbers(0, SHAPE)
    numbers[:, 66:68] = 0  # cuts the second in two
    numbers[numbers == 3] = 0
    assert summary(saved(case, editing.painted, 0, numbers)) == {
        1: (None, "automatic", 10),
        2: (None, "corrected", 68),
        3: ("not a polyp", "automatic", 110),
        4: (None, "corrected", 60),
    }


def test_tracks_are_split_merged_and_keyed():
    tracks = (track(1, 10, range(10)), track(2, 60, range(20, 30)))
    case = saved(window(*tracks), editing.labelled, 1, "neoplastic")
    case = saved(case, editing.split, 1, 4)
    assert [(each.span, each.label, each.key_index) for each in window(*tracks).lesions] == [
        ((0, 3), None, 3),
        ((20, 29), None, 29),
        ((4, 9), "neoplastic", 9),
    ]
    with pytest.raises(InputError, match="differ in label"):
        editing.merged(editing.labelled(case.shown, 2, "unsure"), 2, 3)
    case = saved(saved(case, editing.described, 2, Details(size_mm=7)), editing.merged, 3, 2)
    saved(case, editing.with_key_frame, 2, 5)
    _, merged = window(*tracks).lesions
    assert (merged.span, merged.label, merged.details.size_mm, merged.key_index) == ((4, 29), "neoplastic", 7, 5)


def test_an_erased_frame_stays_erased_and_a_redrawn_one_is_classified():
    case = window(track(1, 10, range(10)))
    case = saved(case, editing.painted, 9, np.zeros(SHAPE, np.uint16))
    saved(case, editing.reshaped, 1, 0, square(12))
    (lesion,) = window(track(1, 10, range(10))).lesions
    assert lesion.span == (0, 8) and (0, square(12)) in lesion.classified_from


NUMBER = st.integers(0, 5)
STEPS = st.one_of(
    st.tuples(st.just("label"), NUMBER, st.sampled_from([None, *LABELS])),
    st.tuples(st.just("outline"), st.integers(0, 7), st.integers(0, 180)),
    st.tuples(st.sampled_from(["split", "merge", "key", "erase", "reset"]), NUMBER, st.integers(0, 7)),
)


def edited(review, kind, first, second):
    numbers = list(review.lesions)
    number = numbers[first % len(numbers)]
    match kind:
        case "label":
            return editing.labelled(review, number, second)
        case "outline":
            return editing.outlined(review, first, square(second))[0]
        case "split":
            return editing.split(review, number, second)
        case "merge":
            other = numbers[second % len(numbers)]
            return review if other == number else editing.merged(review, number, other)
        case "key":
            return editing.with_key_frame(review, number, second)
        case "erase":
            return editing.painted(review, second, np.zeros(SHAPE, np.uint16))
    return Review()


@settings(max_examples=150)
@given(st.lists(STEPS, max_size=6))
def test_any_steps_are_undone_and_redone_exactly(steps):
    found = Search("subject", 0.5, (track(1, 10, range(6)), track(2, 60, range(2, 8))))
    cases, changes = [Case(Still(Path("a.png")), found, Viewpoint("ann"))], []
    for step in steps:
        with suppress(InputError):
            changes.append(cases[-1].change_to(edited(cases[-1].shown, *step)))
            cases.append(cases[-1].changed(changes[-1]))
    case = cases[-1]
    for change, expected in zip(changes[::-1], cases[-2::-1], strict=True):
        assert (case := case.changed(change.reversed)).shown == expected.shown
    for change, expected in zip(changes, cases[1:], strict=True):
        assert (case := case.changed(change)).shown == expected.shown


def test_everything_about_a_lesion_is_stored():
    details = Details("jar A", "sigmoid", 7.5, "0-IIa", "tubular adenoma", "'); DROP TABLE frame_labels; -- größer")
    lesion = replace(
        track(3, 10, range(4)), doubt="brief", drawn=frozenset([1, 9]), arranged=True, label="unsure", details=details
    )
    review = Review({3: lesion}, accepted=True, complete=True)
    store.update_review("subject", "ann", lambda _: review)
    assert store.load_reviews("subject") == {"ann": review}


def test_a_damaged_store_is_reported_and_left_alone(data_home):
    data_home.mkdir()
    (path := data_home / "reviews.sqlite").write_bytes(b"not a database" * 100)
    with pytest.raises(InputError, match="review store"):
        store.update_review("subject", "ann", lambda review: review)
    assert path.read_bytes() == b"not a database" * 100
