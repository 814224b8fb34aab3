"""What the two dock widgets have in common."""

import napari
from qtpy.QtCore import QEvent, QSize
from qtpy.QtWidgets import QSizePolicy, QVBoxLayout, QWidget


class PluginWidget(QWidget):
    def __init__(self, napari_viewer: napari.Viewer, width: int) -> None:
        super().__init__()
        # napari's proxy makes a new object of every layer that it hands out, so layers could not be told apart.
        self.viewer = getattr(napari_viewer, "__wrapped__", napari_viewer)
        self.stack = QVBoxLayout(self)
        self.stack.setContentsMargins(4, 8, 4, 2)
        self.stack.setSpacing(4)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        self.setMinimumWidth(width)

    def release(self) -> None:
        """Stop work and let go of the viewer, when the dock is closed."""
        raise NotImplementedError

    def sizeHint(self) -> QSize:
        return QSize(self.minimumWidth(), 600)

    def event(self, event: QEvent | None) -> bool:
        # Closing a plugin's dock only takes the widget out of it.
        if event and event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self.release()
            self.deleteLater()
        return super().event(event)
