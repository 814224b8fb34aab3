"""Stored verdicts as the truth for training and evaluation."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from napari_polypcad.ct.learning.recipes import Truth
from napari_polypcad.ct.reading import ScanSource, find_scans
from napari_polypcad.ct.review import store
from napari_polypcad.ct.review.marks import Verdict
from napari_polypcad.ct.truth import KnownLesion
from napari_polypcad.errors import InputError


def reviewed_truths(sources: Sequence[ScanSource]) -> list[Truth]:
    """For the scans with a verdict among `sources`; with none given, they are read from where they were opened."""
    reviews = store.past_reviews()
    patients = store.patients_of(reviews)
    judged = {review.key: review for review in reviews if any(mark.verdict != Verdict.NONE for mark in review.marks)}
    paths = dict.fromkeys(Path(review.path) for review in judged.values() if review.path and Path(review.path).exists())
    truths = []
    for source in sources or [source for path in paths for source in find_scans(path)]:
        with suppress(InputError):  # what cannot be read now has no review that could be matched with it
            if review := judged.pop(source.read().key, None):
                polyps, unsure = (
                    tuple(
                        KnownLesion(m.centre_lps_mm, m.caliper_mm or m.size_mm, m.shape)
                        for m in review.marks
                        if m.verdict == verdict
                    )
                    for verdict in (Verdict.POLYP, Verdict.UNSURE)
                )
                truths.append(Truth(source, polyps, unsure, patients[review.key]))
    if judged and not sources:
        lost = next(iter(judged.values())).name
        raise InputError(
            f"The reviewed scan {lost} is not where it was opened; name the folders that hold the scans now."
        )
    return truths
