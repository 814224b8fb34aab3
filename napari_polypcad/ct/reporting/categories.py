"""The categories of C-RADS 2023, the CT Colonography Reporting and Data System, and the rule that picks one."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from napari_polypcad.ct.review.lesions import Lesion
from napari_polypcad.ct.review.marks import Verdict

REPORTED_FROM_MM = 6
"""Smaller polyps do not count towards a category."""
LARGE_FROM_MM = 10
MASS_FROM_MM = 30
_MANY_SMALL_POLYPS = 3
BY_SEVERITY = ("C1", "C2a", "C3", "C4")
"""The categories that follow from sizes. C0 and C2b take judgement."""


@dataclass(frozen=True)
class Category:
    meaning: str
    recommendation: str


CATEGORIES = {
    "C0": Category("inadequate study", "Repeat the examination, or use another test."),
    "C1": Category("no polyp of 6 mm or more", "Routine screening in 5 to 10 years."),
    "C2a": Category("one or two polyps of 6 to 9 mm", "CT colonography in 3 years, or colonoscopy."),
    "C2b": Category(
        "mass-like but likely benign diverticular change", "Repeat in 5 years, or within 3 years if uncertain."
    ),
    "C3": Category("a polyp of 10 mm or more, or three or more of 6 to 9 mm", "Colonoscopy."),
    "C4": Category(
        "a mass of 30 mm or more, or one that looks malignant", "Colonoscopy; surgical or oncological referral."
    ),
}
EXTRACOLONIC = {
    "E0": "limited study",
    "E1/E2": "no finding that needs work-up",
    "E3": "work-up may be warranted",
    "E4": "work-up is needed",
}


def whole_mm(size_mm: float) -> int:
    """Round as a reader would: from the tenths that are shown, and halves up, unlike `round`."""
    return math.floor(round(size_mm, 1) + 0.5)


def size_of(lesion: Lesion) -> int | None:
    """In whole millimetres, which is how C-RADS counts; None until it is measured."""
    return None if lesion.size_mm is None else whole_mm(lesion.size_mm)


def is_called_mass(lesion: Lesion) -> bool:
    """Whether the reader calls it a mass, or the detector does and the reader has given no other shape."""
    rows = (sighting.row for sighting in lesion.sightings if sighting.mark.verdict != Verdict.FALSE)
    return any((row.mark.shape or row.kind) == "mass" for row in rows)


def is_mass(lesion: Lesion) -> bool:
    return is_called_mass(lesion) or (size_of(lesion) or 0) >= MASS_FROM_MM


def category_of(sizes_mm: Iterable[int], *, has_mass: bool = False) -> str:
    """The category of a wholly seen colon.

    Parameters
    ----------
    sizes_mm
        The largest diameter of each lesion, in whole millimetres. One seen in two positions counts once.
    has_mass
        Whether one of them is a mass by its look, whatever its size.

    Returns
    -------
    str
        One of `BY_SEVERITY`.
    """
    reported = [size for size in sizes_mm if size >= REPORTED_FROM_MM]
    largest = max(reported, default=0)
    if has_mass or largest >= MASS_FROM_MM:
        return "C4"
    if largest >= LARGE_FROM_MM or len(reported) >= _MANY_SMALL_POLYPS:
        return "C3"
    return "C2a" if reported else "C1"


def confirmed_lesions(lesions: Iterable[Lesion]) -> list[Lesion]:
    """Those that the reader calls polyps: masses first, then from the largest to the unmeasured."""
    confirmed = [lesion for lesion in lesions if lesion.verdict == Verdict.POLYP]
    return sorted(confirmed, key=lambda lesion: (not is_mass(lesion), -(lesion.size_mm or 0), lesion.key))


def open_lesions(lesions: Iterable[Lesion]) -> list[Lesion]:
    """Those that are unreviewed or unsure, largest first.

    A weak candidate that is listed only as another's possible partner adds nothing to that other, and is left out.
    """
    undecided = [
        lesion
        for lesion in lesions
        if lesion.verdict in (Verdict.NONE, Verdict.UNSURE)
        and any(sighting.row.flagged or not sighting.mark.is_blank for sighting in lesion.sightings)
    ]
    return sorted(undecided, key=lambda lesion: (-(lesion.size_mm or 0), lesion.key))
