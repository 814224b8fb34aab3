"""What napari's own menus open and save: dropped videos, the sample frames, and outlines as PNG."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import napari
import numpy as np

from napari_polypcad.errors import InputError

SAMPLE = "polypcad_endoscopy_sample"


def _open_in_widget(paths: str | list[str]) -> list[tuple[None]]:
    viewer = napari.current_viewer() or napari.Viewer()
    _, widget = viewer.window.add_plugin_dock_widget("napari-polypcad", "Endoscopy")
    widget.open_paths([Path(path) for path in ([paths] if isinstance(paths, str) else paths)])
    return [(None,)]  # the widget adds the layers


def get_reader(path: str | list[str]) -> Callable[[str | list[str]], list[tuple[None]]]:
    return _open_in_widget


def write_outlines(path: str, data: np.ndarray, meta: dict[str, Any]) -> list[str]:
    """A labels layer as a PNG mask, which napari's own writer cannot make."""
    from napari_polypcad.endoscopy.reporting.masks import save_png

    numbers = np.asarray(data)
    if numbers.ndim != 2 or not 0 <= numbers.min() <= numbers.max() <= np.iinfo(np.uint16).max:
        raise InputError("A PNG holds one picture with labels from 0 to 65,535; save this layer as TIFF.")
    save_png(Path(path), numbers.astype(np.uint8 if numbers.max() <= np.iinfo(np.uint8).max else np.uint16))
    return [path]


def demo_layers() -> list[tuple[np.ndarray, dict[str, Any], str]]:
    from napari_polypcad.endoscopy.sources.generated import demo_frames

    options = {"name": "Generated endoscopy frames", "rgb": True, "metadata": {SAMPLE: True}}
    return [(np.array(demo_frames()), options, "image")]
