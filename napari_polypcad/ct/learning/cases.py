"""Cases: scans with known polyps, reduced to what training and scoring need."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from pathlib import Path

import numpy as np

from napari_polypcad.ct.candidates.lesion_features import Columns
from napari_polypcad.ct.scan import triple
from napari_polypcad.ct.truth import KnownLesion
from napari_polypcad.storage.archive import reading_archive, write_archive

FORMAT, FORMAT_VERSION = "polypcad CT case", 1
HIT_MARGIN_MM = 3.0
"""A mark hits a polyp within its radius plus this of its centre."""
POLYP, OTHER, UNCLEAR = 1, 0, -1
_LESIONS = ("polyps", "decoys", "ignored")


@dataclass(frozen=True, eq=False)
class Case:
    recipe: str
    """The signature of the recipe that made it."""
    patient: str
    condition: str
    motion: str
    polyps: list[KnownLesion]
    decoys: list[KnownLesion]
    ignored: list[KnownLesion]
    """Marks on these count neither way: the reader was unsure, or they are real polyps among planted ones."""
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
        is_unclear = hits.any(axis=1) | is_on(self.ignored, self.centres_lps_mm)
        return np.where(fits, POLYP, np.where(is_unclear, UNCLEAR, OTHER))

    @property
    def log_size_factors(self) -> np.ndarray:
        """For each bump, the log of the nearest polyp's size over its own."""
        distances, sizes = distances_to(self.polyps, self.centres_lps_mm)
        return (
            np.log(sizes[(distances - sizes / 2).argmin(axis=1)] / self.sizes_mm) if self.polyps else 0 * self.sizes_mm
        )

    def save(self, path: Path) -> None:
        values = {part.name: getattr(self, part.name) for part in fields(self)}
        arrays = {name: values.pop(name) for name in ("centres_lps_mm", "sizes_mm")}
        arrays |= {f"feature.{name}": column for name, column in values.pop("features").items()}
        values |= {name: [asdict(polyp) for polyp in values[name]] for name in _LESIONS}
        write_archive(path, FORMAT, FORMAT_VERSION, {"case": values}, arrays)

    @classmethod
    def load(cls, path: Path) -> "Case":
        with reading_archive(path, FORMAT, FORMAT_VERSION) as (header, arrays):
            values = header["case"]
            for name in _LESIONS:
                values[name] = [KnownLesion(**p | {"centre_lps_mm": triple(p["centre_lps_mm"])}) for p in values[name]]
            centres, sizes = arrays.pop("centres_lps_mm"), arrays.pop("sizes_mm")
            features = {name.removeprefix("feature."): column for name, column in arrays.items()}
            return cls(**values, centres_lps_mm=centres, sizes_mm=sizes, features=features)


def distances_to(polyps: Sequence[KnownLesion], points_lps_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(points, polyps) distances, and the polyps' sizes."""
    centres = np.reshape([polyp.centre_lps_mm for polyp in polyps], (-1, 3))
    return np.linalg.norm(points_lps_mm[:, None] - centres, axis=2), np.array(
        [polyp.size_mm or 8.0 for polyp in polyps]
    )


def is_on(polyps: Sequence[KnownLesion], points_lps_mm: np.ndarray) -> np.ndarray:
    distances, sizes = distances_to(polyps, points_lps_mm)
    return (distances < sizes / 2 + HIT_MARGIN_MM).any(axis=1)
