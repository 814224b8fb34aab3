"""Several readers of one study: where they agree, and what they settle on."""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from napari_polypcad.ct.review.lesions import Lesion, Pair, Sighting, are_parted, grouped, pairs_at_one_place
from napari_polypcad.ct.review.marks import CONSENSUS, Mark, Verdict
from napari_polypcad.ct.review.store import Change, MarkEdit
from napari_polypcad.ct.review.study import Study

Place = tuple[Sighting, ...]
"""All readers' sightings of one place in one acquisition."""


@dataclass(frozen=True, eq=False)
class Comparison:
    """One lesion, with what each reader said of it."""

    places: tuple[Place, ...]
    readers: tuple[str, ...]
    """Of the study."""

    @cached_property
    def _all(self) -> Lesion:
        return Lesion(tuple(sighting for place in self.places for sighting in place))

    def _lesion_of(self, reader: str) -> Lesion | None:
        own = tuple(sighting for sighting in self._all.sightings if sighting.position.reader == reader)
        return Lesion(own) if any(not sighting.mark.is_blank for sighting in own) else None

    @cached_property
    def by_reader(self) -> dict[str, Lesion]:
        """A reader who has no word on it is absent."""
        return {reader: lesion for reader in self.readers if (lesion := self._lesion_of(reader))}

    @property
    def consensus(self) -> Lesion | None:
        lesion = self._lesion_of(CONSENSUS)
        return lesion if lesion and lesion.verdict != Verdict.NONE else None

    @cached_property
    def verdicts(self) -> dict[str, Verdict]:
        """Every reader's; unreviewed for one who has no word on it."""
        return {
            name: _gravest(self.by_reader[name]) if name in self.by_reader else Verdict.NONE for name in self.readers
        }

    @cached_property
    def is_disputed(self) -> bool:
        """Whether verdicts differ, or a polyp is not confirmed by everyone who read its positions."""
        given = set(self.verdicts.values()) - {Verdict.NONE}
        involved = {reader for sighting in self._all.sightings for reader in sighting.position.readers}
        is_missed = Verdict.POLYP in given and any(self.verdicts[reader] == Verdict.NONE for reader in involved)
        return len(given) > 1 or is_missed

    @property
    def agreed(self) -> Verdict | None:
        """The consensus, or else the verdict on which the readers are unanimous."""
        if self.consensus:
            return self.consensus.verdict
        return None if self.is_disputed else next(iter(set(self.verdicts.values()) - {Verdict.NONE}), None)

    @property
    def sightings(self) -> list[Sighting]:
        """One for each place: the consensus's, or else one that is judged."""
        return [_standing_for(place) for place in self.places]

    @property
    def flagged(self) -> bool:
        return self._all.flagged

    @property
    def score(self) -> float | None:
        return self._all.score

    @property
    def size_mm(self) -> float | None:
        """The consensus's caliper, or else the median of the readers' calipers, or else the detector's."""
        if self.consensus and self.consensus.size_source == "caliper":
            return self.consensus.size_mm
        calipers = [lesion.size_mm for lesion in self.by_reader.values() if lesion.size_source == "caliper"]
        return _median(calipers) or self._all.size_mm

    @property
    def segment(self) -> str | None:
        return self._all.segment


def _gravest(lesion: Lesion) -> Verdict:
    """Another reader's pair may bring in a sighting that this one never judged, which takes no verdict away."""
    judged = tuple(sighting for sighting in lesion.sightings if sighting.row.is_judged)
    return Lesion(judged).verdict if judged else Verdict.NONE


def _median(sizes_mm: Iterable[float | None]) -> float | None:
    known = [size for size in sizes_mm if size]
    return statistics.median(known) if known else None


def _standing_for(place: Place) -> Sighting:
    def order(sighting: Sighting) -> tuple[bool, ...]:
        return not sighting.row.is_judged, sighting.position.reader != CONSENSUS, not sighting.mark.features

    return min(place, key=order)


def compare(study: Study) -> list[Comparison]:
    """Match the lesions of all readers by place.

    Returns
    -------
    list of Comparison
        One for each lesion that is listed for anyone. Marks that any reader called one lesion are one here.
    """
    views = [study.as_reader(reader) for reader in (*study.readers, CONSENSUS)]
    sightings = [sighting for view in views for sighting in view.sightings]
    # Readers may take different copies of an acquisition for the original.
    originals = {position.key: position.copy_of for position in views[-1].positions}
    positions = {each: replace(each, copy_of=originals[each.key]) for view in views for each in view.positions}
    alike = {sighting: Sighting(positions[sighting.position], sighting.row) for sighting in sightings}
    at_one_place = pairs_at_one_place(list(alike.values()))
    joined = [
        Pair(alike[lesion.sightings[0]], alike[other])
        for view in views
        for lesion in view.lesions
        for other in lesion.sightings[1:]
    ]
    places = {place[0]: place for place in grouped(list(alike.values()), at_one_place)}
    return [
        Comparison(tuple(places[first] for first in group if first in places), tuple(study.readers))
        for group in grouped(list(alike.values()), [*at_one_place, *joined])
    ]


def _commonest(values: Iterable[Any], otherwise: Any) -> Any:
    given = [value for value in values if value]
    return statistics.mode(given) if given else otherwise


def _joint_mark(place: Place, comparison: Comparison, others: Sequence[Comparison]) -> Mark:
    """The consensus's mark on a place, filled in from what the readers said. It has no verdict yet."""
    standing, marks = _standing_for(place), [sighting.mark for sighting in place]
    own = next((mark for mark in marks if mark.reader == CONSENSUS), None)
    caliper_mm = (own and own.caliper_mm) or _median(mark.caliper_mm for mark in marks if mark.reader != CONSENSUS)
    parted = [
        _standing_for(other).mark.id
        for each in others
        for other in each.places
        if each is not comparison and any(are_parted(mark, sighting.mark) for mark in marks for sighting in other)
    ]
    return standing.mark.changed(
        reader=CONSENSUS,
        caliper_mm=caliper_mm,
        caliper_line_lps_mm=next((m.caliper_line_lps_mm for m in marks if m.caliper_mm == caliper_mm), None),
        reason=_commonest((mark.reason for mark in marks), ""),
        shape=_commonest((mark.shape for mark in marks), ""),
        segment=_commonest((mark.segment for mark in marks), None),
        comment=own.comment if own else "",
        confidence=None,
        unaided_verdict=None,
        partners=[_standing_for(other).mark.id for other in comparison.places if other is not place],
        not_partners=parted,
    )


def _verdict_at(place: Place, comparison: Comparison) -> Verdict:
    if comparison.consensus:
        return comparison.consensus.verdict
    if comparison.is_disputed:
        return Verdict.UNSURE
    # The lesion is agreed on, but one of its sightings may be unreviewed or dismissed.
    given = {sighting.mark.verdict for sighting in place} - {Verdict.NONE}
    return Verdict.UNSURE if len(given) > 1 else next(iter(given), Verdict.NONE)


def agreed_view(study: Study) -> Study:
    """The study as the reader `CONSENSUS` sees it, with unanimous verdicts filled in and disputed ones unsure.

    Training, evaluation and a joint report use this. Its marks are not stored.
    """
    comparisons = compare(study)
    records = {record.key: replace(record, marks={**record.marks, CONSENSUS: {}}) for record in study.records}
    for comparison in comparisons:
        for place in comparison.places:
            mark = _joint_mark(place, comparison, comparisons).changed(verdict=_verdict_at(place, comparison))
            key = _standing_for(place).position.key
            records[key] = records[key].with_mark(mark)
    return replace(study, records=tuple(records.values()), reader=CONSENSUS)


def settling(comparison: Comparison, verdict: Verdict, by: str, caliper_mm: float | None = None) -> list[Change]:
    """The changes that make a verdict the consensus on a lesion. No reader's own word changes.

    Parameters
    ----------
    comparison : Comparison
        The lesion, from `compare`.
    verdict : Verdict
        `Verdict.NONE` takes the consensus back.
    by : str
        Who enters it.
    caliper_mm : float, optional
        The size agreed on. By default it is the median of the readers' calipers.
    """
    changes: list[Change] = []
    for place in comparison.places:
        standing = _standing_for(place)
        fields: dict[str, Any] = {"verdict": verdict, "settled_by": by, "caliper_mm": caliper_mm}
        fields["added"] = standing.mark.added
        fields["partners"] = [_standing_for(other).mark.id for other in comparison.places if other is not place]
        if verdict == Verdict.NONE:
            fields |= {"added": False, "partners": ()}
        changes.append(MarkEdit(standing.position.key, CONSENSUS, standing.mark.unsaid(), fields))
    return changes
