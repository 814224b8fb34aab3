"""The category that a study's findings suggest.

What is still open can turn out in more ways than one: a mark may be a polyp, two findings may be one. So the
category is worked out for the mildest outcome and for the worst, and is suggested only if the two agree.
"""

from collections import Counter
from dataclasses import dataclass

from scipy.cluster.hierarchy import DisjointSet

from napari_polypcad.ct.reporting.categories import (
    BY_SEVERITY,
    CATEGORIES,
    LARGE_FROM_MM,
    MASS_FROM_MM,
    REPORTED_FROM_MM,
    category_of,
    confirmed_lesions,
    is_called_mass,
    open_lesions,
    size_of,
)
from napari_polypcad.ct.reporting.unseen import rests_on_poor_scans, unseen_segments
from napari_polypcad.ct.reporting.wording import counted, label_of, listed, sentence_case
from napari_polypcad.ct.review.lesions import Lesion
from napari_polypcad.ct.review.study import Study

_SIZE_MARGIN_MM = 2
"""How much larger a mark may prove once it is measured: about twice the detector's mean error."""


@dataclass(frozen=True)
class Suggestion:
    category: str | None
    reason: str
    """Why this category, or what has to be settled before there is one."""


def _as_they_stand(lesions: list[Lesion]) -> str:
    return category_of((size_of(lesion) or 0 for lesion in lesions), has_mass=any(map(is_called_mass, lesions)))


def _groups_that_may_be_one(study: Study, lesions: list[Lesion]) -> list[list[Lesion]]:
    by_row = {sighting.row.key: number for number, lesion in enumerate(lesions) for sighting in lesion.sightings}
    groups = DisjointSet(range(len(lesions)))
    for pair in study.undecided_pairs:
        groups.merge(by_row[pair.first.row.key], by_row[pair.second.row.key])
    return [[lesions[number] for number in group] for group in groups.subsets()]


def _smallest_sizes(group: list[Lesion]) -> list[int]:
    """The fewest and smallest lesions that a group can come down to."""
    # Joining keeps the larger size, except that a caliper's replaces the detector's.
    calipers = [size_of(lesion) or 0 for lesion in group if lesion.size_source == "caliper"]
    sizes, positions = [], Counter[str]()
    for lesion in group:
        own = size_of(lesion) or 0
        size = own if lesion.size_source == "caliper" else min([own, *calipers])
        if size >= REPORTED_FROM_MM:
            sizes.append(size)
            positions.update(lesion.acquisitions)
    # Two lesions in one position are never one.
    return sorted(sizes, reverse=True)[: max(positions.values(), default=0)]


def mildest_category(study: Study) -> str:
    """The category if no open mark is a polyp, and findings that may be one lesion are."""
    confirmed = confirmed_lesions(study.lesions)
    sizes = [size for group in _groups_that_may_be_one(study, confirmed) for size in _smallest_sizes(group)]
    return category_of(sizes, has_mass=any(map(is_called_mass, confirmed)))


def worst_with_open_marks(study: Study) -> str:
    """The category if every open mark is a polyp. No study with an open mark is sure to be C1."""
    confirmed, undecided = confirmed_lesions(study.lesions), open_lesions(study.lesions)
    sizes = [size_of(lesion) or 0 for lesion in confirmed]
    sizes += [(size_of(lesion) or MASS_FROM_MM) + _SIZE_MARGIN_MM for lesion in undecided]
    if undecided and max(sizes) < REPORTED_FROM_MM:
        sizes.append(REPORTED_FROM_MM)
    return category_of(sizes, has_mass=any(map(is_called_mass, confirmed + undecided)))


def _to_settle(study: Study, mildest: str) -> list[str]:
    """What could make the category worse than `mildest`, as things to do."""
    if mildest == BY_SEVERITY[-1]:
        return []
    confirmed = confirmed_lesions(study.lesions)
    steps = [f"search the {label_of(study, each)} scan" for each in study.acquisitions if not each.is_searched]
    if unmeasured := sum(lesion.size_mm is None for lesion in confirmed):
        steps.append(f"measure {counted(unmeasured, 'polyp')} with the caliper")
    if _as_they_stand(confirmed) != mildest:
        steps.append("say whether the polyps confirmed in different positions are the same")
    if worst_with_open_marks(study) != _as_they_stand(confirmed):
        steps.append(f"decide on {counted(len(open_lesions(study.lesions)), 'unreviewed or unsure mark')}")
    if study.doubts and mildest != category_of([LARGE_FROM_MM]):
        steps.append("settle which scans belong to this study")
    return steps


def suggest(study: Study) -> Suggestion:
    """Suggest a C-RADS 2023 category, if nothing that is still open could change it.

    Parameters
    ----------
    study
        As one reader sees it. Positions whose files are out of reach count by what is stored of them.

    Returns
    -------
    Suggestion
        C0, C1, C2a, C3, C4 or None, with the reason. Unseen wall turns C1 and C2a into C0. It leaves C3 and C4,
        since colonoscopy follows those anyway.
    """
    if study.is_own_search:
        return Suggestion(None, "First end your own search, and judge the detector's marks.")
    category = mildest_category(study)
    so_far = "" if category == "C1" else f" The findings so far make it at least {category}."
    if steps := _to_settle(study, category):
        return Suggestion(None, f"First {listed(steps)}.{so_far}")
    if category in ("C1", "C2a") and (unseen := unseen_segments(study)):
        if hidden := [each.segment for each in unseen if each.is_located]:
            return Suggestion("C0", f"No position shows the whole of the {listed(hidden)}.{so_far}")
        missing = listed([each.segment for each in unseen])
        return Suggestion(None, f"First check that the whole colon is there; not identified: {missing}.{so_far}")
    if category in ("C1", "C2a") and rests_on_poor_scans(study):
        return Suggestion(None, f"Judge whether the scans are adequate: see the limitations.{so_far}")
    if category == "C1":
        return Suggestion("C1", "No polyp of 6 mm or more is confirmed. It is C1 only after your own search too.")
    return Suggestion(category, f"{sentence_case(CATEGORIES[category].meaning)}.")
