"""Which parts of the colon's wall no position of a study shows."""

from dataclasses import dataclass, replace

from napari_polypcad.ct.colon.quality import SegmentQuality
from napari_polypcad.ct.colon.segments import SEGMENTS
from napari_polypcad.ct.reporting.wording import label_of
from napari_polypcad.ct.review.position import Position
from napari_polypcad.ct.review.study import Study

_MAY_BE_MISSED, _UNTAGGED_FLUID = "may be missed", "Fluid is untagged"
"""From a scan's notes, which are stored, and so tell even when its files are out of reach."""
_OPPOSITES = ({"supine", "prone"}, {"left decubitus", "right decubitus"})
_MOST_FLUID_IN_OPPOSITES = 0.6
"""Fluid lies on opposite walls in opposite positions, so their shares would have to add up to 1 to hide any wall
in both. Fluid also runs along the colon on turning over; the rest is the margin for that."""


@dataclass(frozen=True)
class UnseenSegment:
    segment: str
    why: str
    """As in `supine: 48 mm collapsed; prone: 25 mm not imaged`."""
    is_located: bool
    """If not, the segment may be well distended, but it could not be told from its neighbours."""


def _turning_over_clears(rows: list[tuple[Position, SegmentQuality]]) -> bool:
    """Whether only untagged fluid hides the segment, and on opposite walls in two positions."""
    under_fluid = {
        position.posture: row.untagged_share for position, row in rows if replace(row, untagged_share=0).is_readable
    }
    return any(
        postures <= under_fluid.keys() and sum(under_fluid[each] for each in postures) <= _MOST_FLUID_IN_OPPOSITES
        for postures in _OPPOSITES
    )


def _has_unmeasured_fluid(position: Position) -> bool:
    """A detection of release 0.1.0 notes untagged fluid, but not how much wall it hides."""
    is_noted = any(note.startswith(_UNTAGGED_FLUID) for note in position.notes)
    return is_noted and not any(row.untagged_share for row in position.quality or ())


def _can_rule_out(position: Position) -> bool:
    return not (_has_unmeasured_fluid(position) or any(_MAY_BE_MISSED in note for note in position.notes))


def rests_on_poor_scans(study: Study) -> bool:
    """Whether some wall is seen only in scans that cannot rule a polyp out, such as those with thick slices."""
    sound = [position for position in study.acquisitions if _can_rule_out(position)]
    return not sound or bool(_unseen_in(study, sound))


def searched_share(position: Position) -> float | None:
    """Of the position's wall, from 0 to 1: what is open, imaged and not under untagged fluid.

    None unless every segment is identified, since it is then not known how much colon there is.
    """
    rows = position.quality
    if not rows or not all(row.is_located and row.length_mm for row in rows) or _has_unmeasured_fluid(position):
        return None
    return round(sum(row.seen_share * row.length_mm for row in rows) / sum(row.length_mm for row in rows), 3)


def unseen_segments(study: Study) -> list[UnseenSegment]:
    """The segments that are collapsed, unimaged, under untagged fluid or not identified in every searched position."""
    return _unseen_in(study, study.acquisitions)


def _unseen_in(study: Study, positions: list[Position]) -> list[UnseenSegment]:
    tables = [(position, position.quality) for position in positions if position.quality]
    unseen = []
    for number, segment in enumerate(SEGMENTS):
        rows = [(position, table[number]) for position, table in tables]
        if not rows or any(row.is_readable for _, row in rows) or _turning_over_clears(rows):
            continue
        why = "; ".join(f"{label_of(study, position)}: {', '.join(row.limitations())}" for position, row in rows)
        unseen.append(UnseenSegment(segment, why, all(row.is_located and row.length_mm > 0 for _, row in rows)))
    return unseen
