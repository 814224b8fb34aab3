"""Why the model gave its class: a walk from the odds of an average polyp to those of this one."""

from itertools import accumulate

from qtpy.QtCore import QEvent, QRectF, Qt
from qtpy.QtGui import QColor, QHelpEvent, QPainter, QPaintEvent
from qtpy.QtWidgets import QToolTip, QWidget

from napari_polypcad.endoscopy.classifier import NEOPLASTIC, NON_NEOPLASTIC, Prediction
from napari_polypcad.endoscopy.features.groups import GROUP_MEANINGS
from napari_polypcad.endoscopy.reporting.wording import colour_of, probability_text
from napari_polypcad.widgets.endoscopy.state.session import Session

_LINE_PX, _NUMBER_PX = 17, 54
_NAME_SHARE = 0.5
_HOW_TO_READ = (
    "Log-odds of being neoplastic. Each bar begins where the one above ends, so they add up to the last.\n"
    "Yellow bars point to neoplastic, green ones to non-neoplastic. The upright line is p 0.5."
)


def account_lines(prediction: Prediction) -> list[tuple[str, float, float]]:
    """The words of each bar, and the log-odds at which it begins and ends. The last is the sum."""
    names, effects = zip(("starting point", prediction.baseline), *prediction.reasons, strict=True)
    ends = list(accumulate(effects))
    total = f"sum, which is p {probability_text(prediction.p_neoplastic)}"
    return [*zip(names, [0, *ends[:-1]], ends, strict=True), (total, 0, ends[-1])]


class Account(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self.lines: list[tuple[str, float, float]] = []
        self.setFixedHeight((len(GROUP_MEANINGS) + 2) * _LINE_PX)
        self.setToolTip(_HOW_TO_READ)
        session.changed.connect(self._renew)

    def _renew(self) -> None:
        case, lesion = self.session.case, self.session.lesion
        prediction = case.prediction(lesion) if case and lesion else None
        self.lines = account_lines(prediction) if prediction else []
        self.update()

    def event(self, event: QEvent | None) -> bool:
        if isinstance(event, QHelpEvent) and (line := event.pos().y() // _LINE_PX) < len(self.lines):
            QToolTip.showText(
                event.globalPos(), f"{GROUP_MEANINGS.get(self.lines[line][0], '')}\n{_HOW_TO_READ}".strip()
            )
            return True
        return super().event(event)

    def paintEvent(self, event: QPaintEvent | None) -> None:
        if not self.lines:
            return
        painter, middle = QPainter(self), int(Qt.AlignmentFlag.AlignVCenter)
        ends = [end for _, _, end in self.lines]
        low, high = min(-1, *ends), max(1, *ends)
        left = _NAME_SHARE * self.width()
        scale = (self.width() - left - _NUMBER_PX) / (high - low)
        painter.fillRect(QRectF(left - low * scale, 0, 1, len(self.lines) * _LINE_PX), QColor("gray"))
        for line, (name, start, end) in enumerate(self.lines):
            top, font = line * _LINE_PX, painter.font()
            font.setBold(line == len(self.lines) - 1)
            painter.setFont(font)
            bar = QRectF(
                left + (min(start, end) - low) * scale, top + 3, max(abs(end - start) * scale, 1), _LINE_PX - 6
            )
            painter.fillRect(
                bar, QColor(colour_of(None if line == 0 else NEOPLASTIC if end > start else NON_NEOPLASTIC))
            )
            words = painter.fontMetrics().elidedText(name, Qt.TextElideMode.ElideRight, int(left) - 4)
            place = QRectF(2, top, self.width() - 4, _LINE_PX)
            painter.drawText(place, middle, words)
            painter.drawText(place, middle | int(Qt.AlignmentFlag.AlignRight), f"{end - start:+.2f}")
        painter.end()
