"""Supine with prone: whether two scans belong together, and which of their marks are one lesion."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from napari_polypcad.ct.colon.linking import Link
from napari_polypcad.ct.review.entries import MarkRow
from napari_polypcad.ct.review.marks import Verdict
from napari_polypcad.ct.review.scan_review import Edit, ScanReview
from napari_polypcad.errors import InputError

PAIR_WITHIN_MM = 50.0
"""Along the colon, after linking. A stalked polyp swings by its stalk's length."""


def objection(one: ScanReview, other: ScanReview) -> str:
    """Why the two scans are not paired until the reader says so; empty if they are."""
    if one.facts.get("partner") == other.scan.key or other.facts.get("partner") == one.scan.key:
        return ""
    if not (one.scan.patient_key and other.scan.patient_key):
        return "The files do not say whether the two scans are of one patient."
    if one.scan.patient_key != other.scan.patient_key:
        return "The two scans name different patients."
    studies = [
        str(reading.scan.headers[0].get("StudyInstanceUID", "")) for reading in (one, other) if reading.scan.headers
    ]
    # Anonymisers give everyone the same name, so the study has to agree too.
    return "" if len(studies) == 2 and studies[0] == studies[1] != "" else "The two scans are from different studies."


def declare_one_patient(one: ScanReview, other: ScanReview) -> None:
    if one.scan.key == other.scan.key:
        raise InputError("These are two copies of one scan.")
    one.set_fact("partner", other.scan.key)
    other.set_fact("partner", one.scan.key)


@dataclass(frozen=True, eq=False)
class Pair:
    own: MarkRow
    other: MarkRow
    confirmed: bool


def confirmed_pairs(own: ScanReview, other: ScanReview) -> list[Pair]:
    partners = {entry.mark.id: entry for entry in other.entries if entry.mark.partner}
    return [
        Pair(entry, partner, True)
        for entry in own.entries
        if (partner := partners.get(entry.mark.partner)) and partner.mark.partner == entry.mark.id
    ]


def pairs(own: ScanReview, other: ScanReview, link: Link) -> list[Pair]:
    """The confirmed pairs, then proposals: near each other along the colon, alike in size, and at least one listed."""
    settled = confirmed_pairs(own, other)
    taken = [entry for pair in settled for entry in (pair.own, pair.other)]
    left, right = (
        [
            e
            for e in reading.entries
            if (e.is_listed or e.score > 0.1) and e not in taken and e.mark.verdict != Verdict.FALSE
        ]
        for reading in (own, other)
    )
    there, here = [other.distance_mm(entry) for entry in right], [link(own.distance_mm(entry)) for entry in left]
    cost = np.full((len(left), len(right)), 1e3)
    for row, column in np.argwhere(np.abs(np.subtract.outer(here, there)) < PAIR_WITHIN_MM):
        a, b = left[row], right[column]
        unlike = abs(np.log((a.size_mm + 2) / (b.size_mm + 2))) / 0.45
        is_broken = b.mark.id in a.mark.not_partners or a.mark.id in b.mark.not_partners
        if unlike < 1 and (a.is_listed or b.is_listed) and not is_broken:
            cost[row, column] = abs(here[row] - there[column]) / PAIR_WITHIN_MM + unlike + abs(a.score - b.score)
    best = zip(*linear_sum_assignment(cost), strict=True)
    return settled + [Pair(left[row], right[column], False) for row, column in best if cost[row, column] < 1e3]


def joining(own: ScanReview, other: ScanReview, pair: Pair) -> list[Edit]:
    return [
        Edit(own, pair.own, {"partner": pair.other.mark.id}),
        Edit(other, pair.other, {"partner": pair.own.mark.id}),
    ]


def breaking(own: ScanReview, other: ScanReview, pair: Pair) -> list[Edit]:
    refused = (*pair.own.mark.not_partners, pair.other.mark.id)
    return [Edit(own, pair.own, {"partner": "", "not_partners": refused}), Edit(other, pair.other, {"partner": ""})]
