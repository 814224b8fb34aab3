"""The session with its review panel and scan bar, in a window without napari's canvas, which is slow to make."""

from napari.components import ViewerModel
from qtpy.QtWidgets import QVBoxLayout, QWidget

from napari_polypcad.widgets.ct.keys import KEYS
from napari_polypcad.widgets.ct.panels.model_panel import ModelPanel
from napari_polypcad.widgets.ct.panels.review.panel import ReviewPanel
from napari_polypcad.widgets.ct.panels.scan_bar import ScanBar
from napari_polypcad.widgets.ct.state.focus import Focus
from napari_polypcad.widgets.ct.state.session import Session
from napari_polypcad.widgets.keys import bind_keys
from tests.widgets.window import Window


class Panels(QWidget):
    def __init__(self):
        super().__init__()
        self.session = session = Session(self)
        self.focus, self.review = Focus(session), ReviewPanel(session)
        self.scan_bar, self.models = ScanBar(ViewerModel(), session), ModelPanel(session)
        layout = QVBoxLayout(self)
        for part in (self.scan_bar, self.review, self.models):
            layout.addWidget(part)
        actions = self.review.key_actions()
        actions |= {"comment": self.review.comment.setFocus, "other scan": self.focus.go_to_other_scan}
        self.keys = bind_keys(self, {name: KEYS[name] for name in actions}, actions)
        self.open_paths = self.scan_bar.open_paths

    @property
    def busy(self):
        return any(each.busy for each in (self.session, self.scan_bar, self.review.gallery.worker, self.models.worker))

    def closeEvent(self, event):
        self.session.release()
        self.scan_bar.release()


class Desk(Window):
    def __init__(self, qtbot, *paths):
        self.qtbot = qtbot
        self.widget = self.frame = Panels()
        self.session = self.widget.session
        qtbot.addWidget(self.widget)
        self.widget.show()
        self.activate()
        self.widget.review.gallery.list.setFocus()
        if paths:
            self.open(*paths)

    def open(self, *paths):
        super().open(*paths, find=False)
