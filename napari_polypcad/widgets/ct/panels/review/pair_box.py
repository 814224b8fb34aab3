"""The question "Same lesion?", with a picture of both sightings."""

from functools import partial

from qtpy.QtCore import QSize
from qtpy.QtWidgets import QFrame, QHBoxLayout, QToolButton

from napari_polypcad.ct.review.lesions import Pair, Sighting
from napari_polypcad.widgets.controls import button, column, row, text_label
from napari_polypcad.widgets.ct.keys import KEYS
from napari_polypcad.widgets.ct.panels.review.gallery import THUMBNAIL_PX, Thumbnails, place_in_words
from napari_polypcad.widgets.ct.state.session import Session

_LONGEST_LABEL = 16


def sighting_in_words(sighting: Sighting) -> str:
    label, size_mm = sighting.position.label, sighting.row.size_mm
    short = label if len(label) <= _LONGEST_LABEL else f"{label[: _LONGEST_LABEL - 1]}…"
    return f"{short} {sighting.row.name}, " + (f"{size_mm:.0f} mm" if size_mm else "no size")


class PairBox(QFrame):
    def __init__(self, session: Session, thumbnails: Thumbnails) -> None:
        super().__init__()
        self.session, self._thumbnails = session, thumbnails
        self.pair: Pair | None = None
        self.words = text_label()
        self.pictures = [QToolButton(), QToolButton()]
        for index, picture in enumerate(self.pictures):
            picture.setIconSize(QSize(THUMBNAIL_PX + 4, THUMBNAIL_PX))
            picture.setStyleSheet("padding: 0; min-height: 60px; min-width: 64px;")
            picture.setToolTip("Go to this sighting")
            picture.clicked.connect(partial(self._go_to, index))
        self.join = button(
            "Same", f"One lesion, seen twice: it counts once ({KEYS['same']})", partial(self.answer, is_same=True)
        )
        self.part = button(
            "Not same", f"Two different things ({KEYS['not same']})", partial(self.answer, is_same=False)
        )
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 2, 0, 2)
        layout.setSpacing(3)
        for picture in self.pictures:
            layout.addWidget(picture)
        layout.addWidget(column(self.words, row(self.join, self.part)), 1)
        for signal in (session.rows_changed, session.current_changed, thumbnails.drawn):
            signal.connect(self._show)
        self.hide()

    def _show(self) -> None:
        self.pair = pair = self.session.selection.question
        self.setVisible(pair is not None)
        if not (pair and (study := self.session.study)):
            return
        is_joined = pair.second.row.key in study.lesion_of(pair.first.row).key
        sightings = pair.first, pair.second
        heading = "One lesion:" if is_joined else "Same lesion?"
        if self.session.current is None or pair.other(self.session.current) is None:
            heading = "Still open: same lesion?"
        self.words.setText("\n".join([heading, *map(sighting_in_words, sightings)]))
        self.join.setVisible(not is_joined)
        for picture, sighting in zip(self.pictures, sightings, strict=True):
            is_open = self.session.scan_of(sighting.row) is not None
            place = place_in_words(sighting.position, sighting.row)
            picture.setIcon(self._thumbnails.icon(sighting.row))
            picture.setEnabled(is_open)
            picture.setToolTip(f"{place}. " + ("Click to go there." if is_open else "Its scan is not open."))
        self._thumbnails.draw_wanted()

    def _go_to(self, index: int) -> None:
        if self.pair:
            self.session.selection.select((self.pair.first, self.pair.second)[index].row)

    def answer(self, *, is_same: bool) -> None:
        """Settle the pair that is on the screen."""
        if self.pair and self.isVisible():
            settle = self.session.verdicts.join if is_same else self.session.verdicts.part
            settle(self.pair.first.row, self.pair.second.row)
