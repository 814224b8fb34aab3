"""How a case is made from a scan: as it is, or with planted polyps. One recipe always gives the same case."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from napari_polypcad.ct.candidates.profiles import PROFILES
from napari_polypcad.ct.colon.centreline import Centreline, find_centreline
from napari_polypcad.ct.learning.cases import FORMAT_VERSION, Case, is_on
from napari_polypcad.ct.pipeline import Pipeline
from napari_polypcad.ct.reading import ScanSource
from napari_polypcad.ct.reading.sources import patient_of
from napari_polypcad.ct.reading.volumes import read_volume
from napari_polypcad.ct.scan import Scan, triple
from napari_polypcad.ct.segmentation.lumen import Lumen
from napari_polypcad.ct.settings import DEFAULTS
from napari_polypcad.ct.simulation import conditions
from napari_polypcad.ct.simulation.abdomen import scan_from_mask
from napari_polypcad.ct.simulation.anatomy import remodel
from napari_polypcad.ct.simulation.planting import DECOYS, FROTH, plant_polyps
from napari_polypcad.ct.smoothing import Motion, SmoothingSettings
from napari_polypcad.ct.truth import KnownLesion
from napari_polypcad.errors import InputError, NoColonScan

POLYPS_A_CASE, DECOYS_A_CASE = 140, 3
_FROTHY_A_RENDERED_CASE = 20  # such cases only train, so they may hold more stool than any patient
_WHOLE_COLON_VERTICES = 200_000  # half of what the whole colons at hand have


@dataclass(frozen=True)
class Truth:
    """A scan, and the real polyps that it is known to hold."""

    source: ScanSource
    polyps: tuple[KnownLesion, ...] = ()
    unsure: tuple[KnownLesion, ...] = ()
    """What counts neither way: the reader was unsure, or has not judged a flagged mark."""
    patient: str = ""
    """If empty, from the file."""
    is_annotated: bool = True
    """False if nobody has looked for polyps in the scan."""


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
        known = truth.polyps, truth.unsure, truth.patient, truth.is_annotated
        return truth.source.signature(FORMAT_VERSION, *known, self.round, self.seed, self.motion.value)


@dataclass(frozen=True, eq=False)
class Made:
    """A scan that is ready for detection, and what it holds."""

    pipeline: Pipeline
    condition: str
    planted: list[KnownLesion]
    decoys: list[KnownLesion]
    real: list[KnownLesion]
    unsure: list[KnownLesion]


def _moved(lesions: list[KnownLesion], centres_lps_mm: np.ndarray) -> list[KnownLesion]:
    return [replace(each, centre_lps_mm=triple(centre)) for each, centre in zip(lesions, centres_lps_mm, strict=True)]


def _scaled(lesions: list[KnownLesion], scale: float) -> list[KnownLesion]:
    return [
        replace(
            each,
            centre_lps_mm=triple(np.multiply(each.centre_lps_mm, scale)),
            size_mm=each.size_mm and each.size_mm * scale,
        )
        for each in lesions
    ]


def _lumen_mask(source: ScanSource) -> Scan | None:
    """The file's content, if that is nothing but inside and outside."""
    if source.series:
        return None
    mask = read_volume(source.path)
    return mask if mask.hu.min() == 0 and mask.hu.max() in (1, 255) else None


class CaseMaker:
    """Makes the cases of one scan, which it reads once."""

    def __init__(self, truth: Truth, seed: int) -> None:
        self.truth = truth
        self._last: tuple[int | None, Made] | None = None
        try:
            self.scan, self.is_rendered = truth.source.read(), False
        except NoColonScan:
            if (mask := _lumen_mask(truth.source)) is None:
                raise
            self.scan, self.is_rendered = mask, True
        # From the voxels, so that each scan has its own random stream whatever its name, and wherever it lies.
        self.seed = [seed, int(self.scan.key, 16)]
        if self.is_rendered:
            self.scan = scan_from_mask(self.scan, np.random.default_rng(self.seed))
        for polyp in truth.polyps:
            index = self.scan.grid.to_index(polyp.centre_lps_mm)
            if (index < -1).any() or (index > self.scan.hu.shape).any():
                raise InputError(f"The polyp at {polyp.centre_lps_mm} lies outside the scan; positions are LPS, in mm.")

    @cached_property
    def base(self) -> tuple[Scan, Lumen]:
        scan = conditions.dithered(self.scan, np.random.default_rng(self.seed))
        return scan, Pipeline(scan).lumen()

    @cached_property
    def centreline(self) -> Centreline:
        return find_centreline(self.base[1])

    def _planted(self, number: int) -> Made:
        """Polyps go into the true lumen, which is not segmented again before the detector does so."""
        rng, named = np.random.default_rng([*self.seed, 1 + number]), list(conditions.CONDITIONS.items())
        label, condition = named[number] if number < len(named) else ("mixed", conditions.random_condition(rng))
        (scan, lumen), favoured, stool = self.base, None, []
        real, unsure = list(self.truth.polyps), list(self.truth.unsure)
        if condition.anatomy:
            changed = remodel(scan, lumen, self.centreline, condition.anatomy, rng)
            scan, lumen, favoured, stool = changed.scan, changed.lumen, changed.sites, changed.stool
            real, unsure = [], real + unsure  # the new anatomy may have buried them
        scan, lumen = conditions.rescaled(*conditions.retagged(scan, lumen, condition.tagging), condition.scale)
        if lumen.materials.fluid_hu is None:
            real, unsure = [], real + unsure  # untagged fluid may hide them
        real, unsure, stool = (_scaled(each, condition.scale) for each in (real, unsure, stool))
        scan, added = plant_polyps(
            scan,
            lumen,
            POLYPS_A_CASE,
            rng,
            decoys=DECOYS_A_CASE,
            frothy=_FROTHY_A_RENDERED_CASE * self.is_rendered,
            avoid=real + unsure + stool,
            favoured=favoured,
        )
        planted = [lesion for lesion in added if lesion.kind not in (*DECOYS, FROTH)]
        decoys = [lesion for lesion in added if lesion not in planted] + stool
        scan, turn = conditions.turned(conditions.rescanned(scan, condition, rng), condition.turn_degrees, rng)
        lesions = [_moved(own, turn([each.centre_lps_mm for each in own])) for own in (planted, decoys, real, unsure)]
        return Made(Pipeline(scan), label, *lesions)

    def make(self, number: int | None) -> Made:
        """The scan of a round, or as it is."""
        if self._last is None or self._last[0] != number:
            self._last = None
            as_it_is = Made(Pipeline(self.scan), "as scanned", [], [], list(self.truth.polyps), list(self.truth.unsure))
            self._last = number, as_it_is if number is None else self._planted(number)
        return self._last[1]

    def _scan_share(self, wall_lps_mm: np.ndarray, planted: list[KnownLesion]) -> float:
        """No false positive can be counted where a planted polyp lies."""
        if self.is_rendered or not len(wall_lps_mm):
            return 0.0
        free_share = 1 - is_on(planted, wall_lps_mm[:: len(wall_lps_mm) // 4000 + 1]).mean()
        return float(min(len(wall_lps_mm) / _WHOLE_COLON_VERTICES, 1.0) * free_share)

    def case(self, recipe: CaseRecipe) -> Case:
        made, is_planted = self.make(recipe.round), recipe.round is not None
        lumen, _, surface, table = made.pipeline.unscored(replace(DEFAULTS, smoothing=SmoothingSettings(recipe.motion)))
        return Case(
            recipe=recipe.signature,
            patient=self.truth.patient or patient_of(self.truth.source, self.scan),
            condition=made.condition,
            motion=recipe.motion.value,
            polyps=made.planted if is_planted else made.real,
            decoys=made.decoys,
            ignored=made.unsure,
            simulated=is_planted,
            scan_share=self._scan_share(lumen.grid.to_lps(surface.graph.vertices), made.planted),
            centres_lps_mm=lumen.grid.to_lps(table.centres),
            sizes_mm=table.sizes_mm,
            features={
                name: own.astype(np.float16 if name == PROFILES else np.float32) for name, own in table.features.items()
            },
            real_polyps=made.real if is_planted else [],
            is_annotated=self.truth.is_annotated,
        )
