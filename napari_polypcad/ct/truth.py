"""What is known to be in a scan, for training and evaluation."""

from dataclasses import dataclass

from napari_polypcad.ct.scan import Triple


@dataclass(frozen=True)
class KnownLesion:
    """A known lesion, planted or annotated."""

    centre_lps_mm: Triple
    size_mm: float | None
    """The largest diameter; None if it was not measured."""
    kind: str = ""
    medium: str = ""
    """"air", "fluid" or "level"."""
