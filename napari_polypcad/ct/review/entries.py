"""The rows of a review: candidates and marks, matched by place."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from napari_polypcad.ct.model.ranking import Candidate
from napari_polypcad.ct.pipeline import Detection
from napari_polypcad.ct.review.marks import Mark, Verdict

_SAME_PLACE_MM = 3.0


@dataclass(frozen=True, eq=False)
class MarkRow:
    """A candidate, a mark, or both. With no candidate, the present settings find nothing at the mark."""

    mark: Mark
    """Blank and not yet stored, until the reader says something."""
    candidate: Candidate | None = None
    rank: int | None = None
    flagged: bool = False

    @property
    def centre_lps_mm(self) -> np.ndarray:
        return np.array((self.candidate or self.mark).centre_lps_mm)

    @property
    def axis_lps(self) -> np.ndarray:
        return np.array((self.candidate or self.mark).axis_lps)

    @property
    def size_mm(self) -> float:
        """Tuning does not change the size of a lesion that the reader has judged."""
        judged = self.mark.verdict != Verdict.NONE
        return self.mark.caliper_mm or (self.mark if judged else self.candidate or self.mark).size_mm

    @property
    def size_source(self) -> str:
        return "caliper" if self.mark.caliper_mm else "not measured" if self.mark.added else "automatic"

    @property
    def score(self) -> float:
        return self.candidate.score if self.candidate else 0.0

    @property
    def is_listed(self) -> bool:
        return self.flagged or not self.mark.is_blank

    @property
    def name(self) -> str:
        return f"#{self.rank}" if self.rank else "added" if self.mark.added else "kept"


def blank_mark(candidate: Candidate) -> Mark:
    """Its id follows from its place, so that two windows on one scan make one mark of one candidate."""
    place = "_".join(f"{value:.2f}" for value in (*candidate.centre_lps_mm, candidate.size_mm))
    return Mark(
        id=f"at_{place}", centre_lps_mm=candidate.centre_lps_mm, axis_lps=candidate.axis_lps, size_mm=candidate.size_mm
    )


def match_by_place(marks: Sequence[Mark], candidates: Sequence[Candidate]) -> dict[int, Mark]:
    """The mark of each candidate that has one, by index; nearest pairs first, and each mark once."""
    if not marks or not candidates:
        return {}
    gaps = cdist([mark.centre_lps_mm for mark in marks], [c.centre_lps_mm for c in candidates])
    own, found = np.array([[mark.size_mm] for mark in marks]), np.array([c.size_mm for c in candidates])
    smaller, larger = np.minimum(own, found), np.maximum(own, found)
    # A dismissal must not spread to something else that turns up nearby, so it has to fit closely.
    is_dismissed = np.array([[mark.verdict == Verdict.FALSE] for mark in marks])
    fits = np.where(
        is_dismissed,
        (gaps < np.maximum(_SAME_PLACE_MM, 0.3 * smaller)) & (larger < 1.5 * smaller + 1),
        gaps < np.maximum(_SAME_PLACE_MM, smaller / 2 + 1),
    )
    matched: dict[int, int] = {}
    # A reader's later word on one place, say in an imported review, comes before an earlier one.
    age = np.argsort(np.argsort([mark.time for mark in marks]))
    for row, column in sorted(
        np.argwhere(fits).tolist(), key=lambda pair: (round(gaps[tuple(pair)], 1), -age[pair[0]])
    ):
        if column not in matched and row not in matched.values():
            matched[column] = row
    return {column: marks[row] for column, row in matched.items()}


def entries_of(detection: Detection | None, stored: dict[str, Mark]) -> list[MarkRow]:
    """Every candidate by rank, then the marks that have none. No mark with a verdict is ever left out."""
    marks = [mark for mark in stored.values() if not mark.is_blank]
    entries, matched = [], {}
    if detection:
        matched = match_by_place(marks, detection.candidates)
        for n, candidate in enumerate(detection.candidates):
            blank = blank_mark(candidate)
            entries.append(
                MarkRow(
                    matched.get(n) or stored.get(blank.id, blank), candidate, n + 1, detection.is_flagged(candidate)
                )
            )
    shown = {entry.mark.id for entry in entries}
    return entries + [MarkRow(mark) for mark in marks if mark.id not in shown]


def came_and_went(before: Sequence[MarkRow], after: Sequence[MarkRow]) -> tuple[list[MarkRow], list[MarkRow]]:
    """The flagged entries that are only in `after`, and those that are only in `before`."""
    old, new = ([entry for entry in side if entry.flagged and entry.candidate] for side in (before, after))
    places = {id(mark): (mark, entry) for entry in old if entry.candidate for mark in [blank_mark(entry.candidate)]}
    matched = match_by_place(
        [mark for mark, _ in places.values()], [entry.candidate for entry in new if entry.candidate]
    )
    stayed = {id(mark) for mark in matched.values()}
    return [entry for n, entry in enumerate(new) if n not in matched], [
        entry for key, (_, entry) in places.items() if key not in stayed
    ]
