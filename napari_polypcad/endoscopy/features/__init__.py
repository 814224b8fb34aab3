"""Stage: measure an outlined polyp."""

from napari_polypcad.endoscopy.features.blocks import band_statistics

__all__ = ["band_statistics"]
