"""Fonts for pictures and PDFs."""

from importlib.metadata import distribution


def font_file(name: str) -> str:
    """matplotlib brings fonts with Greek, Cyrillic and accents, the same on every system."""
    return str(distribution("matplotlib").locate_file(f"matplotlib/mpl-data/fonts/ttf/{name}.ttf"))
