"""`polypcad view`: napari with the right widget."""

from pathlib import Path

import napari
from napari.utils.notifications import notification_manager
from qtpy.QtWidgets import QDockWidget, QWidget

from napari_polypcad.endoscopy.sources.finding import looks_like_frames
from napari_polypcad.errors import InputError

PLUGIN = "napari-polypcad"
_NAPARI_PANELS = ("layer list", "layer controls")


def open_viewer(paths: list[Path]) -> napari.Viewer:
    """With no path, the generated demo."""
    if missing := [path for path in paths if not path.exists()]:
        raise InputError(f"There is no file or folder {missing[0]}.")
    frames = [path for path in paths if looks_like_frames(path)]
    scans = [path for path in paths if path not in frames]
    viewer = napari.Viewer(title="PolypCAD", show=False)
    if frames:
        dock, widget = viewer.window.add_plugin_dock_widget(PLUGIN, "Endoscopy")
        widget.open_paths(frames)
    if scans or not paths:
        dock, widget = viewer.window.add_plugin_dock_widget(PLUGIN, "CT colonography", tabify=bool(frames))
        widget.open_paths(scans) if scans else widget.open_demo()
    # napari greets PyQt5 with a notice about its own plans, which would lie over the pictures.
    with notification_manager.notification_ready.blocker():
        viewer.show()
    _fill_screen(dock.window())
    return viewer


def _fill_screen(window: QWidget) -> None:
    """Maximise, and fold napari's layer panels away. Its Window menu brings them back."""
    for dock in window.findChildren(QDockWidget):
        if dock.windowTitle() in _NAPARI_PANELS:
            dock.hide()
    if screen := window.screen():
        window.setGeometry(screen.availableGeometry())  # where no window manager maximises
    window.showMaximized()


def launch(paths: list[Path]) -> None:
    open_viewer(paths)
    napari.run()
