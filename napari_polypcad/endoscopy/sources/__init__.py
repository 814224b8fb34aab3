"""Stage: find frames, clips and masks."""

from napari_polypcad.endoscopy.sources.finding import find_sources

__all__ = ["find_sources"]
