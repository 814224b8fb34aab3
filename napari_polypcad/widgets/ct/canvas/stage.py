"""Put the workstation in the middle of napari's window, with napari's canvas as one of its views; and undo that."""

from typing import Any

from qtpy.QtCore import QMargins
from qtpy.QtWidgets import QWidget

from napari_polypcad.widgets.ct.canvas.canvas_pane import CanvasPane
from napari_polypcad.widgets.ct.views.board import Workstation
from napari_polypcad.widgets.jobs import when_destroyed
from napari_polypcad.widgets.napari_canvas import drawing_surface, main_window


class Stage:
    """napari's canvas never leaves its window, so it keeps its OpenGL context."""

    def __init__(self, owner: QWidget, workstation: Workstation, pane: CanvasPane) -> None:
        self._owner, self._workstation, self._pane = owner, workstation, pane
        self._borrowed: QWidget | None = None
        self._margins = QMargins()
        self.is_gone = False
        """A closing viewer deletes its canvas, and the pane with it, some time before its docks."""
        when_destroyed(pane, self._forget)
        for part in (workstation, pane):
            part.setParent(owner)
            part.hide()

    def _forget(self) -> None:
        self._borrowed, self.is_gone = None, True

    @property
    def is_set(self) -> bool:
        return self._borrowed is not None

    def set_up(self) -> None:
        window = main_window(self._owner)
        if self._borrowed or not (window and (middle := window.centralWidget()) and (layout := middle.layout())):
            return
        first_item: Any = layout.itemAt(0)
        self._borrowed = canvas = first_item.widget()
        self._margins = layout.contentsMargins()
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self._workstation)
        self._workstation.board.hold(canvas)
        self._workstation.show()
        self._pane.lie_on(drawing_surface(window))

    def take_down(self) -> None:
        if self._borrowed and (middle := self._workstation.parentWidget()) and (layout := middle.layout()):
            self._pane.lift_off(self._owner)
            layout.setContentsMargins(self._margins)
            layout.addWidget(self._borrowed)
            self._borrowed.show()
            self._workstation.setParent(self._owner)
            self._borrowed = None
