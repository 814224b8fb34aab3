"""The stages in order, each cached until its settings or an earlier stage's change."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from napari_polypcad.ct.candidates.finding import CandidateTable, find_candidates
from napari_polypcad.ct.candidates.surface import Surface, extract_surface
from napari_polypcad.ct.colon.centreline import Centreline
from napari_polypcad.ct.colon.quality import hidden_stretches
from napari_polypcad.ct.colon.wall import Wall
from napari_polypcad.ct.masses import Mass, find_centreline_and_masses
from napari_polypcad.ct.model.ranking import Candidate, rank, with_masses
from napari_polypcad.ct.model.scoring import Model, load_model
from napari_polypcad.ct.scan import Scan
from napari_polypcad.ct.segmentation.lumen import Lumen, segment
from napari_polypcad.ct.segmentation.pockets import GasMap
from napari_polypcad.ct.segmentation.volume import working_volume
from napari_polypcad.ct.settings import DEFAULTS, Settings
from napari_polypcad.ct.smoothing import smooth
from napari_polypcad.progress import Progress, silent

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Detection:
    """Everything that was found in one scan."""

    candidates: list[Candidate]
    """Best first, flagged or not."""
    wall: Wall
    centreline: Centreline
    lumen_ml: float
    notes: tuple[str, ...]
    """What the reader must know, such as stretches that were not searched."""
    settings: Settings
    model_name: str
    model_fingerprint: str
    seconds: dict[str, float]
    """By stage, for those that ran."""
    gas: GasMap | None = None
    """The pockets of gas that were searched, and those that were left out."""

    def is_flagged(self, candidate: Candidate) -> bool:
        """Whether the candidate reaches the operating point's score and size."""
        return self.settings.operating_point.flags(candidate.score, candidate.size_mm)


class Pipeline:
    """Detection on one scan, which keeps each stage's result for the next run. Use it from one thread at a time.

    Parameters
    ----------
    scan : Scan
    """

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
        """Run the first stage alone: the colon's gas and tagged fluid, on a 1 mm grid."""
        progress("Segmenting", 0.0)
        return self._stage(
            "segment", settings.lumen, lambda: segment(working_volume(self.scan), settings.lumen, progress)
        )

    def unscored(
        self, settings: Settings = DEFAULTS, progress: Progress = silent
    ) -> tuple[Lumen, np.ndarray, Surface, CandidateTable]:
        """Run the stages that need no model: the lumen, its smoothed field, the wall, and the candidates on it."""
        keys = (settings.lumen, settings.smoothing, settings.surface, settings.bumps)
        lumen = self.lumen(settings, progress)
        field = self._stage("smooth", keys[:2], lambda: smooth(lumen.field, settings.smoothing, progress))
        surface = self._stage("mesh", keys[:3], lambda: extract_surface(field, lumen.seen, settings.surface, progress))
        table = self._stage("describe", keys, lambda: find_candidates(lumen, field, surface, settings.bumps, progress))
        return lumen, field, surface, table

    def _colon_and_masses(self, settings: Settings, lumen: Lumen) -> tuple[Centreline, list[Mass]]:
        return self._stage("centreline", settings.lumen, lambda: find_centreline_and_masses(self.scan, lumen))

    def run(self, settings: Settings = DEFAULTS, model: Model | None = None, progress: Progress = silent) -> Detection:
        """Find and rank the candidates, running only the stages that a change since the last run affects.

        The method is that of Fiori, Musé and Sapiro, "A Complete System for Candidate Polyps Detection in Virtual
        Colonoscopy", with the departures in docs/ct-method.md.

        Parameters
        ----------
        settings : Settings, optional
        model : Model, optional
            From `load_model`; the shipped default if left out.
        progress : callable, optional
            Called with a stage's name and the share of it that is done. It may raise `Cancelled`.

        Returns
        -------
        detection : Detection
            Positions are DICOM patient coordinates (LPS) in mm.

        Raises
        ------
        NoColonScan
            If the scan holds no insufflated colon.
        """
        scorer = model or load_model()
        self._seconds = {}
        lumen = self.lumen(settings, progress)
        # The centreline and the masses fill the gaps that the other stages leave.
        with ThreadPoolExecutor(1) as beside:
            tracing = beside.submit(self._colon_and_masses, settings, lumen)
            _, field, surface, table = self.unscored(settings, progress)
            key = table, scorer.fingerprint
            candidates = self._stage("rank", key, lambda: rank(table, surface, lumen.grid, scorer))
            centreline, masses = tracing.result()
        if self._wall is None or self._wall.field is not field or self._wall.iso_level != surface.iso_level:
            self._wall = Wall(field, lumen.seen, lumen.grid, surface.iso_level)
        of_scan = self.scan.notes + lumen.notes if lumen.is_colonography else lumen.notes + self.scan.notes
        return Detection(
            candidates=with_masses(candidates, masses),
            wall=self._wall,
            centreline=centreline,
            lumen_ml=lumen.volume_ml,
            notes=of_scan + hidden_stretches(centreline) + centreline.doubts,
            settings=settings,
            model_name=scorer.name,
            model_fingerprint=scorer.fingerprint,
            seconds=self._seconds,
            gas=lumen.gas,
        )


def detect(
    scan: Scan, settings: Settings = DEFAULTS, model: Model | None = None, progress: Progress = silent
) -> Detection:
    """Find and rank the candidates in one scan: `Pipeline(scan).run(settings, model, progress)`.

    Parameters
    ----------
    scan : Scan
    settings : Settings, optional
    model : Model, optional
    progress : callable, optional

    Returns
    -------
    detection : Detection
    """
    return Pipeline(scan).run(settings, model, progress)
