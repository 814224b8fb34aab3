"""How a case is made from a scan: as it is, or with planted polyps. One recipe always gives the same case."""

import os
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from napari_polypcad.ct.learning.cases import Case
from napari_polypcad.ct.pipeline import Pipeline
from napari_polypcad.ct.reading import ScanSource
from napari_polypcad.ct.reading.sources import patient_of
from napari_polypcad.ct.reading.volumes import read_volume
from napari_polypcad.ct.scan import Scan, triple
from napari_polypcad.ct.segmentation.lumen import Lumen
from napari_polypcad.ct.settings import DEFAULTS
from napari_polypcad.ct.simulation import conditions
from napari_polypcad.ct.simulation.abdomen import scan_from_mask
from napari_polypcad.ct.simulation.planting import DECOYS, plant_polyps
from napari_polypcad.ct.smoothing import Motion, SmoothingSettings
from napari_polypcad.ct.truth import KnownLesion
from napari_polypcad.errors import InputError, NoColonScan

POLYPS_A_CASE, DECOYS_A_CASE = 80, 3
_WHOLE_COLON_VERTICES = 200_000


@dataclass(frozen=True)
class Truth:
    """A scan, and the real polyps that it is known to hold."""

    source: ScanSource
    polyps: tuple[KnownLesion, ...] = ()
    unsure: tuple[KnownLesion, ...] = ()
    patient: str = ""
    """If empty, from the file."""


@dataclass(frozen=True)
class CaseRecipe:
    truth: Truth
    round: int | None
    """None is the scan as it is. Rounds go through CONDITIONS, and then through random mixtures of them."""
    seed: int
    motion: Motion = Motion.POLYP

    @cached_property
    def signature(self) -> str:
        truth = self.truth
        return truth.source.signature(
            truth.polyps, truth.unsure, truth.patient, self.round, self.seed, self.motion.value
        )


@dataclass(frozen=True, eq=False)
class Made:
    pipeline: Pipeline
    condition: str
    known: list[KnownLesion]
    ignored: list[KnownLesion]


class CaseMaker:
    """Makes the cases of one scan, which it reads once."""

    def __init__(self, truth: Truth, seed: int) -> None:
        self.truth, self._seed = truth, [seed, *os.fsencode(truth.source.description)]
        self._last: tuple[int | None, Made] | None = None
        self.is_rendered = False
        try:
            self.scan = truth.source.read()
        except NoColonScan:
            if (
                truth.source.series
                or (mask := read_volume(truth.source.path)).hu.min() != 0
                or mask.hu.max() not in (1, 255)
            ):
                raise
            self.scan, self.is_rendered = scan_from_mask(mask, np.random.default_rng(self._seed)), True
        for polyp in truth.polyps:
            index = self.scan.grid.to_index(polyp.centre_lps_mm)
            if (index < -1).any() or (index > self.scan.hu.shape).any():
                raise InputError(f"The polyp at {polyp.centre_lps_mm} lies outside the scan; positions are LPS, in mm.")

    @cached_property
    def _base(self) -> tuple[Scan, Lumen]:
        scan = conditions.dithered(self.scan, np.random.default_rng(self._seed))
        return scan, Pipeline(scan).lumen()

    def _planted(self, number: int) -> Made:
        rng, named = np.random.default_rng([*self._seed, 256 + number]), list(conditions.CONDITIONS.items())
        label, condition = named[number] if number < len(named) else ("mixed", conditions.random_condition(rng))
        base, lumen = self._base
        scan = conditions.rescaled(conditions.retagged(base, lumen, condition.tagging), condition.scale)
        if not condition.tagging == condition.scale == 1:
            lumen = Pipeline(scan).lumen()
        scan, planted = plant_polyps(scan, lumen, POLYPS_A_CASE, rng, decoys=DECOYS_A_CASE)
        real = [
            replace(polyp, centre_lps_mm=triple(scan.grid.to_lps(base.grid.to_index(polyp.centre_lps_mm))))
            for polyp in (*self.truth.polyps, *self.truth.unsure)
        ]
        return Made(Pipeline(conditions.rescanned(scan, condition, rng)), label, planted, real)

    def make(self, number: int | None) -> Made:
        if self._last is None or self._last[0] != number:
            self._last = None
            as_it_is = Made(Pipeline(self.scan), "as scanned", list(self.truth.polyps), list(self.truth.unsure))
            self._last = number, as_it_is if number is None else self._planted(number)
        return self._last[1]

    def case(self, recipe: CaseRecipe) -> Case:
        made = self.make(recipe.round)
        lumen, _, surface, bumps = made.pipeline.bumps(replace(DEFAULTS, smoothing=SmoothingSettings(recipe.motion)))
        is_planted = recipe.round is not None
        return Case(
            recipe=recipe.signature,
            patient=self.truth.patient or patient_of(self.truth.source, self.scan),
            condition=made.condition,
            motion=recipe.motion.value,
            polyps=[polyp for polyp in made.known if not (is_planted and polyp.kind in DECOYS)],
            decoys=[polyp for polyp in made.known if is_planted and polyp.kind in DECOYS],
            ignored=made.ignored,
            simulated=is_planted,
            scan_share=0.0 if self.is_rendered else min(len(surface.graph.vertices) / _WHOLE_COLON_VERTICES, 1.0),
            centres_lps_mm=lumen.grid.to_lps(bumps.centres),
            sizes_mm=bumps.sizes_mm,
            features=bumps.features,
        )
