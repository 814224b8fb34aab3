"""The `polypcad` command. Commands import their work when they run, so that `--help` is quick."""

from napari_polypcad.cli import ct, frames, view
from napari_polypcad.cli.commands import app

__all__ = ["app", "ct", "frames", "view"]
