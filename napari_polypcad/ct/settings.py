"""Every parameter of detection, grouped by the stage that it affects."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

from napari_polypcad.ct.candidates.finding import CandidateSettings
from napari_polypcad.ct.candidates.surface import SurfaceSettings
from napari_polypcad.ct.model.scoring import DEFAULT_THRESHOLD
from napari_polypcad.ct.segmentation.lumen import LumenSettings
from napari_polypcad.ct.smoothing import SmoothingSettings
from napari_polypcad.errors import InputError

# Beyond these a result means nothing, or takes minutes.
_MAX_FLUID_HU, _MAX_ITERATIONS = 3000, 200
_ISO_LEVELS, _SCALES_MM = (0.3, 0.9), (0.5, 6)


@dataclass(frozen=True)
class OperatingPoint:
    """Which candidates are flagged for the reader. The others are still listed."""

    min_score: float = DEFAULT_THRESHOLD
    min_size_mm: float = 0.0

    def flags(self, score: float, size_mm: float) -> bool:
        return score >= self.min_score and size_mm >= self.min_size_mm


@dataclass(frozen=True)
class Settings:
    """The parameters of detection. Change some with `dataclasses.replace(DEFAULTS, ...)`.

    Parameters
    ----------
    lumen : LumenSettings
    smoothing : SmoothingSettings
    surface : SurfaceSettings
    bumps : CandidateSettings
        Stored settings and presets have it under this name.
    operating_point : OperatingPoint

    Raises
    ------
    InputError
        If a value lies outside its range.
    """

    lumen: LumenSettings = field(default_factory=LumenSettings)
    smoothing: SmoothingSettings = field(default_factory=SmoothingSettings)
    surface: SurfaceSettings = field(default_factory=SurfaceSettings)
    bumps: CandidateSettings = field(default_factory=CandidateSettings)
    operating_point: OperatingPoint = field(default_factory=OperatingPoint)

    def __post_init__(self) -> None:
        (low, high), scales_mm = self.bumps.shape_index_range, self.surface.scales_mm
        if not 0 <= self.lumen.fluid_hu <= _MAX_FLUID_HU:
            raise InputError(f"The fluid's value must be 0 (measure it) to {_MAX_FLUID_HU} HU.")
        if not 0 <= self.smoothing.iterations <= _MAX_ITERATIONS:
            raise InputError(f"Smoothing takes 0 to {_MAX_ITERATIONS} iterations.")
        if not _ISO_LEVELS[0] <= self.surface.iso_level <= _ISO_LEVELS[1]:
            raise InputError(f"The iso-level must lie between {_ISO_LEVELS[0]} and {_ISO_LEVELS[1]}.")
        if not (scales_mm and all(_SCALES_MM[0] <= scale <= _SCALES_MM[1] for scale in scales_mm)):
            raise InputError(f"One or more curvature scales of {_SCALES_MM[0]} to {_SCALES_MM[1]} mm are needed.")
        if not -1 < low < high <= 0:
            raise InputError("The shape-index range must rise, from above −1 to 0 at most.")
        if not 0 <= self.operating_point.min_score <= 1:
            raise InputError("The minimum score must lie between 0 and 1.")
        if not self.operating_point.min_size_mm >= 0:
            raise InputError("The minimum size cannot be negative.")

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Settings":
        from pydantic import TypeAdapter  # its import would slow every `polypcad detect`

        return TypeAdapter(cls).validate_python(stored)

    def departures(self, other: "Settings") -> list[str]:
        """The parameters that differ, less those that change no feature: the operating point, and choices of gas."""
        own, theirs = (asdict(replace(each, lumen=each.lumen.without_choices())) for each in (self, other))
        del own["operating_point"]
        return [name for group in own for name, value in own[group].items() if value != theirs[group][name]]


DEFAULTS = Settings()
