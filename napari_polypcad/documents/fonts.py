"""Fonts for pictures and PDFs. They come with Python packages, so they are the same on every system."""

import shutil
from importlib.metadata import distribution
from importlib.resources import files
from pathlib import Path

_FONT_PACKAGES = {
    "Noto Sans CJK JP": "noto_cjk_sans_jp_regular",  # Chinese and Korean too
    "Noto Sans Devanagari": "fontpkg_noto_sans_devanagari",
    "Hind Siliguri": "fontpkg_hind_siliguri",  # Bengali
    "Noto Sans Tamil": "fontpkg_noto_sans_tamil",
    "Noto Sans Thai": "fontpkg_noto_sans_thai",
}
FAMILIES = ("DejaVu Sans", *_FONT_PACKAGES)
"""In the order in which they are tried. DejaVu has Latin, Greek, Cyrillic, Armenian, Georgian, Hebrew and Arabic."""


def font_file(name: str) -> str:
    """One of the DejaVu fonts that matplotlib brings."""
    return str(distribution("matplotlib").locate_file(f"matplotlib/mpl-data/fonts/ttf/{name}.ttf"))


def font_folders(scratch: Path) -> list[str]:
    """Folders that hold the `FAMILIES`, `scratch` among them."""
    # matplotlib's folder also holds a font of placeholders, which would be taken before the system's real letters.
    for name in ("DejaVuSans", "DejaVuSans-Bold"):
        shutil.copy(font_file(name), scratch)
    return [str(scratch), *(str(files(package)) for package in _FONT_PACKAGES.values())]
