"""Commands for CT colonography."""

from napari_polypcad.cli.ct import detect, train

__all__ = ["detect", "train"]
