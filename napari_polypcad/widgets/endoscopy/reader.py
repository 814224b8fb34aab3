"""What napari's own menus open: dropped videos, and the sample frames."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import napari
import numpy as np

SAMPLE = "polypcad_endoscopy_sample"


def _open_in_widget(paths: str | list[str]) -> list[tuple[None]]:
    viewer = napari.current_viewer() or napari.Viewer()
    _, widget = viewer.window.add_plugin_dock_widget("napari-polypcad", "Endoscopy")
    widget.open_paths([Path(path) for path in ([paths] if isinstance(paths, str) else paths)])
    return [(None,)]  # the widget adds the layers


def get_reader(path: str | list[str]) -> Callable[[str | list[str]], list[tuple[None]]]:
    return _open_in_widget


def demo_layers() -> list[tuple[np.ndarray, dict[str, Any], str]]:
    from napari_polypcad.endoscopy.sources.generated import demo_frames

    options = {"name": "Generated endoscopy frames", "rgb": True, "metadata": {SAMPLE: True}}
    return [(np.array(demo_frames()), options, "image")]
