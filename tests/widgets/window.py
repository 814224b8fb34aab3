"""A real napari window with the CT widget, driven as a reader would."""

import numpy as np
from qtpy.QtCore import QEvent, QPoint, QPointF, Qt
from qtpy.QtGui import QImage, QKeySequence, QMouseEvent, QWheelEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication

LEFT, NO_BUTTON, NO_KEYS = Qt.MouseButton.LeftButton, Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier


class Window:
    def __init__(self, viewer, qtbot):
        self.viewer, self.qtbot = viewer, qtbot
        dock, self.widget = viewer.window.add_plugin_dock_widget("napari-polypcad", "CT colonography")
        self.session, self.frame = self.widget.session, dock.window()
        self.frame.setGeometry(0, 0, 1366, 768)
        self.activate()

    def activate(self):
        self.frame.activateWindow()
        self.qtbot.waitUntil(self.frame.isActiveWindow)

    def settle(self):
        QApplication.processEvents()  # a view asks for what it lacks as it is painted
        self.qtbot.waitUntil(lambda: not self.widget.busy, timeout=300_000)
        self.qtbot.wait(30)

    def open(self, *paths, find=True):
        self.widget.open_paths(list(paths))
        self.settle()
        if find and self.widget.find_button.isVisible():
            self.widget.find_button.click()
            self.settle()

    def press(self, *keys):
        for key in keys:
            QTest.keySequence(QApplication.focusWidget() or self.frame, QKeySequence(key))
            QApplication.processEvents()

    def _mouse(self, view, kind, xy, button, held, keys=NO_KEYS):
        place = QPointF(*map(float, np.rint(xy)))
        QApplication.sendEvent(view, QMouseEvent(kind, place, place, button, held, keys))

    def hover(self, view, xy):
        self._mouse(view, QEvent.Type.MouseMove, xy, NO_BUTTON, NO_BUTTON)

    def drag(self, view, start, end, button=LEFT, keys=NO_KEYS):
        self._mouse(view, QEvent.Type.MouseButtonPress, start, button, button, keys)
        self._mouse(view, QEvent.Type.MouseMove, end, NO_BUTTON, button, keys)
        self._mouse(view, QEvent.Type.MouseButtonRelease, end, button, NO_BUTTON, keys)
        QApplication.processEvents()

    def click(self, view, xy):
        self.drag(view, xy, xy)

    def double_click(self, view, xy):
        self.click(view, xy)
        self._mouse(view, QEvent.Type.MouseButtonDblClick, xy, LEFT, LEFT)
        self._mouse(view, QEvent.Type.MouseButtonRelease, xy, LEFT, NO_BUTTON)
        QApplication.processEvents()

    def wheel(self, view, notches, keys=NO_KEYS):
        place, turn = QPointF(20, 20), QPoint(0, round(120 * notches))
        event = QWheelEvent(place, place, QPoint(), turn, NO_BUTTON, keys, Qt.ScrollPhase.NoScrollPhase, False)
        QApplication.sendEvent(view, event)
        QApplication.processEvents()

    def pixels(self, view):
        """What a widget shows, as RGB."""
        image = view.grab().toImage().convertToFormat(QImage.Format.Format_RGBA8888)
        data = image.constBits().asstring(image.sizeInBytes())
        return np.frombuffer(data, np.uint8).reshape(image.height(), image.width(), 4)[..., :3].astype(int)

    def rows(self):
        rows = self.widget.review.gallery.list
        return [rows.item(n).text() for n in range(rows.count())]

    def verdicts(self):
        return [row.mark.verdict for row in self.session.selection.listed]

    def layer_names(self):
        return [layer.name for layer in self.viewer.layers]
