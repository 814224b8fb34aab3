"""Cases: scans with known polyps, reduced to what training and scoring need."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from pathlib import Path

import numpy as np

from napari_polypcad.ct.candidates.finding import IS_PLAQUE
from napari_polypcad.ct.candidates.lesion_features import Columns
from napari_polypcad.ct.scan import triple
from napari_polypcad.ct.truth import KnownLesion
from napari_polypcad.storage.archive import reading_archive, write_archive

FORMAT, FORMAT_VERSION = "polypcad CT case", 2
HIT_MARGIN_MM = 3.0
"""A mark hits a polyp within its radius plus this of its centre (the paper's 3 mm)."""
POLYP, OTHER, UNCLEAR = 1, 0, -1
# An outline's misfit is its error of place plus that of size, each in units of what a good outline leaves.
_PLACE_ERROR_MM, _PLACE_ERROR_BY_SIZE = 2.0, 0.25
_PLANTED_LOG_SIZE_ERROR, _STATED_LOG_SIZE_ERROR = 0.3, 0.6  # people's measurements of one polyp differ
_SIZE_FLOOR_MM = 2.0  # added to both sizes, since a voxel is much of a small polyp
_GOOD_MISFIT, _PASSABLE_MISFIT = 1.3, 3.0
_OVERSIZED = 1.7  # a plaque this many times a polyp's size is no outline of it
_LESIONS = ("polyps", "decoys", "ignored", "real_polyps")


@dataclass(frozen=True, eq=False)
class Case:
    """The candidate table of one scan, and the truth about it."""

    recipe: str
    """The signature of the recipe that made it."""
    patient: str
    condition: str
    motion: str
    polyps: list[KnownLesion]
    decoys: list[KnownLesion]
    ignored: list[KnownLesion]
    """Marks on these count neither way and are not learnt: the reader was unsure, or has not looked."""
    simulated: bool
    """Whether `polyps` were planted."""
    scan_share: float
    """How much of a scan this counts for in false positives per scan: 1 for a whole colon, less the wall that planted
    polyps cover; 0 for a rendered mask."""
    centres_lps_mm: np.ndarray
    sizes_mm: np.ndarray
    features: Columns
    real_polyps: list[KnownLesion] = field(default_factory=list)
    """Among planted ones. They are learnt as polyps, and left out of the simulated figures."""
    is_annotated: bool = True
    """If not, the scan may hold real polyps that nobody marked."""

    @cached_property
    def labels(self) -> np.ndarray:
        """POLYP for the rows that outline a polyp well, UNCLEAR for the rest on it, and OTHER elsewhere."""
        polyps = [*self.polyps, *self.real_polyps]
        distances, sizes = distances_to(polyps, self.centres_lps_mm)
        size_errors = np.full(len(polyps), _STATED_LOG_SIZE_ERROR)
        size_errors[: len(self.polyps) * self.simulated] = _PLANTED_LOG_SIZE_ERROR
        size_errors[np.array([polyp.size_mm is None for polyp in polyps], bool)] = np.inf
        ratios = (self.sizes_mm[:, None] + _SIZE_FLOOR_MM) / (sizes + _SIZE_FLOOR_MM)
        misfit = distances / (_PLACE_ERROR_MM + _PLACE_ERROR_BY_SIZE * sizes) + np.abs(np.log(ratios)) / size_errors

        is_plaque = self.features.get(IS_PLAQUE, np.zeros(len(ratios))) > 0
        is_hit = (distances < sizes / 2 + HIT_MARGIN_MM) & ~(is_plaque[:, None] & (ratios > _OVERSIZED))
        misfit[~is_hit] = np.inf
        is_best = misfit == misfit.min(axis=0, initial=np.inf)
        fits = (misfit < _GOOD_MISFIT) | (is_best & (misfit < _PASSABLE_MISFIT))
        is_unclear = is_hit.any(axis=1) | is_on(self.ignored, self.centres_lps_mm)
        return np.select([fits.any(axis=1), is_unclear], [POLYP, UNCLEAR], OTHER)

    @cached_property
    def log_size_factors(self) -> np.ndarray:
        """For each row within a planted polyp, the log of the polyp's size over its own; elsewhere NaN.

        Only planted sizes are exact enough to learn from.
        """
        if not (self.simulated and self.polyps):
            return np.full(len(self.sizes_mm), np.nan)
        distances, sizes = distances_to(self.polyps, self.centres_lps_mm)
        beyond_mm = distances - sizes / 2
        return np.where(beyond_mm.min(axis=1) < 0.5, np.log(sizes[beyond_mm.argmin(axis=1)] / self.sizes_mm), np.nan)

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
    """(points, polyps) distances, and the polyps' extents."""
    centres = np.reshape([polyp.centre_lps_mm for polyp in polyps], (-1, 3))
    return np.linalg.norm(points_lps_mm[:, None] - centres, axis=2), np.array([polyp.extent_mm for polyp in polyps])


def hits(polyps: Sequence[KnownLesion], points_lps_mm: np.ndarray) -> np.ndarray:
    """(points, polyps): whether a mark at the point hits the polyp."""
    distances, sizes = distances_to(polyps, points_lps_mm)
    return distances < sizes / 2 + HIT_MARGIN_MM


def is_on(polyps: Sequence[KnownLesion], points_lps_mm: np.ndarray) -> np.ndarray:
    return np.asarray(hits(polyps, points_lps_mm).any(axis=1))
