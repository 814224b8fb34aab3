"""Commands for endoscopy."""

from napari_polypcad.cli.frames import classify, learn

__all__ = ["classify", "learn"]
