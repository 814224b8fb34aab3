"""Commands for CT colonography."""

from napari_polypcad.cli.ct import detect, evaluate, report, studies, train

__all__ = ["detect", "evaluate", "report", "studies", "train"]
