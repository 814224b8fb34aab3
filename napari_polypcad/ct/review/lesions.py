"""Lesions: the marks, in one or more positions, that are one thing in the patient."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.optimize import linear_sum_assignment

from napari_polypcad.ct.colon.linking import Link, link_centrelines
from napari_polypcad.ct.review.marks import Mark, Verdict
from napari_polypcad.ct.review.position import PLAUSIBLE_SCORE, Position
from napari_polypcad.ct.review.rows import MarkRow, RowKey, gaps_at_one_place

PAIR_WITHIN_MM = 50.0
"""Along the colon, after linking. One polyp moves by 26 mm on average, and a stalked one by its stalk's length."""
_CANNOT_BE_ONE_MM = 4 * PAIR_WITHIN_MM
"""Two polyps in different segments and this far apart are two without asking."""
_SIZE_SLACK_MM, _MAX_LOG_SIZE_RATIO = 2.0, 0.45  # partners may differ as much as 6 and 10 mm do
_NO_PAIR = 1e3
_LINKS_IN_MEMORY = 8

remembered_link = lru_cache(_LINKS_IN_MEMORY)(link_centrelines)


@dataclass(frozen=True, eq=False)
class Sighting:
    """A row with its position."""

    position: Position
    row: MarkRow

    @property
    def mark(self) -> Mark:
        return self.row.mark

    @property
    def acquisition(self) -> str:
        """The key of the position, or of the one that it is a copy of."""
        return self.position.copy_of or self.position.key

    @property
    def distance_mm(self) -> float | None:
        return self.position.distance_mm(self.row)

    @property
    def segment(self) -> str | None:
        return self.position.segment(self.row)


@dataclass(frozen=True, eq=False)
class Pair:
    first: Sighting
    second: Sighting

    def other(self, row: MarkRow) -> Sighting | None:
        """The sighting that is paired with this row; None if the row is neither."""
        partners = {self.first.row.key: self.second, self.second.row.key: self.first}
        return partners.get(row.key)


@dataclass(frozen=True, eq=False)
class Lesion:
    """Its sightings are in the order of the study's positions, so nothing here depends on what was read first."""

    sightings: tuple[Sighting, ...]

    @property
    def key(self) -> tuple[RowKey, ...]:
        return tuple(sorted(sighting.row.key for sighting in self.sightings))

    @property
    def acquisitions(self) -> set[str]:
        return {sighting.acquisition for sighting in self.sightings}

    @cached_property
    def verdict(self) -> Verdict:
        """The gravest of its sightings'. It is a false positive only when no position is left unreviewed."""
        judged = [sighting for sighting in self.sightings if sighting.row.is_judged]
        given = {sighting.mark.verdict for sighting in judged}
        for verdict in (Verdict.POLYP, Verdict.UNSURE):
            if verdict in given:
                return verdict
        return Verdict.FALSE if {sighting.acquisition for sighting in judged} == self.acquisitions else Verdict.NONE

    @property
    def _telling(self) -> list[Sighting]:
        """A sighting that the reader dismissed says nothing of a lesion that they confirmed elsewhere."""
        standing = [sighting for sighting in self.sightings if sighting.mark.verdict != Verdict.FALSE]
        return standing or list(self.sightings)

    @property
    def _sized(self) -> MarkRow:
        rows = [sighting.row for sighting in self._telling]
        return max(rows, key=lambda row: (row.size_source == "caliper", row.size_mm or 0))

    @property
    def size_mm(self) -> float | None:
        """The largest by caliper, or else the largest by the detector."""
        return self._sized.size_mm

    @property
    def size_source(self) -> str:
        return self._sized.size_source

    @property
    def shape(self) -> str:
        return next((sighting.mark.shape for sighting in self._telling if sighting.mark.shape), "")

    @property
    def kind(self) -> str:
        return "mass" if any(sighting.row.kind == "mass" for sighting in self._telling) else "polyp"

    @property
    def segment(self) -> str | None:
        """The one that the reader set last, or else the first position's estimate that is known."""
        if stated := [sighting.mark for sighting in self.sightings if sighting.mark.segment]:
            return max(stated, key=lambda mark: mark.time).segment
        return next((sighting.segment for sighting in self._telling if sighting.segment), None)

    @property
    def distance_mm(self) -> float | None:
        return next((each.distance_mm for each in self._telling if each.distance_mm is not None), None)

    @property
    def score(self) -> float | None:
        """The highest; where the detector finds nothing now, the one that it gave when the reader judged."""
        scores = [each.mark.score if each.row.score is None else each.row.score for each in self.sightings]
        return max((score for score in scores if score is not None), default=None)

    @property
    def flagged(self) -> bool:
        return any(sighting.row.flagged for sighting in self.sightings)

    @property
    def confidence(self) -> int | None:
        return max((each.mark.confidence for each in self._telling if each.mark.confidence), default=None)


def are_joined(one: Mark, other: Mark) -> bool:
    return one.id in other.partners and other.id in one.partners


def are_parted(one: Mark, other: Mark) -> bool:
    return one.id in other.not_partners or other.id in one.not_partners


def pairs_at_one_place(sightings: Sequence[Sighting]) -> list[Pair]:
    """Marks of one acquisition that cover each other: in a scan and its reformat, say, or by two readers."""
    marks = [sighting.mark for sighting in sightings]
    covering = np.triu(np.isfinite(gaps_at_one_place(marks, marks)), 1)
    pairs = [Pair(sightings[one], sightings[other]) for one, other in np.argwhere(covering)]
    return [pair for pair in pairs if _are_one_place(pair.first, pair.second)]


def _are_one_place(one: Sighting, other: Sighting) -> bool:
    # The detector's own word that two candidates are two stands.
    are_two_candidates = one.position.key == other.position.key and one.row.rank and other.row.rank
    is_kept_apart = (are_two_candidates and one.row.rank != other.row.rank) or are_parted(one.mark, other.mark)
    return one.acquisition == other.acquisition and not is_kept_apart


def joined_pairs(sightings: Sequence[Sighting]) -> list[Pair]:
    """Those that the reader called one lesion."""
    paired = [sighting for sighting in sightings if sighting.mark.partners]
    return [
        Pair(one, other) for n, one in enumerate(paired) for other in paired[:n] if are_joined(one.mark, other.mark)
    ]


def grouped(sightings: Sequence[Sighting], pairs: Iterable[Pair]) -> list[tuple[Sighting, ...]]:
    """The sightings that the pairs connect, in the order given."""
    sets = DisjointSet(sightings)
    for pair in pairs:
        sets.merge(pair.first, pair.second)
    groups: dict[Sighting, list[Sighting]] = {}
    for sighting in sightings:
        groups.setdefault(sets[sighting], []).append(sighting)
    return [tuple(group) for group in groups.values()]


def link_between(one: Position, other: Position) -> Link | None:
    """From stations of one position's centreline to the other's; None unless both detections are in memory."""
    if one.detection and other.detection:
        return remembered_link(one.detection.centreline, other.detection.centreline)
    return None


def gap_along_colon_mm(one: Sighting, other: Sighting) -> float | None:
    here, there = (sighting.position.place(sighting.mark).station_mm for sighting in (one, other))
    if here is None or there is None:
        return None
    link = link_between(one.position, other.position)
    return abs((link(here) if link else here) - there)


def could_be_one(one: Lesion, other: Lesion) -> bool:
    """Whether only the reader can tell: the two were seen in different positions, and not known to be far apart."""
    parted = any(are_parted(a.mark, b.mark) for a in one.sightings for b in other.sightings)
    if parted or one.acquisitions & other.acquisitions:
        return False
    if None in (one.segment, other.segment, one.distance_mm, other.distance_mm) or one.segment == other.segment:
        return True
    gap_mm = gap_along_colon_mm(one.sightings[0], other.sightings[0])
    return gap_mm is None or gap_mm < _CANNOT_BE_ONE_MM


def _mismatch(one: Sighting, other: Sighting) -> float:
    if not (one.row.is_listed or other.row.is_listed) or are_parted(one.mark, other.mark):
        return _NO_PAIR
    gap_mm = gap_along_colon_mm(one, other)
    ratio = (one.row.extent_mm + _SIZE_SLACK_MM) / (other.row.extent_mm + _SIZE_SLACK_MM)
    unlike = abs(np.log(ratio)) / _MAX_LOG_SIZE_RATIO
    if gap_mm is None or gap_mm >= PAIR_WITHIN_MM or unlike >= 1:
        return _NO_PAIR
    return float(gap_mm / PAIR_WITHIN_MM + unlike + abs(_standing(one.row) - _standing(other.row)))


def _standing(row: MarkRow) -> float:
    """A confirmed polyp ranks with the best candidates."""
    return 1.0 if row.mark.verdict == Verdict.POLYP else row.score or 0.0


def proposed_pairs(one: Position, other: Position) -> list[Pair]:
    """The likeliest partners in two positions, one to one: near each other along the colon, and alike in size."""
    sides = [
        [Sighting(position, row) for row in position.rows if row.is_listed or (row.score or 0) >= PLAUSIBLE_SCORE]
        for position in (one, other)
    ]
    taken = {
        sighting
        for pair in joined_pairs([*sides[0], *sides[1]])
        if pair.first.position is not pair.second.position
        for sighting in (pair.first, pair.second)
    }
    left, right = ([s for s in side if s not in taken and s.mark.verdict != Verdict.FALSE] for side in sides)
    cost = np.array([[_mismatch(a, b) for b in right] for a in left]).reshape(len(left), len(right))
    best = zip(*linear_sum_assignment(cost), strict=True)
    return [Pair(left[row], right[column]) for row, column in best if cost[row, column] < _NO_PAIR]
