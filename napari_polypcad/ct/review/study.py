"""A study: one examination of one patient, with its positions and lesions, as one reader sees it."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from napari_polypcad.ct.colon.linking import Link
from napari_polypcad.ct.review import lesions as matching
from napari_polypcad.ct.review.lesions import Lesion, Pair, Sighting
from napari_polypcad.ct.review.marks import Verdict
from napari_polypcad.ct.review.position import Position, ScanData
from napari_polypcad.ct.review.rows import MarkRow
from napari_polypcad.ct.review.store import SHARED, Change, ScanRecord, Statement, applied
from napari_polypcad.ct.review.store.summary import SUMMARY
from napari_polypcad.ct.scan import same_acquisition

PHASE, OWN_SEARCH, WITH_MARKS = "phase", "own search", "with marks"
"""A second reader's fact and its values: first the colon is searched unaided, and then the detector's marks show."""
_POSTURES = ("supine", "prone")


@dataclass(frozen=True, eq=False)
class Study:
    """A snapshot: `after` gives the next one."""

    records: tuple[ScanRecord, ...]
    reader: str
    data: Mapping[str, ScanData] = field(default_factory=dict)
    """By scan key."""
    strays: tuple[ScanRecord, ...] = ()
    """Other scans of the patient, of which nobody knows whether they belong."""

    @property
    def key(self) -> str:
        """The examination's hash if the files give one, and else a scan's key."""
        examinations = [record.examination for record in self.records if record.examination]
        return min(examinations or [record.key for record in self.records])

    @property
    def readers(self) -> list[str]:
        return sorted({reader for record in self.records for reader in record.readers})

    def as_reader(self, reader: str) -> "Study":
        return self if reader == self.reader else replace(self, reader=reader)

    def after(self, changes: Iterable[Change]) -> "Study":
        records = applied({record.key: record for record in self.records}, changes)
        return replace(self, records=tuple(records[record.key] for record in self.records))

    def fact(self, name: str) -> Any:
        """What this reader last stated of the study under that name; None if nothing."""
        stated = [facts[name] for record in self.records if name in (facts := record.facts.get(self.reader, {}))]
        return max(stated, key=lambda fact: fact.time).value if stated else None

    def stating(self, name: str, value: Any) -> list[Change]:
        """The changes that make `value`, which JSON must be able to hold, this reader's fact."""
        return [Statement(record.key, self.reader, name, value) for record in self.records]

    @property
    def is_own_search(self) -> bool:
        return bool(self.fact(PHASE) == OWN_SEARCH)

    @property
    def had_own_search(self) -> bool:
        return self.fact(PHASE) is not None

    @property
    def reading_seconds(self) -> float | None:
        return sum(position.reading_seconds or 0 for position in self.positions) or None

    @cached_property
    def _originals(self) -> dict[str, str]:
        """For each copy or reformat, the key of the scan that stands for it: one that the reader has judged."""
        ranked = sorted(self.records, key=lambda r: (self.reader not in r.readers, not r.readers, r.key))
        originals: dict[str, str] = {}
        for first, second in itertools.combinations(ranked, 2):
            if first.acquisition and second.acquisition and same_acquisition(first.acquisition, second.acquisition):
                originals.setdefault(second.key, originals.get(first.key, first.key))
        return originals

    @cached_property
    def _plain_positions(self) -> list[Position]:
        def order(record: ScanRecord) -> tuple[bool, int, str]:
            place = _POSTURES.index(record.posture) if record.posture in _POSTURES else len(_POSTURES)
            return record.key in self._originals, place, record.key

        return [
            Position(r, self.reader, self.data.get(r.key, ScanData()), self._originals.get(r.key), self.is_own_search)
            for r in sorted(self.records, key=order)
        ]

    @cached_property
    def _plain_proposals(self) -> list[Pair]:
        originals = [position for position in self._plain_positions if not position.copy_of]
        return [pair for two in itertools.combinations(originals, 2) for pair in matching.proposed_pairs(*two)]

    @cached_property
    def positions(self) -> list[Position]:
        """Supine, prone, any others, and then the copies. Those whose files are out of reach are among them."""
        weak = {
            own.row.key
            for pair in self._plain_proposals
            for own, other in itertools.permutations((pair.first, pair.second))
            if not own.row.is_listed and (other.row.flagged or other.mark.verdict == Verdict.POLYP)
        }
        return [
            replace(position, partnered=frozenset(ids))
            if (ids := {mark_id for key, mark_id in weak if key == position.key})
            else position
            for position in self._plain_positions
        ]

    @property
    def acquisitions(self) -> list[Position]:
        """The positions, less the copies."""
        return [position for position in self.positions if not position.copy_of]

    def position(self, key: str) -> Position:
        return next(position for position in self.positions if position.key == key)

    def sighting(self, row: MarkRow) -> Sighting:
        """The row as it is in this snapshot."""
        position = self.position(row.scan_key)
        return Sighting(position, position.row(row.mark.id) or row)

    def link(self, position: Position, other: Position) -> Link | None:
        return matching.link_between(position, other)

    @cached_property
    def proposals(self) -> list[Pair]:
        """The best guesses at pairs that the reader has not settled, one to one."""
        return [Pair(self.sighting(pair.first.row), self.sighting(pair.second.row)) for pair in self._plain_proposals]

    @cached_property
    def sightings(self) -> list[Sighting]:
        """Every listed row. In a copy that the reader has not read there is nothing more to judge."""
        return [
            Sighting(position, row)
            for position in self.positions
            for row in position.rows
            if row.is_listed and (not position.copy_of or not row.mark.is_blank)
        ]

    def lesions_if(self, pairs: Iterable[Pair]) -> list[Lesion]:
        """The lesions, if the reader also joined these of `undecided_pairs`."""
        settled = [*matching.joined_pairs(self.sightings), *matching.pairs_at_one_place(self.sightings)]
        return [Lesion(group) for group in matching.grouped(self.sightings, [*settled, *pairs])]

    @cached_property
    def lesions(self) -> list[Lesion]:
        """Each of `sightings` is in exactly one, whatever its verdict."""
        return self.lesions_if(())

    def lesion_of(self, row: MarkRow) -> Lesion:
        return next((lesion for lesion in self.lesions if row.key in lesion.key), Lesion((self.sighting(row),)))

    @cached_property
    def undecided_pairs(self) -> list[Pair]:
        """Every two confirmed polyps that may be one, and of which the reader has not said. The nearest come first."""
        confirmed = [lesion for lesion in self.lesions if lesion.verdict == Verdict.POLYP]
        pairs = [
            Pair(one.sightings[0], other.sightings[0])
            for one, other in itertools.combinations(confirmed, 2)
            if matching.could_be_one(one, other)
        ]
        return sorted(pairs, key=lambda pair: matching.gap_along_colon_mm(pair.first, pair.second) or 0)

    def question_on(self, row: MarkRow) -> Pair | None:
        """What to ask "Same lesion?" about for this row: its likeliest partner that is not settled yet."""
        lesion = self.lesion_of(row)
        proposed = [other for pair in self.proposals if (other := pair.other(row))]
        undecided = [other for pair in self.undecided_pairs if (other := pair.other(lesion.sightings[0].row))]
        # A confirmed polyp that could count twice comes before a guess among the unreviewed.
        likeliest = [other for other in proposed if other.mark.verdict == Verdict.POLYP]
        others = [other for other in (*likeliest, *undecided, *proposed) if other.row.key not in lesion.key]
        return Pair(self.sighting(row), others[0]) if others else None

    @property
    def doubts(self) -> list[str]:
        """Why the study may not be whole. The sentences name no file, since a file's name may be the patient's."""
        marks = [mark for stray in self.strays for marks in stray.marks.values() for mark in marks.values()]
        if self.reader in self.readers:
            marks = [mark for mark in marks if mark.reader == self.reader]
        if not self.is_own_search and any(mark.verdict == Verdict.POLYP for mark in marks):
            return [
                "A polyp is confirmed in another scan that seems to be of this patient. It is not counted, since the "
                "files do not say whether that scan belongs to this study; open the two together to settle that."
            ]
        return []

    def summarising(self) -> list[Change]:
        """The changes that bring up to date what is stored of each search."""
        summaries = [(position, position.summary()) for position in self._plain_positions]
        return [
            Statement(position.key, SHARED, SUMMARY, value)
            for position, summary in summaries
            if summary and (value := summary.model_dump(mode="json")) != position.record.value(SHARED, SUMMARY)
        ]


def objection(records: Sequence[ScanRecord], groups: Sequence[Sequence[str]]) -> str:
    """Why these scans are not one study until the reader says so, given all studies' keys; empty if they are one."""
    if any({record.key for record in records} <= set(group) for group in groups):
        return ""
    if not all(record.examination for record in records):
        return "The files do not say whether the two scans are of one patient."
    if len({record.patient for record in records}) > 1:
        return "The two scans name different patients."
    return "The two scans are from different studies."
