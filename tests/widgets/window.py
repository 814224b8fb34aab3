"""A real napari window with the CT widget, driven as a reader would."""

from qtpy.QtCore import QPoint, Qt
from qtpy.QtGui import QKeySequence
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication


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
        self.qtbot.waitUntil(lambda: not self.widget.busy, timeout=300_000)
        self.qtbot.wait(30)

    def open(self, *paths, find=True):
        self.widget.open_paths(list(paths))
        self.settle()
        if find:
            self.widget.find_button.click()
            self.settle()

    def press(self, *keys):
        for key in keys:
            QTest.keySequence(QApplication.focusWidget() or self.frame, QKeySequence(key))
            QApplication.processEvents()

    def click(self, view, xy):
        QTest.mouseClick(view, Qt.MouseButton.LeftButton, pos=QPoint(*map(round, xy)))

    def drag(self, view, start, end):
        self.qtbot.mousePress(view, Qt.MouseButton.LeftButton, pos=QPoint(*map(round, start)))
        view.dragged.emit(*map(float, end), float(end[0] - start[0]), float(end[1] - start[1]))
        self.qtbot.mouseRelease(view, Qt.MouseButton.LeftButton, pos=QPoint(*map(round, end)))

    def rows(self):
        rows = self.widget.review.gallery.list
        return [rows.item(n).text() for n in range(rows.count())]

    def verdicts(self):
        return [entry.mark.verdict for entry in self.session.order()]

    def layer_names(self):
        return [layer.name for layer in self.viewer.layers]
