"""Cases: scans with known polyps, reduced to what training and scoring need."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from napari_polypcad.ct.lesion_features import Columns
from napari_polypcad.ct.pipeline import Pipeline
from napari_polypcad.ct.reading import ScanSource
from napari_polypcad.ct.reading.sources import patient_of
from napari_polypcad.ct.reading.volumes import read_volume
from napari_polypcad.ct.scan import Scan
from napari_polypcad.ct.settings import DEFAULTS, Settings
from napari_polypcad.ct.simulation.abdomen import scan_from_mask
from napari_polypcad.ct.simulation.conditions import (
    CONDITIONS,
    dithered,
    random_condition,
    rescaled,
    rescanned,
    retagged,
)
from napari_polypcad.ct.simulation.planting import DECOYS, Polyp, plant_polyps

HIT_MARGIN_MM = 3.0
"""A mark hits a polyp within its radius plus this of its centre."""
POLYP, OTHER, UNCLEAR = 1, 0, -1
_WHOLE_COLON_VERTICES = 200_000
_POLYPS_A_CASE, _DECOYS_A_CASE = 80, 3


@dataclass(frozen=True, eq=False)
class Case:
    name: str
    patient: str
    condition: str
    polyps: list[Polyp]
    decoys: list[Polyp]
    simulated: bool
    """Whether the polyps were planted. If so, the scan may hold real ones that nobody marked."""
    scan_share: float
    """How much of a scan this counts for in marks a scan: 1 for a whole colon, 0 for a rendered mask."""
    centres_lps_mm: np.ndarray
    sizes_mm: np.ndarray
    features: Columns

    @cached_property
    def labels(self) -> np.ndarray:
        """POLYP for the bumps that outline a polyp well, UNCLEAR for the rest on it, and OTHER elsewhere."""
        distances, sizes = distances_to(self.polyps, self.centres_lps_mm)
        hits = distances < sizes / 2 + HIT_MARGIN_MM
        misfit = distances / (2 + sizes / 4) + np.abs(np.log((self.sizes_mm[:, None] + 2) / (sizes + 2))) / 0.3
        misfit = np.where(hits, misfit, np.inf)
        best = misfit == misfit.min(axis=0, initial=np.inf)
        fits = ((misfit < 1.3) | (best & (misfit < 3))).any(axis=1)
        return np.where(fits, POLYP, np.where(hits.any(axis=1), UNCLEAR, OTHER))


def distances_to(polyps: Sequence[Polyp], points_lps_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(points, polyps) distances, and the polyps' sizes."""
    centres = np.reshape([polyp.centre_lps_mm for polyp in polyps], (-1, 3))
    return np.linalg.norm(points_lps_mm[:, None] - centres, axis=2), np.array([polyp.size_mm for polyp in polyps])


def describe_case(
    scan: Scan,
    known: list[Polyp],
    settings: Settings,
    *,
    name: str,
    patient: str,
    condition: str,
    simulated: bool,
    rendered: bool = False,
) -> Case:
    lumen, _, surface, bumps = Pipeline(scan).bumps(settings)
    share = 0.0 if rendered else min(len(surface.mesh.vertices) / _WHOLE_COLON_VERTICES, 1.0)
    polyps, decoys = [p for p in known if p.kind not in DECOYS], [p for p in known if p.kind in DECOYS]
    centres = lumen.grid.to_lps(bumps.centres)
    return Case(name, patient, condition, polyps, decoys, simulated, share, centres, bumps.sizes_mm, bumps.features)


def _scan_or_rendered_mask(source: ScanSource, rng: np.random.Generator) -> tuple[Scan, bool]:
    if source.series is None and (mask := read_volume(source.path)).hu.min() == 0 and mask.hu.max() in (1, 255):
        return scan_from_mask(mask, rng), True
    return dithered(source.read(), rng), False


def planted_scans(source: ScanSource, rounds: int, seed: int) -> Iterator[tuple[Scan, list[Polyp], dict[str, Any]]]:
    """`rounds` copies of a scan or lumen mask with planted polyps: each of CONDITIONS, then random mixtures."""
    rng = np.random.default_rng([seed, *source.path.name.encode()])
    original, rendered = _scan_or_rendered_mask(source, rng)
    original_lumen, patient = Pipeline(original).lumen(), patient_of(source, original)
    named = list(CONDITIONS.items())
    for n in range(rounds):
        label, condition = named[n] if n < len(named) else ("mixed", random_condition(rng))
        scan = rescaled(retagged(original, original_lumen, condition.tagging), condition.scale)
        lumen = original_lumen if condition.tagging == condition.scale == 1 else Pipeline(scan).lumen()
        scan, planted = plant_polyps(scan, lumen, _POLYPS_A_CASE, rng, decoys=_DECOYS_A_CASE)
        about = {"name": source.path.name, "patient": patient, "condition": label, "rendered": rendered}
        yield rescanned(scan, condition, rng), planted, about


def planted_cases(source: ScanSource, rounds: int, seed: int, settings: Settings = DEFAULTS) -> Iterator[Case]:
    for scan, planted, about in planted_scans(source, rounds, seed):
        yield describe_case(scan, planted, settings, simulated=True, **about)
