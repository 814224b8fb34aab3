"""Every parameter of detection, grouped by the stage that it affects."""

from dataclasses import asdict, dataclass, field
from typing import Any

from pydantic import TypeAdapter

from napari_polypcad.ct.candidates.finding import CandidateSettings
from napari_polypcad.ct.candidates.surface import SurfaceSettings
from napari_polypcad.ct.model.scoring import DEFAULT_THRESHOLD
from napari_polypcad.ct.segmentation.lumen import LumenSettings
from napari_polypcad.ct.smoothing import SmoothingSettings
from napari_polypcad.errors import InputError


@dataclass(frozen=True)
class OperatingPoint:
    min_score: float = DEFAULT_THRESHOLD
    min_size_mm: float = 0.0

    def flags(self, score: float, size_mm: float) -> bool:
        return score >= self.min_score and size_mm >= self.min_size_mm


@dataclass(frozen=True)
class Settings:
    lumen: LumenSettings = field(default_factory=LumenSettings)
    smoothing: SmoothingSettings = field(default_factory=SmoothingSettings)
    surface: SurfaceSettings = field(default_factory=SurfaceSettings)
    bumps: CandidateSettings = field(default_factory=CandidateSettings)
    operating_point: OperatingPoint = field(default_factory=OperatingPoint)

    def __post_init__(self) -> None:
        low, high = self.bumps.shape_index_range
        allowed = {
            "The fluid's value must be 0 (measure it) to 3000 HU.": 0 <= self.lumen.fluid_hu <= 3000,
            "Smoothing takes 0 to 200 iterations.": 0 <= self.smoothing.iterations <= 200,
            "The iso-level must lie between 0.3 and 0.9.": 0.3 <= self.surface.iso_level <= 0.9,
            "One or more curvature scales of 0.5 to 6 mm are needed.": bool(self.surface.scales_mm)
            and all(0.5 <= scale <= 6 for scale in self.surface.scales_mm),
            "The shape-index range must rise, from above −1 to 0 at most.": -1 < low < high <= 0,
            "The minimum score must lie between 0 and 1.": 0 <= self.operating_point.min_score <= 1,
            "The minimum size cannot be negative.": self.operating_point.min_size_mm >= 0,
        }
        for rule, holds in allowed.items():
            if not holds:
                raise InputError(rule)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Settings":
        return TypeAdapter(cls).validate_python(stored)

    def departures(self, other: "Settings") -> list[str]:
        """The parameters that differ, less the operating point, which changes no feature."""
        own, theirs = asdict(self), asdict(other)
        del own["operating_point"]
        return [name for group in own for name, value in own[group].items() if value != theirs[group][name]]


DEFAULTS = Settings()
