"""What the widget shows while nothing is open."""

from qtpy.QtWidgets import QListWidget, QVBoxLayout, QWidget

from napari_polypcad.widgets.controls import button, text_label
from napari_polypcad.widgets.endoscopy.panels.source_bar import SourceBar, visit_name


class Welcome(QWidget):
    def __init__(self, sources: SourceBar) -> None:
        super().__init__()
        self.opener, self.title, self.recent = sources.opener, text_label("Continue where you left off:"), QListWidget()
        self.recent.setToolTip("What you opened lately. Click to go back to the same frame.")
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 8, 0, 0)
        layout.addWidget(text_label("Open frames, a folder or a video, or drop them here."))
        layout.addWidget(
            button("Try generated frames", "Drawn frames and a clip; no data needed", self.opener.open_demo)
        )
        layout.addWidget(self.title)
        layout.addWidget(self.recent)
        layout.addStretch()
        self.recent.clicked.connect(lambda line: sources.reopen(self.opener.preferences.visits[line.row()]))
        self.opener.remembered.connect(self._list)
        self._list()

    def _list(self) -> None:
        visits = self.opener.preferences.visits
        self.recent.clear()
        self.recent.addItems(map(visit_name, visits))
        for part in (self.title, self.recent):
            part.setVisible(bool(visits))
