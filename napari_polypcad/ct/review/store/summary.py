"""What is kept of a search, so that a position counts in its study without its files and its cached detection."""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np
from pydantic import BaseModel, ConfigDict

from napari_polypcad.ct.colon.quality import SegmentQuality
from napari_polypcad.ct.model.ranking import Candidate, Kind
from napari_polypcad.ct.scan import Triple

SUMMARY = "summary"
"""The name of the shared fact."""
_CANDIDATES_IN_MEMORY = 1024


class Place(BaseModel):
    """Where a mark lies in the colon."""

    model_config = ConfigDict(frozen=True)

    station_mm: float | None = None
    """Along the traced route, for sorting and linking. It is not shown, since the route may skip part of the colon."""
    distance_mm: float | None = None
    """From the rectum."""
    segment: str | None = None
    slice_number: int | None = None


class KeptCandidate(BaseModel):
    model_config = ConfigDict(frozen=True)

    centre_lps_mm: Triple
    axis_lps: Triple
    size_mm: float
    score: float
    kind: Kind


@lru_cache(_CANDIDATES_IN_MEMORY)
def _as_candidate(kept: KeptCandidate) -> Candidate:
    nothing = np.empty((0, 3))
    return Candidate(**dict(kept), features={}, histograms=nothing, patch_lps_mm=nothing, ring_lps_mm=nothing)


class Summary(BaseModel):
    model_config = ConfigDict(frozen=True)

    best: list[KeptCandidate]
    """The first candidates by rank, down to the last that a reader may have listed."""
    places: dict[str, Place]
    """By mark id: of those candidates, and of every reader's marks."""
    quality: list[SegmentQuality]
    notes: tuple[str, ...]
    model_name: str
    min_score: float
    """The detection's own operating point."""

    @property
    def candidates(self) -> list[Candidate]:
        return [_as_candidate(kept) for kept in self.best]


def kept_candidates(candidates: Iterable[Candidate]) -> list[KeptCandidate]:
    return [KeptCandidate.model_validate(candidate, from_attributes=True) for candidate in candidates]
