"""Every parameter of detection, grouped by the stage that it affects."""

from dataclasses import dataclass, field

from napari_polypcad.ct.bumps import BumpSettings
from napari_polypcad.ct.lumen import LumenSettings
from napari_polypcad.ct.model import DEFAULT_THRESHOLD
from napari_polypcad.ct.smoothing import SmoothingSettings
from napari_polypcad.ct.surface import SurfaceSettings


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
    bumps: BumpSettings = field(default_factory=BumpSettings)
    operating_point: OperatingPoint = field(default_factory=OperatingPoint)


DEFAULTS = Settings()
