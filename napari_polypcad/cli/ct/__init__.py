"""Commands for CT colonography."""

from napari_polypcad.cli.ct import detect, report, train

__all__ = ["detect", "report", "train"]
