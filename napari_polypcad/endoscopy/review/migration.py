"""Corrections stored by 0.1.0, which kept each frame as two pictures, of outlines and of classes, for all readers."""

import sqlite3
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from napari_polypcad.endoscopy.classifier import NEOPLASTIC, NON_NEOPLASTIC
from napari_polypcad.endoscopy.review.encoding import pixels_from
from napari_polypcad.endoscopy.review.lesions import CORRECTED, NOT_A_POLYP, Lesion, Review
from napari_polypcad.endoscopy.review.matching import extended, same_lesion
from napari_polypcad.endoscopy.review.rows import write_review
from napari_polypcad.endoscopy.view.region import Region
from napari_polypcad.errors import InputError

_CORRECTIONS = """
SELECT *, substr(frame, 1, instr(frame || ':', ':') - 1) AS subject FROM frame_corrections ORDER BY subject, id
"""
_CLASSES = (None, NON_NEOPLASTIC, NEOPLASTIC)
"""By their value in a picture of classes."""


class _Classes:
    """Each reader's own classes in one frame. A row of 0.1.0 also repeats the classes of the readers before."""

    def __init__(self) -> None:
        self._latest: np.ndarray | int = 0
        self._own: dict[str, np.ndarray] = {}

    def take(self, reader: str, classes: np.ndarray) -> np.ndarray:
        self._own[reader] = np.where(classes != self._latest, classes, self._own.get(reader, 0))
        self._latest = classes
        return self._own[reader]

    def withdraw(self, reader: str) -> None:
        self._own.pop(reader, None)
        self._latest = 0


def _lesions(outlines: np.ndarray, classes: np.ndarray, index: int, numbers_after: int) -> list[Lesion]:
    lesions = []
    for number in np.unique(outlines[outlines > 0]).tolist():
        mask = outlines == number
        votes = np.bincount(classes[mask], minlength=len(_CLASSES))[1:]
        label = _CLASSES[1 + votes.argmax()] if votes.any() else None
        regions, drawn = {index: Region.of(mask)}, frozenset([index])
        lesions.append(Lesion(numbers_after + number, regions, (index,), CORRECTED, drawn=drawn, label=label))
    return lesions


def _migrate_subject(store: sqlite3.Connection, subject: str, rows: Sequence[sqlite3.Row]) -> None:
    reviews: dict[str, Review] = defaultdict(Review)
    classes: dict[int, _Classes] = defaultdict(_Classes)
    for row in rows:
        reader, (_, in_clip, place) = row["reader"], row["frame"].partition(":")
        index, old = int(place or 0), reviews[reader]
        new = old.with_lesions(without=[lesion.number for lesion in old.seen_in(index)])
        if row["outlines"] is None:
            classes[index].withdraw(reader)
            whole_frames = old.whole_frames - {index}
        else:
            try:
                outlines, stated = pixels_from(row["outlines"]), pixels_from(row["classes"])
            except InputError:  # it stays in the old table, and must not lock the reader out of all others
                continue
            # In a clip, later lesions get higher numbers.
            own = _lesions(outlines, classes[index].take(reader, stated), index, new.unused_number - 1)
            new, whole_frames = new.with_lesions(*own), old.whole_frames | {index}
        corrected, is_clip = bool(whole_frames), bool(in_clip)
        is_whole = corrected and not is_clip
        flags = {"accepted": is_whole, "complete": is_whole, "loose": corrected and is_clip}
        reviews[reader] = Review(new.lesions, whole_frames=whole_frames, **flags)
        write_review(store, subject, reader, row["at"], old, reviews[reader])


def migrate_corrections(store: sqlite3.Connection) -> None:
    """Copy every state into `frame_labels`, under the reader who made it and with its time. The old rows stay."""
    rows = store.execute(_CORRECTIONS)
    for subject, own in groupby(rows, lambda row: row["subject"]):
        _migrate_subject(store, subject, list(own))


def joined_to_tracks(review: Review, tracks: Sequence[Lesion]) -> Review:
    """Make a loose review's single frames into lesions of the clip, by the rules of 0.1.0.

    A track takes the latest class given in any of its frames. One with no class, whose outline the reader removed
    from a frame, is not a polyp. An outline that no track covers is a lesion of its own.
    """
    loose, lesions = dict(sorted(review.lesions.items())), []
    for track in tracks:
        pieces = [loose.pop(number) for number, piece in list(loose.items()) if same_lesion(piece, track)]
        outlines = {index: region for piece in pieces for index, region in piece.outlines.items()}
        removed = (review.whole_frames & track.outlines.keys()) - outlines.keys()
        label = next((piece.label for piece in reversed(pieces) if piece.label), NOT_A_POLYP if removed else None)
        if pieces or removed:
            details = pieces[-1].details if pieces else track.details
            own = replace(track, outlines=outlines, drawn=frozenset(outlines), label=label, details=details)
            lesions.append(extended(own, track, track.outlines))
    after = max((track.number for track in tracks), default=0)
    lesions += [replace(piece, number=after + count) for count, piece in enumerate(loose.values(), 1)]
    return Review(whole_frames=review.whole_frames).with_lesions(*lesions)
