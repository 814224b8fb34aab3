"""The rows of a review: the detector's candidates and one reader's marks, matched by place."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.spatial.distance import cdist

from napari_polypcad.ct.model.ranking import Candidate
from napari_polypcad.ct.review.marks import Mark, Verdict

UNMEASURED_EXTENT_MM = 8.0
"""How much room a polyp with no size is given in pictures and in matching. It is never reported."""
CLICK_REACH_MM = 6.0
"""A click farther than this from a candidate's centre does not mean it: beside a large lesion there may be another."""
_SAME_PLACE_MM = 3.0  # tuning moves a candidate's centre by up to about this much
_VOXEL_MM = 1.0
_DISMISSAL_REACH, _DISMISSAL_GROWTH = 0.3, 1.5  # as multiples of the smaller size
_CANDIDATES_IN_MEMORY = 2048

RowKey = tuple[str, str]
"""A scan's key and a mark's id."""


@dataclass(frozen=True, eq=False)
class MarkRow:
    """A candidate, a mark, or both. With no candidate, the present settings find nothing at the mark."""

    scan_key: str
    mark: Mark
    """Blank and not yet stored, until the reader says something."""
    candidate: Candidate | None = None
    rank: int | None = None
    flagged: bool = False
    has_flagged_partner: bool = False
    """Too weak to be flagged, but at the place of a flagged or confirmed mark in another position."""

    @property
    def key(self) -> RowKey:
        return self.scan_key, self.mark.id

    @property
    def _placed(self) -> Candidate | Mark:
        """An added polyp stays where the reader put it."""
        return self.candidate if self.candidate and not self.mark.added else self.mark

    @property
    def centre_lps_mm(self) -> np.ndarray:
        return np.array(self._placed.centre_lps_mm)

    @property
    def axis_lps(self) -> np.ndarray:
        return np.array(self._placed.axis_lps)

    @property
    def is_judged(self) -> bool:
        return self.mark.verdict != Verdict.NONE

    @property
    def size_mm(self) -> float | None:
        """The caliper's, or else the detector's. Tuning does not change the size of what the reader has judged."""
        if self.mark.caliper_mm:
            return self.mark.caliper_mm
        return self.candidate.size_mm if self.candidate and not self.is_judged else self.mark.size_mm

    @property
    def size_source(self) -> str:
        if self.mark.caliper_mm:
            return "caliper"
        return "automatic" if self.size_mm else "not measured"

    @property
    def extent_mm(self) -> float:
        """For framing and drawing, where a number is needed whether or not there is a size."""
        return self.size_mm or (self.candidate.size_mm if self.candidate else UNMEASURED_EXTENT_MM)

    @property
    def score(self) -> float | None:
        return self.candidate.score if self.candidate else None

    @property
    def kind(self) -> str:
        return self.candidate.kind if self.candidate and not self.is_judged else self.mark.kind

    @property
    def is_listed(self) -> bool:
        return self.flagged or self.has_flagged_partner or not self.mark.is_blank

    @property
    def name(self) -> str:
        if self.rank:
            return f"#{self.rank}"
        return "added" if self.mark.added else "kept"


def place_id(centre_lps_mm: Sequence[float], size_mm: float | None) -> str:
    """An id that follows from the place, so that two windows on one scan make one mark of one candidate."""
    return "at_" + "_".join(f"{value:.2f}" for value in (*centre_lps_mm, size_mm or 0))


@lru_cache(_CANDIDATES_IN_MEMORY)
def blank_mark(candidate: Candidate) -> Mark:
    return Mark(
        id=place_id(candidate.centre_lps_mm, candidate.size_mm),
        centre_lps_mm=candidate.centre_lps_mm,
        axis_lps=candidate.axis_lps,
        size_mm=candidate.size_mm,
        kind=candidate.kind,
    )


def gaps_at_one_place(marks: Sequence[Mark], others: Sequence[Mark]) -> np.ndarray:
    """The (marks, others) distances in mm between those that are one place, and infinity for the rest."""
    if not marks or not others:
        return np.zeros((len(marks), len(others)))
    gaps = cdist([mark.centre_lps_mm for mark in marks], [mark.centre_lps_mm for mark in others])
    own, their = (np.array([mark.size_mm or mark.caliper_mm or np.nan for mark in side]) for side in (marks, others))
    # Where one of two has no size, the other's stands for both.
    smaller = np.nan_to_num(np.fmin.outer(own, their), nan=UNMEASURED_EXTENT_MM)
    larger = np.nan_to_num(np.fmax.outer(own, their), nan=UNMEASURED_EXTENT_MM)
    overlap = gaps < np.maximum(_SAME_PLACE_MM, smaller / 2 + _VOXEL_MM)
    # A dismissal must not spread to something else that turns up nearby, so it has to fit closely.
    is_close = gaps < np.maximum(_SAME_PLACE_MM, _DISMISSAL_REACH * smaller)
    is_alike = larger < _DISMISSAL_GROWTH * smaller + _VOXEL_MM
    is_dismissed = np.logical_or.outer(*([mark.verdict == Verdict.FALSE for mark in side] for side in (marks, others)))
    return np.where(np.where(is_dismissed, is_close & is_alike, overlap), gaps, np.inf)


def match_by_place(marks: Sequence[Mark], others: Sequence[Mark]) -> dict[int, int]:
    """For each index of `others` that has one, the index of its mark: nearest first, and each mark once."""
    gaps = gaps_at_one_place(marks, others)
    reach_mm = np.array([CLICK_REACH_MM if mark.added else np.inf for mark in marks])
    pairs = np.argwhere(gaps < reach_mm[:, None]).tolist()
    # Of two marks that are as near, say after an import, the reader's later word comes first.
    pairs.sort(key=lambda pair: marks[pair[0]].time, reverse=True)
    pairs.sort(key=lambda pair: round(gaps[pair[0], pair[1]], 1))
    matched: dict[int, int] = {}
    for own, other in pairs:
        if other not in matched and own not in matched.values():
            matched[other] = own
    return matched


def rows_of(
    scan_key: str, candidates: Sequence[Candidate], flags: Callable[[Candidate], bool], stored: Mapping[str, Mark]
) -> list[MarkRow]:
    """Every candidate by rank, then the marks that have none. No mark that says something is ever left out."""
    marks = [mark for mark in stored.values() if not mark.is_blank or mark.not_partners]
    blanks = [blank_mark(candidate) for candidate in candidates]
    matched = match_by_place(marks, blanks)
    rows = []
    for index, (candidate, blank) in enumerate(zip(candidates, blanks, strict=True)):
        mark = marks[matched[index]] if index in matched else stored.get(blank.id, blank)
        rows.append(MarkRow(scan_key, mark, candidate, index + 1, flags(candidate)))
    shown = {row.mark.id for row in rows}
    return rows + [MarkRow(scan_key, mark) for mark in marks if mark.id not in shown and not mark.is_blank]


def counterparts(before: Sequence[MarkRow], after: Sequence[MarkRow]) -> dict[MarkRow, MarkRow]:
    """For each row of a new search whose candidate the search before found too, the row that it had then."""
    old, new = ({row: blank_mark(row.candidate) for row in rows if row.candidate} for rows in (before, after))
    old_rows, new_rows = list(old), list(new)
    return {new_rows[n]: old_rows[k] for n, k in match_by_place(list(old.values()), list(new.values())).items()}


def came_and_went(before: Sequence[MarkRow], after: Sequence[MarkRow]) -> tuple[list[MarkRow], list[MarkRow]]:
    """The flagged rows that are only in `after`, and those that are only in `before`."""
    old, new = ([row for row in rows if row.flagged] for rows in (before, after))
    stayed = counterparts(old, new)
    return [row for row in new if row not in stayed], [row for row in old if row not in stayed.values()]
