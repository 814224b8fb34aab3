"""The Qt side of napari's canvas."""

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication, QMainWindow, QOpenGLWidget, QWidget  # type: ignore[attr-defined]


def main_window(widget: QWidget | None) -> QMainWindow | None:
    """Also of a widget in a floating dock."""
    while widget is not None and not isinstance(widget, QMainWindow):
        widget = widget.parentWidget()
    return widget


def drawing_surface(window: QMainWindow) -> QWidget:
    middle = window.centralWidget()
    assert middle is not None
    return middle.findChild(QOpenGLWidget)


def confine_opengl(window: QMainWindow) -> None:
    """Give the canvas a native window of its own.

    Otherwise OpenGL puts the whole main window together whenever any part of it changes, which takes 25 ms without a
    graphics card. Only X11 is known to need this and to bear it.
    """
    if QApplication.platformName() == "xcb" and (holder := drawing_surface(window).parentWidget()):
        QApplication.setAttribute(Qt.ApplicationAttribute.AA_DontCreateNativeWidgetSiblings)
        holder.setAttribute(Qt.WidgetAttribute.WA_DontCreateNativeAncestors)
        holder.setAttribute(Qt.WidgetAttribute.WA_NativeWindow)
