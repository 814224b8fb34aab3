"""The Why tab: the evidence for the chosen candidate."""

import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtGui import QShowEvent
from qtpy.QtWidgets import QLabel, QScrollArea, QVBoxLayout, QWidget

from napari_polypcad.ct.geometry.sampling import attenuation_hu
from napari_polypcad.ct.pictures.evidence import draw_evidence
from napari_polypcad.widgets.controls import pixmap, text_label
from napari_polypcad.widgets.ct.state.session import Session

_SCROLL_BAR = 18


class WhyPanel(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session, self.words, self.picture, self._scroll = session, text_label(), QLabel(), QScrollArea()
        self.picture.setToolTip("A polyp's patch is all cap, and its ring is not. Red dots are unusual for a polyp.")
        self._scroll.setWidget(self.picture)
        self._scroll.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(2, 4, 2, 2)
        layout.addWidget(self.words)
        layout.addWidget(self._scroll, 1)
        session.current_changed.connect(self._show)
        session.entries_changed.connect(self._show)

    def showEvent(self, event: QShowEvent | None) -> None:
        self._show()

    def _show(self) -> None:
        scan, entry = self.session.active, self.session.current
        if not self.isVisible():
            return
        self.picture.clear()
        if not (scan and entry):
            self.words.setText("Choose a candidate.")
            return
        inside, around = attenuation_hu(scan.scan, entry.centre_lps_mm, entry.size_mm)
        score = f"score {entry.score:.2f}" if entry.candidate else "not found by the detector"
        tissue = "no tissue around" if np.isnan(around) else f"{around:.0f} HU in the tissue around"
        self.words.setText(
            f"{entry.name}, {entry.size_mm:.1f} mm, {score}, {entry.mark.verdict}.\n{inside:.0f} HU inside; {tissue}."
        )
        if entry.candidate:
            self.picture.setPixmap(
                pixmap(draw_evidence(entry.candidate, self.session.model, self._scroll.width() - _SCROLL_BAR))
            )
            self.picture.adjustSize()
