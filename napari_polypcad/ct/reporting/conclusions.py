"""What a reader concludes of a whole study. A confirmed category holds only while what it rested on stands."""

import hashlib
import itertools
import json
from dataclasses import asdict, dataclass
from typing import Any

from napari_polypcad.ct.reporting.categories import (
    BY_SEVERITY,
    CATEGORIES,
    confirmed_lesions,
    is_mass,
    open_lesions,
    size_of,
)
from napari_polypcad.ct.reporting.suggestion import mildest_category, worst_with_open_marks
from napari_polypcad.ct.reporting.unseen import unseen_segments
from napari_polypcad.ct.review.lesions import are_parted
from napari_polypcad.ct.review.marks import Verdict
from napari_polypcad.ct.review.position import BORDERS
from napari_polypcad.ct.review.store import SHARED
from napari_polypcad.ct.review.study import Study
from napari_polypcad.errors import InputError
from napari_polypcad.storage.home import now

CATEGORY, EXTRACOLONIC_FINDINGS, IMPRESSION = "category", "extracolonic", "impression"
"""The names of the reader's facts about a study."""
_PLACEHOLDER_SIZE_MM = 6
"""What version 0.1.0 took an unmeasured polyp's size to be."""


@dataclass(frozen=True)
class Confirmation:
    category: str
    reader: str
    time: str


@dataclass(frozen=True)
class Extracolonic:
    """Findings outside the colon."""

    category: str | None = None
    text: str = ""

    def as_fact(self) -> dict[str, Any]:
        return asdict(self)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _basis(study: Study) -> str:
    """A fingerprint of all that a category rests on, which is the same with or without the study's files."""
    confirmed = confirmed_lesions(study.lesions)
    findings = [(lesion.key, size_of(lesion), lesion.shape, is_mass(lesion), lesion.segment) for lesion in confirmed]
    marks = [sighting.mark for lesion in confirmed for sighting in lesion.sightings]
    basis = {
        "positions": sorted((position.key, position.is_searched) for position in study.acquisitions),
        "findings": sorted(findings),
        "open marks": sorted((lesion.key, lesion.verdict) for lesion in open_lesions(study.lesions)),
        "called different": sorted((a.id, b.id) for a, b in itertools.permutations(marks, 2) if are_parted(a, b)),
        "unseen": [each.segment for each in unseen_segments(study)],
        "doubts": len(study.doubts),
        "own search": study.is_own_search,
    }
    return _digest(json.dumps(basis))


def _stands_from_first_release(study: Study, fact: dict[str, Any]) -> bool:
    """Version 0.1.0 fingerprinted the scans, findings and unsure marks. The rest is checked as it is now."""
    confirmed = confirmed_lesions(study.lesions)
    lesions = sorted(
        (sorted(sighting.row.mark.id for sighting in lesion.sightings), size_of(lesion) or _PLACEHOLDER_SIZE_MM)
        for lesion in confirmed
    )
    open_marks = [sighting.row.mark for lesion in open_lesions(study.lesions) for sighting in lesion.sightings]
    unsure = sorted(mark.id for mark in open_marks if mark.verdict == Verdict.UNSURE)
    state = sorted(position.key for position in study.acquisitions), lesions, unsure
    if fact.get("findings") != _digest(repr(state)):
        return False
    has_new_segment = any(sighting.row.mark.segment for lesion in confirmed for sighting in lesion.sightings)
    # Borders that 0.1.0 stored before the confirmation have no time.
    borders = [record.facts.get(SHARED, {}).get(BORDERS) for record in study.records]
    if has_new_segment or any(fact and fact.time for fact in borders):
        return False
    category = fact["category"] if fact["category"] in BY_SEVERITY else mildest_category(study)
    could_be_worse = BY_SEVERITY.index(worst_with_open_marks(study)) > BY_SEVERITY.index(category)
    return not (could_be_worse and any(mark.verdict == Verdict.NONE for mark in open_marks))


def confirming(study: Study, category: str, reader: str | None = None) -> dict[str, str]:
    """The fact to store as `CATEGORY`. `reader` signs it; by default the one whose view `study` is."""
    if category not in CATEGORIES:
        raise InputError(f"The category must be one of {', '.join(CATEGORIES)}.")
    return {"category": category, "reader": reader or study.reader, "time": now(), "basis": _basis(study)}


def last_confirmation(study: Study) -> Confirmation | None:
    """What the reader last confirmed, whether or not it still holds."""
    fact = study.fact(CATEGORY)
    return Confirmation(fact["category"], fact["reader"], fact["time"]) if fact else None


def standing_confirmation(study: Study) -> Confirmation | None:
    """The reader's category, unless the positions, findings, segments, open marks or unseen wall have changed."""
    if not (fact := study.fact(CATEGORY)):
        return None
    stands = fact["basis"] == _basis(study) if "basis" in fact else _stands_from_first_release(study, fact)
    return last_confirmation(study) if stands else None


def extracolonic_of(study: Study) -> Extracolonic:
    return Extracolonic(**(study.fact(EXTRACOLONIC_FINDINGS) or {}))
