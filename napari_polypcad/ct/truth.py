"""What is known to be in a scan, for training and evaluation."""

from dataclasses import dataclass

from napari_polypcad.ct.scan import Triple

_UNMEASURED_MM = 8.0  # the middle of the sizes that are reported without being called large


@dataclass(frozen=True)
class KnownLesion:
    """A known lesion, planted or annotated."""

    centre_lps_mm: Triple
    size_mm: float | None
    """The largest diameter; None if it was not measured."""
    kind: str = ""
    """Its shape, such as "sessile"."""
    medium: str = ""
    """"air", "fluid" or "level"."""

    @property
    def extent_mm(self) -> float:
        """The diameter within which a mark is on it. This is no size, and is never learnt or reported."""
        return self.size_mm or _UNMEASURED_MM
