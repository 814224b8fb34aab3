"""The stages in order, each cached until its settings or an earlier stage's change."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from napari_polypcad.ct.candidates.finding import CandidateTable, find_candidates
from napari_polypcad.ct.candidates.surface import Surface, extract_surface
from napari_polypcad.ct.colon.centreline import Centreline, find_centreline
from napari_polypcad.ct.colon.quality import hidden_stretches
from napari_polypcad.ct.colon.wall import Wall
from napari_polypcad.ct.model.ranking import Candidate, rank
from napari_polypcad.ct.model.scoring import Model, load_model
from napari_polypcad.ct.scan import Scan
from napari_polypcad.ct.segmentation.lumen import Lumen, segment
from napari_polypcad.ct.segmentation.volume import working_volume
from napari_polypcad.ct.settings import DEFAULTS, Settings
from napari_polypcad.ct.smoothing import smooth
from napari_polypcad.progress import Progress, silent

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Detection:
    candidates: list[Candidate]
    """Best first, flagged or not."""
    wall: Wall
    centreline: Centreline
    lumen_ml: float
    notes: tuple[str, ...]
    settings: Settings
    model_name: str
    model_fingerprint: str
    seconds: dict[str, float]
    """By stage, for those that ran."""

    def is_flagged(self, candidate: Candidate) -> bool:
        return self.settings.operating_point.flags(candidate.score, candidate.size_mm)


class Pipeline:
    """Detection on one scan. Run it from one thread at a time."""

    def __init__(self, scan: Scan) -> None:
        self.scan = scan
        self._cache: dict[str, tuple[object, Any]] = {}
        self._seconds: dict[str, float] = {}
        self._wall: Wall | None = None

    def _stage(self, name: str, key: object, compute: Callable[[], Result]) -> Result:
        cached = self._cache.pop(name, None)
        if cached is None or cached[0] != key:
            del cached  # freed before its successor is made
            started = time.perf_counter()
            cached = key, compute()
            self._seconds[name] = time.perf_counter() - started
        self._cache[name] = cached
        return cached[1]

    def lumen(self, settings: Settings = DEFAULTS, progress: Progress = silent) -> Lumen:
        progress("Segmenting", 0.0)
        return self._stage(
            "segment", settings.lumen, lambda: segment(working_volume(self.scan), settings.lumen, progress)
        )

    def bumps(
        self, settings: Settings = DEFAULTS, progress: Progress = silent
    ) -> tuple[Lumen, np.ndarray, Surface, CandidateTable]:
        """Every stage's result up to the one that needs a model."""
        keys = (settings.lumen, settings.smoothing, settings.surface, settings.bumps)
        lumen = self.lumen(settings, progress)
        field = self._stage("smooth", keys[:2], lambda: smooth(lumen.field, settings.smoothing, progress))
        surface = self._stage("mesh", keys[:3], lambda: extract_surface(field, lumen.seen, settings.surface, progress))
        bumps = self._stage("describe", keys, lambda: find_candidates(lumen, field, surface, settings.bumps, progress))
        return lumen, field, surface, bumps

    def run(self, settings: Settings = DEFAULTS, model: Model | None = None, progress: Progress = silent) -> Detection:
        scorer = model or load_model()
        self._seconds = {}
        lumen = self.lumen(settings, progress)
        # Tracing uses one core, and fills the gaps that the other stages leave.
        with ThreadPoolExecutor(1) as beside:
            tracing = beside.submit(self._stage, "centreline", settings.lumen, lambda: find_centreline(lumen))
            _, field, surface, bumps = self.bumps(settings, progress)
            centreline = tracing.result()
        candidates = self._stage("rank", (bumps, scorer.fingerprint), lambda: rank(bumps, surface, lumen.grid, scorer))
        if self._wall is None or self._wall.field is not field or self._wall.iso_level != surface.iso_level:
            self._wall = Wall(field, lumen.seen, lumen.grid, surface.iso_level)
        notes = self.scan.notes + lumen.notes + hidden_stretches(centreline) + centreline.doubts
        return Detection(
            candidates,
            self._wall,
            centreline,
            lumen.volume_ml,
            notes,
            settings,
            scorer.name,
            scorer.fingerprint,
            self._seconds,
        )


def detect(
    scan: Scan, settings: Settings = DEFAULTS, model: Model | None = None, progress: Progress = silent
) -> Detection:
    """Find and rank polyp candidates in one scan."""
    return Pipeline(scan).run(settings, model, progress)
