"""The ranked gallery: a picture from inside for each candidate, sorted and filtered."""

from collections.abc import Callable

import numpy as np
from qtpy.QtCore import QSize, Qt
from qtpy.QtGui import QIcon
from qtpy.QtWidgets import QListWidget, QListWidgetItem, QVBoxLayout, QWidget

from napari_polypcad.ct.colon.wall import Wall
from napari_polypcad.ct.pictures.camera import camera_on
from napari_polypcad.ct.pictures.inside import look, paint
from napari_polypcad.ct.review.entries import MarkRow
from napari_polypcad.ct.review.marks import VERDICT_RGB, Verdict
from napari_polypcad.progress import Progress
from napari_polypcad.widgets.controls import choice, pixmap, row, text_label
from napari_polypcad.widgets.ct.state.session import Session
from napari_polypcad.widgets.jobs import Worker

_THUMBNAIL = 60
_PICTURES_A_JOB = 16
SORTS: dict[str, Callable[[MarkRow], float]] = {
    "By score": lambda entry: -entry.score,
    "By size": lambda entry: -entry.size_mm,
    "By verdict": lambda entry: [Verdict.POLYP, Verdict.UNSURE, Verdict.NONE, Verdict.FALSE].index(entry.mark.verdict),
}
SCORES: dict[str, Callable[[MarkRow], bool]] = {
    "Flagged": lambda entry: entry.is_listed,
    "Score ≥ 0.9": lambda entry: entry.score >= 0.9,
    "Score ≥ 0.1": lambda entry: entry.is_listed or entry.score >= 0.1,
    "Any score": lambda entry: True,
}
SIZES = {"Any size": 0.0, "≥ 6 mm": 5.45, "≥ 10 mm": 9.45}
"""Sizes are reported in whole mm, so 5.5 counts as 6."""
VERDICTS = {"Any verdict": None, **{verdict.capitalize(): verdict for verdict in Verdict}}


def _thumbnail(wall: Wall, entry: MarkRow) -> np.ndarray:
    camera = camera_on(wall, entry.centre_lps_mm, entry.axis_lps, entry.size_mm)
    return (
        paint(look(wall, camera, _THUMBNAIL, _THUMBNAIL)) if camera else np.zeros((_THUMBNAIL, _THUMBNAIL, 3), np.uint8)
    )


class Gallery(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session, self.worker = session, Worker(self)
        self._shown: list[MarkRow] = []
        self._pictures: dict[bytes, np.ndarray] = {}
        refilter = lambda _: session.entries_changed.emit()  # noqa: E731
        self.sort = choice(SORTS, "The order of the list", refilter)
        self.scores = choice(SCORES, "Filter by score. Confirmed polyps are always listed.", refilter)
        self.sizes = choice(SIZES, "Filter by size. Confirmed polyps are always listed.", refilter)
        self.verdicts = choice(VERDICTS, "Filter by verdict. Confirmed polyps are always listed.", refilter)
        self.list = QListWidget()
        self.list.setToolTip("Choose a row to go to that candidate")
        self.list.setIconSize(QSize(_THUMBNAIL + 4, _THUMBNAIL))
        self.list.setUniformItemSizes(True)
        self.list.setMinimumHeight(2 * _THUMBNAIL)
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.list.setStyleSheet("QListWidget::item { padding: 1px; }")
        self.list.currentRowChanged.connect(lambda n: session.select(self._shown[n]) if n >= 0 else None)
        self.progress = text_label()
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(3)
        for part in (row(self.sort, self.scores), row(self.sizes, self.verdicts), self.list, self.progress):
            layout.addWidget(part, int(part is self.list))
        session.order = lambda: self._shown
        session.scan_changed.connect(self._forget_pictures)
        session.entries_changed.connect(self._fill)
        session.current_changed.connect(self._highlight)

    def _passes(self, entry: MarkRow) -> bool:
        return entry.mark.verdict == Verdict.POLYP or (
            SCORES[self.scores.currentText()](entry)
            and entry.size_mm >= SIZES[self.sizes.currentText()]
            and VERDICTS[self.verdicts.currentText()] in (None, entry.mark.verdict)
        )

    def _forget_pictures(self) -> None:
        self.worker.cancel()
        self._pictures, self._shown = {}, []

    def _words(self, entry: MarkRow) -> str:
        scan, mark = self.session.active, entry.mark
        score = (
            f"score {entry.score:.2f}" if entry.candidate else entry.size_source if mark.added else "no longer found"
        )
        place = f"{scan.segment(entry)}, {scan.distance_mm(entry) / 10:.0f} cm" if scan and scan.detection else ""
        is_new = any(entry.candidate is new.candidate for new in self.session.changes[0])
        state = [
            mark.reason if mark.verdict == Verdict.FALSE else "",
            "paired" if mark.partner else "",
            "NEW" if is_new else "",
        ]
        return f"{entry.name}   {entry.size_mm:.1f} mm   {score}\n{place}\n" + ", ".join(
            filter(None, [mark.verdict, *state])
        )

    def _icon(self, entry: MarkRow) -> QIcon:
        rgb = np.zeros((_THUMBNAIL, _THUMBNAIL + 4, 3), np.uint8)
        rgb[:, 4:] = self._pictures.get(entry.centre_lps_mm.tobytes(), 0)
        rgb[:, :4] = VERDICT_RGB[entry.mark.verdict]
        icon = QIcon(picture := pixmap(rgb))
        icon.addPixmap(picture, QIcon.Mode.Selected)
        return icon

    def _fill(self) -> None:
        scan = self.session.active
        self._shown = sorted(filter(self._passes, scan.entries if scan else []), key=SORTS[self.sort.currentText()])
        self.list.blockSignals(True)
        while self.list.count() > len(self._shown):
            self.list.takeItem(self.list.count() - 1)
        for n, entry in enumerate(self._shown):
            item = self.list.item(n) or QListWidgetItem(self.list)
            item.setText(self._words(entry))
            item.setIcon(self._icon(entry))
        self.list.blockSignals(False)
        self._highlight()
        self._show_progress()
        self._draw_missing()

    def _show_progress(self) -> None:
        scan = self.session.active
        done, listed = scan.progress if scan else (0, 0)
        hidden = sum(entry.is_listed and entry not in self._shown for entry in scan.entries) if scan else 0
        words = f"{done} of {listed} reviewed" if listed else "Nothing is flagged. That does not exclude polyps."
        self.progress.setText(
            words + (f"; {hidden} hidden by the filter" if hidden else "") + self.session.changes_in_words()
        )

    def _highlight(self) -> None:
        self.list.blockSignals(True)
        self.list.setCurrentRow(self._shown.index(self.session.current) if self.session.current in self._shown else -1)
        self.list.blockSignals(False)

    def _draw_missing(self) -> None:
        scan = self.session.active
        missing = [entry for entry in self._shown if entry.centre_lps_mm.tobytes() not in self._pictures][
            :_PICTURES_A_JOB
        ]
        if not (missing and scan and scan.detection) or self.worker.busy:
            return
        wall = scan.detection.wall

        def draw(progress: Progress) -> dict[bytes, np.ndarray]:
            return {entry.centre_lps_mm.tobytes(): _thumbnail(wall, entry) for entry in missing}

        def done(pictures: dict[bytes, np.ndarray]) -> None:
            self._pictures.update(pictures)
            for n, entry in enumerate(self._shown):
                if entry.centre_lps_mm.tobytes() in pictures and (item := self.list.item(n)):
                    item.setIcon(self._icon(entry))
            self._draw_missing()

        self.worker.start(draw, done)
