"""Commands for CT colonography."""

from napari_polypcad.cli.ct import compile, detect, evaluate, report, reviews, studies, train

__all__ = ["compile", "detect", "evaluate", "report", "reviews", "studies", "train"]
