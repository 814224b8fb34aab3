"""What the two dock widgets have in common."""

from typing import Any

import napari
from qtpy.QtCore import QEvent, QSize, Qt
from qtpy.QtGui import QShowEvent
from qtpy.QtWidgets import QApplication, QSizePolicy, QVBoxLayout, QWidget

from napari_polypcad.widgets.napari_canvas import confine_opengl, main_window


class PluginWidget(QWidget):
    """Both widgets may be open in one viewer. Its canvas belongs to the one *on stage*, which was used last."""

    def __init__(self, napari_viewer: napari.Viewer, width: int) -> None:
        super().__init__()
        # napari's proxy makes a new object of every layer that it hands out, so layers could not be told apart.
        self.viewer = getattr(napari_viewer, "__wrapped__", napari_viewer)
        self.on_stage = not self._rivals()
        self.stage_areas: list[QWidget] = [self]
        """Where a click takes the stage. A widget adds its other docks."""
        self.stack = QVBoxLayout(self)
        self.stack.setContentsMargins(4, 8, 4, 2)
        self.stack.setSpacing(4)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        self.setMinimumWidth(width)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        application: Any = QApplication.instance()
        application.focusChanged.connect(self._follow_focus)

    def release(self) -> None:
        """Stop work and let go of the viewer, when the dock is closed."""
        raise NotImplementedError

    def set_on_stage(self, on: bool) -> None:
        """Show or hide whatever this widget puts on the canvas. `on_stage` has its new value already."""

    def take_stage(self) -> None:
        """Take the canvas from the other widget, as on opening something."""
        for rival in self._rivals():
            if rival.on_stage:
                rival.on_stage = False
                rival.set_on_stage(False)
        if not self.on_stage:
            self.on_stage = True
            if dock := self.parentWidget():
                dock.raise_()  # it may be a tab behind the other
            self.set_on_stage(True)

    def _rivals(self) -> list["PluginWidget"]:
        docked = self.viewer.window.dock_widgets.values()
        return [widget for widget in docked if isinstance(widget, PluginWidget) and widget is not self]

    def _follow_focus(self, old: QWidget | None, new: QWidget | None) -> None:
        if not self.on_stage and new and any(area is new or area.isAncestorOf(new) for area in self.stage_areas):
            self.take_stage()

    def sizeHint(self) -> QSize:
        return QSize(self.minimumWidth(), 600)

    def showEvent(self, event: QShowEvent | None) -> None:
        if window := main_window(self):
            confine_opengl(window)

    def event(self, event: QEvent | None) -> bool:
        # Closing a plugin's dock only takes the widget out of it.
        if event and event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self.stage_areas = []
            self.release()
            if self.on_stage and (rivals := self._rivals()):
                rivals[0].take_stage()
            self.deleteLater()
        return super().event(event)
