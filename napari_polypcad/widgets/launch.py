"""`polypcad view`: napari with the right widget."""

from pathlib import Path

import napari

from napari_polypcad.endoscopy.sources.finding import looks_like_frames
from napari_polypcad.errors import InputError

PLUGIN = "napari-polypcad"


def open_viewer(paths: list[Path]) -> napari.Viewer:
    """With no path, the generated demo."""
    if missing := [path for path in paths if not path.exists()]:
        raise InputError(f"There is no file or folder {missing[0]}.")
    frames = [path for path in paths if looks_like_frames(path)]
    scans = [path for path in paths if path not in frames]
    viewer = napari.Viewer(title="PolypCAD")
    if frames:
        viewer.window.add_plugin_dock_widget(PLUGIN, "Endoscopy")[1].open_paths(frames)
    if scans or not paths:
        _, widget = viewer.window.add_plugin_dock_widget(PLUGIN, "CT colonography")
        widget.open_paths(scans) if scans else widget.open_demo()
    return viewer


def launch(paths: list[Path]) -> None:
    open_viewer(paths)
    napari.run()
