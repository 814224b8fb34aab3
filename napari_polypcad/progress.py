"""The progress callback that all long work takes."""

from collections.abc import Callable

Progress = Callable[[str, float], None]
"""Called with a stage's name and the fraction of it that is done. It may raise `Cancelled`."""


def silent(stage: str, fraction: float) -> None:
    """Report nothing."""
