"""The Why tab: the evidence for the chosen mark."""

import numpy as np
from qtpy.QtCore import QEvent, Qt
from qtpy.QtWidgets import QLabel, QScrollArea, QVBoxLayout, QWidget

from napari_polypcad.ct.geometry.sampling import attenuation_hu
from napari_polypcad.ct.pictures.evidence import Sign, attenuation_in_words, draw_evidence, signs_of
from napari_polypcad.ct.review.rows import MarkRow
from napari_polypcad.ct.scan import Scan
from napari_polypcad.widgets.controls import check_box, pixmap, text_label
from napari_polypcad.widgets.ct.state.session import Session

_SCROLL_BAR = 18


def _in_words(scan: Scan, row: MarkRow, signs: list[Sign]) -> str:
    inside, around = attenuation_hu(scan, row.centre_lps_mm, row.extent_mm)
    size = f"{row.size_mm:.1f} mm ({row.size_source})" if row.size_mm else "not measured"
    score = "not found by the detector" if row.score is None else f"score {row.score:.2f}"
    tissue = "" if np.isnan(around) else f" The tissue around has {around:.0f} HU."
    lines = [f"{row.name}, {size}, {score}.", f"{inside:.0f} HU inside: {attenuation_in_words(inside)}.{tissue}"]
    if row.kind == "mass":
        lines.append("Marked as a mass for its size, or its thick and shouldered wall.")
    if signs:
        unusual = "; ".join(sign.words for sign in signs if not sign.is_typical)
        lines.append(f"Unlike most polyps in {unusual}." if unusual else "Every sign below is as in most polyps.")
    return "\n".join(lines)


class WhyPanel(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session, self.words, self.picture, self._scroll = session, text_label(), QLabel(), QScrollArea()
        self.picture.setToolTip("The dot is this mark. The bars span half, and nine tenths, of the training polyps.")
        self.every_feature = check_box(
            "All of the model's inputs", "Under their technical names", lambda _: self._show()
        )
        self._scroll.setWidget(self.picture)
        self._scroll.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(2, 4, 2, 2)
        for part in (self.words, self._scroll, self.every_feature):
            layout.addWidget(part, int(part is self._scroll))
        session.current_changed.connect(self._show)
        session.rows_changed.connect(self._show)

    def showEvent(self, event: QEvent | None) -> None:  # type: ignore[override]
        self._show()

    def _show(self) -> None:
        scan, row, model = self.session.active, self.session.current, self.session.searches.model
        if not self.isVisible():
            return
        self.picture.clear()
        if not (scan and row):
            self.words.setText("Choose a mark.")
            return
        self.words.setText(_in_words(scan.scan, row, signs_of(row.candidate, model) if row.candidate else []))
        if row.candidate:
            signs = signs_of(row.candidate, model, every_feature=self.every_feature.isChecked())
            self.picture.setPixmap(pixmap(draw_evidence(signs, row.candidate.histograms, self.width() - _SCROLL_BAR)))
            self.picture.adjustSize()
