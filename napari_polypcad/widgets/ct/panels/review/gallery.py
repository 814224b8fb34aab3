"""The ranked gallery: a picture from inside for each mark, sorted and filtered."""

import html
from functools import partial

import numpy as np
from qtpy.QtCore import QObject, QSize, Qt, Signal
from qtpy.QtGui import QFocusEvent, QIcon
from qtpy.QtWidgets import QListWidget, QListWidgetItem, QVBoxLayout, QWidget
from superqt.utils import signals_blocked

from napari_polypcad.ct.pictures.inside import lesion_picture
from napari_polypcad.ct.review.marks import VERDICT_RGB, Verdict
from napari_polypcad.ct.review.position import Position
from napari_polypcad.ct.review.rows import MarkRow
from napari_polypcad.ct.review.store import MarkEdit
from napari_polypcad.progress import Progress
from napari_polypcad.widgets.controls import choice, pixmap, row, text_label
from napari_polypcad.widgets.ct.keys import KEYS
from napari_polypcad.widgets.ct.state.selection import SCORES, SIZES, SORTS, VERDICTS
from napari_polypcad.widgets.ct.state.session import Session
from napari_polypcad.widgets.jobs import Worker

THUMBNAIL_PX = 60
_STRIPE_PX = 4
_PICTURES_A_JOB = 16
_WHOSE_SIZE = {"caliper": "your caliper", "automatic": "detector's"}
_PlaceKey = tuple[str, bytes]


def size_in_words(mark_row: MarkRow) -> str:
    if mark_row.size_mm is None:
        return "not measured"
    return f"{mark_row.size_mm:.1f} mm ({_WHOSE_SIZE[mark_row.size_source]})"


def place_in_words(position: Position, mark_row: MarkRow) -> str:
    distance_mm = position.distance_mm(mark_row)
    segment = position.segment(mark_row) or "segment unknown"
    return segment if distance_mm is None else f"{segment}, {distance_mm / 10:.0f} cm"


class Thumbnails(QObject):
    """Small views from inside, drawn a few at a time in a worker and kept until the wall changes."""

    drawn = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.session, self.worker = session, Worker(self)
        self._pictures: dict[_PlaceKey, np.ndarray] = {}
        self._wanted: dict[_PlaceKey, MarkRow] = {}
        session.scan_changed.connect(self._forget)

    def _forget(self) -> None:
        self.worker.cancel()
        self._pictures, self._wanted = {}, {}

    def icon(self, mark_row: MarkRow) -> QIcon:
        """With a stripe in the verdict's colour. It is black until `drawn` fires."""
        key = mark_row.scan_key, mark_row.centre_lps_mm.tobytes()
        if key not in self._pictures:
            self._wanted[key] = mark_row
        rgb = np.zeros((THUMBNAIL_PX, THUMBNAIL_PX + _STRIPE_PX, 3), np.uint8)
        rgb[:, _STRIPE_PX:] = self._pictures.get(key, 0)
        rgb[:, :_STRIPE_PX] = VERDICT_RGB[mark_row.mark.verdict]
        icon = QIcon(picture := pixmap(rgb))
        for mode in (QIcon.Mode.Selected, QIcon.Mode.Disabled):
            icon.addPixmap(picture, mode)
        return icon

    def draw_wanted(self) -> None:
        walls = {scan.key: scan.detection.wall for scan in self.session.scans if scan.detection}
        batch = [(key, wanted) for key, wanted in self._wanted.items() if key[0] in walls][:_PICTURES_A_JOB]
        if not batch or self.worker.busy:
            return

        def draw(progress: Progress) -> dict[_PlaceKey, np.ndarray]:
            return {
                key: lesion_picture(walls[key[0]], each.centre_lps_mm, each.axis_lps, each.extent_mm, THUMBNAIL_PX)
                for key, each in batch
            }

        def done(pictures: dict[_PlaceKey, np.ndarray]) -> None:
            self._pictures |= pictures
            self._wanted = {key: wanted for key, wanted in self._wanted.items() if key not in pictures}
            self.drawn.emit()
            self.draw_wanted()

        self.worker.start(draw, done)


class _RowList(QListWidget):
    """A list that chooses a row only when the reader does."""

    def keyboardSearch(self, search: str | None) -> None:
        """A stray letter would jump to a row."""

    def focusInEvent(self, event: QFocusEvent | None) -> None:
        # Qt's own would choose the first row.
        QWidget.focusInEvent(self, event)


class Gallery(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session, self.thumbnails = session, Thumbnails(session)
        self.worker = self.thumbnails.worker
        always = "Confirmed polyps are always listed."
        self.sort = choice(SORTS, "The order of the list", partial(self._filter, "sort"))
        self.scores = choice(SCORES, f"Filter by score. {always}", partial(self._filter, "scores"))
        self.sizes = choice(SIZES, f"Filter by size. {always}", partial(self._filter, "sizes"))
        self.verdicts = choice(VERDICTS, f"Filter by verdict. {always}", partial(self._filter, "verdicts"))
        self.list = _RowList()
        self.list.setIconSize(QSize(THUMBNAIL_PX + _STRIPE_PX, THUMBNAIL_PX))
        self.list.setMinimumHeight(THUMBNAIL_PX + 10)
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.list.setStyleSheet("QListWidget::item { padding: 1px; }")
        self.list.currentRowChanged.connect(self._choose)
        self.progress = text_label()
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(3)
        for part in (row(self.sort, self.scores), row(self.sizes, self.verdicts), self.list, self.progress):
            layout.addWidget(part, int(part is self.list))
        for signal in (session.rows_changed, session.ledger.trouble_changed, self.thumbnails.drawn):
            signal.connect(self._fill)
        session.current_changed.connect(self._highlight)

    def _filter(self, name: str, chosen: str) -> None:
        self.session.selection.set_filter(**{name: chosen})

    def _choose(self, index: int) -> None:
        if index >= 0:
            self.session.selection.select(self.session.selection.listed[index])

    def _words(self, position: Position, mark_row: MarkRow) -> str:
        mark, session = mark_row.mark, self.session
        found = "" if mark.added else "no longer found"
        if mark_row.score is not None:
            found = f"score {mark_row.score:.2f}"
        unsaved = [(edit.scan_key, edit.mark.id) for edit in session.ledger.unsaved if isinstance(edit, MarkEdit)]
        state = [
            "NOT SAVED" if mark_row.key in unsaved else "",
            mark.verdict,
            mark.reason if mark.verdict == Verdict.FALSE else "",
            "paired" if mark.partners else "",
            "seen in the other scan" if mark_row.has_flagged_partner else "",
            "NEW" if any(mark_row.candidate is new.candidate for new in session.searches.came) else "",
        ]
        lines = (
            [mark_row.name, "mass" if mark_row.kind == "mass" else "", size_in_words(mark_row)],
            [place_in_words(position, mark_row), found],
        )
        words = [*("   ".join(filter(None, line)) for line in lines), ", ".join(filter(None, state))]
        if session.readers.others and not session.readers.others_hidden:
            others = [f"{other.reader}: {other.verdict}" for other in session.readers.others_on(mark_row)]
            words.append("; ".join(others) or "no other verdict")
        return "\n".join(words)

    def _fill(self) -> None:
        position, listed = self.session.position, self.session.selection.listed
        with signals_blocked(self.list):
            while self.list.count() > len(listed):
                self.list.takeItem(self.list.count() - 1)
            for index, mark_row in enumerate(listed):
                item = self.list.item(index) or QListWidgetItem(self.list)
                item.setText(self._words(position, mark_row) if position else "")
                item.setToolTip(f"<p style='white-space: pre'>{html.escape(item.text())}</p>")
                item.setIcon(self.thumbnails.icon(mark_row))
        self._highlight()
        self.progress.setText(self._progress_in_words() + self.session.searches.changes_in_words())
        self.thumbnails.draw_wanted()

    def _progress_in_words(self) -> str:
        session = self.session
        if (position := session.position) is None:
            return ""
        done, listed = position.progress
        if session.readers.marks_hidden:
            return f"You have marked {listed}. To mark a polyp, press Add ({KEYS['Add']}) and click on it."
        words = f"{done} of {listed} reviewed" if listed else "Nothing is flagged. That does not exclude polyps"
        if hidden := listed - sum(mark_row.is_listed for mark_row in session.selection.listed):
            words += f"; {hidden} hidden by the filter"
        if done == listed and session.partner:
            there_done, there_listed = (partner := session.position_of(session.partner)).progress
            words += f"; {there_listed - there_done} to go in {partner.label}" if there_done < there_listed else ""
        return words

    def _highlight(self) -> None:
        current = self.session.current
        with signals_blocked(self.list):
            self.list.setCurrentRow(self.session.selection.listed.index(current) if current else -1)
            if current is None:
                self.list.clearSelection()
