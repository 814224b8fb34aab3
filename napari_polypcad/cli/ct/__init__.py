"""Commands for CT colonography."""

from napari_polypcad.cli.ct import detect, evaluate, report, reviews, studies, train

__all__ = ["detect", "evaluate", "report", "reviews", "studies", "train"]
