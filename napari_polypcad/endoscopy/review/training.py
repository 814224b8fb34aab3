"""Readers' labels as training data, and the classifiers that were adapted to them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from napari_polypcad.endoscopy.classifier import NEOPLASTIC, NON_NEOPLASTIC, FrameModel
from napari_polypcad.endoscopy.learning.dataset import LabelledFrame, ListedFrame
from napari_polypcad.endoscopy.review import store
from napari_polypcad.endoscopy.review.cases import training_frames
from napari_polypcad.endoscopy.review.lesions import NOT_A_POLYP, Lesion, Review
from napari_polypcad.endoscopy.review.matching import same_lesion
from napari_polypcad.endoscopy.view.crop import measurable_mask
from napari_polypcad.endoscopy.view.region import Region
from napari_polypcad.storage.files import unused
from napari_polypcad.storage.home import data_folder, now

_FEWEST_GROUPS = 6  # as `polypcad evaluate frames` needs
_IS_NEOPLASTIC: dict[str | None, bool] = {NEOPLASTIC: True, NON_NEOPLASTIC: False}


def usable_groups(groupings: Mapping[str, bool]) -> set[str]:
    """Which groupings stand for patients, given whether each is a clip's or a folder's.

    With too few to leave any out, a folder is taken for a collection, whose frames are then grouped by their looks.
    """
    return {grouping for grouping, is_clip in groupings.items() if is_clip or len(groupings) >= _FEWEST_GROUPS}


def _places(reviews: Iterable[Review]) -> list[dict[int, Lesion]]:
    """For each place that anybody marked, the lesion of each review that has one there."""
    places: list[dict[int, Lesion]] = []
    for who, review in enumerate(reviews):
        for lesion in review.lesions.values():
            free = (place for place in places if who not in place)
            place = next((each for each in free if any(same_lesion(lesion, other) for other in each.values())), None)
            if place is None:
                places.append(place := {})
            place[who] = lesion
    return places


def _unanimous(reviews: Sequence[Review], index: int) -> tuple[list[tuple[Region, bool | None]], bool]:
    """A frame's polyps, each with its class if all readers agree; and whether all agree on which polyps there are."""
    polyps, agreed = [], any(review.complete or index in review.whole_frames for review in reviews)
    for place in _places(reviews):
        seen = [lesion for lesion in place.values() if index in lesion.outlines]
        labels = {lesion.best_known_label for lesion in place.values()} - {None}
        if not seen or labels == {NOT_A_POLYP}:
            continue
        if NOT_A_POLYP in labels:
            agreed = False
            continue
        drawn_first = sorted(seen, key=lambda lesion: index not in lesion.drawn)
        polyps.append((drawn_first[0].outlines[index], _IS_NEOPLASTIC.get(labels.pop()) if len(labels) == 1 else None))
    return polyps, agreed


def _labelled(key: str, polyps: list[tuple[Region, bool | None]], outlined: bool) -> LabelledFrame:
    view, masks = store.load_view(key), []
    for region, neoplastic in polyps:
        whole = region.mask(tuple(np.maximum(view.frame_shape, region.box[2:])))
        if (mask := measurable_mask(view, whole)) is not None:
            masks.append((mask, neoplastic))
    return LabelledFrame(key, view, masks, outlined)


def reviewed_entries() -> list[ListedFrame]:
    """The reviewed frames of all readers, to train on.

    A polyp has a class only if all who labelled it agree; histology counts before a label given by eye. A frame
    trains outlines only if no outline in it was left unreviewed. The frames of one clip or folder form a group.
    """
    entries, groupings = [], {}
    for subject in store.reviewed_subjects():
        reviews = list(store.load_reviews(subject).values())
        vouched = set().union(*map(training_frames, reviews))
        for index, (key, grouping) in store.kept_views(subject).items():
            is_clip = key != subject
            if index in vouched if is_clip else reviews:
                groupings[grouping] = is_clip
                entries.append(
                    ListedFrame(partial(_labelled, key, *_unanimous(reviews, index)), grouping, stated=False)
                )
    usable = usable_groups(groupings)
    return [entry if entry.group in usable else replace(entry, group="") for entry in entries]


def own_models() -> list[Path]:
    """The classifiers that were retrained in the widget, oldest first."""
    return sorted((data_folder() / "models").glob("endoscopy-*.npz"))


def keep_model(model: FrameModel) -> Path:
    model.save(path := unused(data_folder() / "models" / f"endoscopy-{now()[:16].replace(':', '')}.npz"))
    return path
