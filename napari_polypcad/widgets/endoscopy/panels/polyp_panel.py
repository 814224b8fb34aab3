"""The polyps of the frame: their classes, the reasons, and the reader's corrections."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from qtpy.QtCore import QRectF, Qt
from qtpy.QtGui import QColor, QIcon, QPainter, QPaintEvent, QPixmap
from qtpy.QtWidgets import QFileDialog, QListWidget, QListWidgetItem, QVBoxLayout, QWidget

from napari_polypcad.endoscopy.classifier import CONFIDENT, NEOPLASTIC, NON_NEOPLASTIC, SHIPPED, load_model
from napari_polypcad.endoscopy.networks import OUTLINE_KIND, load_network, shipped_outliner
from napari_polypcad.widgets.controls import button, choice, row, text_label
from napari_polypcad.widgets.endoscopy.layers import Layers
from napari_polypcad.widgets.endoscopy.session import Session
from napari_polypcad.widgets.endoscopy.style import call_text, colour_of

_LINE_PX = 19
_FROM_FILE = "from a file…"


class Reasons(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self.setFixedHeight(6 * _LINE_PX)
        self.setToolTip(
            "Roughly how far each feature of the selected polyp moves the log-odds.\n"
            "Orange is towards neoplastic, green towards non-neoplastic."
        )
        session.frame_changed.connect(self.update)

    def paintEvent(self, event: QPaintEvent | None) -> None:
        if not (polyp := self.session.polyp) or not polyp.prediction:
            return
        painter, reasons = QPainter(self), polyp.prediction.reasons
        middle = Qt.AlignmentFlag.AlignVCenter
        painter.drawText(QRectF(0, 0, self.width(), _LINE_PX), middle, "What weighed most in this frame:")
        longest = max(1.0, *(abs(effect) for _, effect in reasons))
        for line, (name, effect) in enumerate(reasons, 1):
            place = QRectF(0, line * _LINE_PX, self.width(), _LINE_PX - 2)
            colour = QColor(colour_of(NEOPLASTIC if effect > 0 else NON_NEOPLASTIC))
            colour.setAlpha(130)
            painter.fillRect(QRectF(0, place.top(), place.width() * abs(effect) / longest, place.height()), colour)
            painter.drawText(place.adjusted(4, 0, -4, 0), middle, name)
            painter.drawText(
                place.adjusted(4, 0, -4, 0), int(middle) | int(Qt.AlignmentFlag.AlignRight), f"{effect:+.2f}"
            )
        painter.end()


def _swatch(label: str | None) -> QIcon:
    square, icon = QPixmap(12, 12), QIcon()
    square.fill(QColor(colour_of(label)))
    for mode in (QIcon.Mode.Normal, QIcon.Mode.Selected):
        icon.addPixmap(square, mode)
    return icon


class PolypPanel(QWidget):
    def __init__(self, layers: Layers) -> None:
        super().__init__()
        self.session = session = layers.session
        self.results = layers.results
        self.polyps = QListWidget()
        self.polyps.setMinimumHeight(48)
        self.polyps.setMaximumHeight(200)
        self.polyps.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.polyps.setToolTip(
            "The polyps of this frame. p is the calibrated probability of being neoplastic;\n"
            f"between {1 - CONFIDENT} and {CONFIDENT} the polyp is called uncertain."
        )
        self.classes = {
            label: button(
                label.capitalize(),
                f"Your class for the selected polyp ({key}); again to take it back",
                partial(self.toggle, label),
            )
            for label, key in ((NON_NEOPLASTIC, "Alt+1"), (NEOPLASTIC, "Alt+2"))
        }
        for control in self.classes.values():
            control.setCheckable(True)
        self.remove = button(
            "Not a polyp", "Remove the selected outline; Ctrl+Z brings it back", layers.remove_selected
        )
        self.refine = button("Refine", "Shrink the selected outline to the polyp, by k-means", layers.refine_selected)
        self.reset = button("Reset", "Withdraw all corrections to this frame", session.withdraw_correction)
        self.tools = (
            button("Box", "Drag a box round a missed polyp; k-means finds its outline", layers.start_box),
            button(
                "Draw", "Click round a missed polyp, and double-click to close", partial(layers.use_tool, "polygon")
            ),
            button("Brush", "Add to the selected outline", partial(layers.use_tool, "paint")),
            button("Erase", "Take away from an outline", partial(layers.use_tool, "erase")),
        )
        self.model = choice(
            [*SHIPPED, _FROM_FILE],
            "default: NSCT, GFD and learned features. paper: NSCT and GFD, ranked, with an MLP.\n"
            "Or a classifier (.npz) or outline network (.onnx) that you trained.",
        )
        self._model_name = self._asked_name = SHIPPED[0]
        layout = QVBoxLayout(self)
        layout.setContentsMargins(4, 4, 4, 4)
        layout.setSpacing(4)
        parts = (
            self.polyps,
            row(*self.classes.values(), self.remove),
            row(*self.tools, self.refine, self.reset),
            Reasons(session),
            row(text_label("Model"), self.model, stretch=self.model),
        )
        for part in parts:
            layout.addWidget(part, int(part is self.polyps))
        layout.addStretch()
        self.polyps.currentRowChanged.connect(self._select)
        self.model.activated.connect(self._choose_model)
        session.frame_changed.connect(self._show)
        self.results.clip_changed.connect(self._show)
        session.opened.connect(self._keep_model_name)
        session.opener.failed.connect(self._restore_model_name)
        self._show()

    def _own_label(self, number: int) -> str | None:
        frame = self.session.frame
        return frame.correction.label(number) if frame and frame.correction else None

    def toggle(self, label: str) -> None:
        self.session.set_label(None if self._own_label(self.session.selected) == label else label)

    def _select(self, line: int) -> None:
        if self.session.frame and line >= 0:
            self.session.select(self.session.frame.analysis.polyps[line].number)

    def _show(self) -> None:
        frame, selected = self.session.frame, self.session.polyp
        polyps = frame.analysis.polyps if frame else ()
        self.polyps.blockSignals(True)
        while self.polyps.count() > len(polyps):
            self.polyps.takeItem(len(polyps))
        for line, polyp in enumerate(polyps):
            own = self._own_label(polyp.number)
            if (item := self.polyps.item(line)) is None:
                item = QListWidgetItem(self.polyps)
            followed = self.results.followed(polyp)
            call, own = followed or polyp.prediction, own or (followed.reader_label if followed else None)
            detail = f"this frame alone: {call_text(polyp.prediction)}" if followed else f"{polyp.outline} outline"
            item.setIcon(_swatch(own or (call.label if call else None)))
            item.setText(f"{self.results.name_of(polyp)}: {call_text(call)}\n{f'you say {own}' if own else detail}")
            if polyp is selected:
                self.polyps.setCurrentRow(line)
        self.polyps.blockSignals(False)
        for label, control in self.classes.items():
            control.setChecked(selected is not None and self._own_label(selected.number) == label)
        for control in (*self.classes.values(), self.remove, self.refine):
            control.setEnabled(selected is not None)
        for control in self.tools:
            control.setEnabled(frame is not None)
        self.reset.setEnabled(bool(frame and frame.correction))

    def use_model(self, name: str | Path) -> None:
        """'default' and 'paper' also bring back the shipped outline network."""
        self._asked_name = Path(name).name
        if isinstance(name, str):
            self.session.use_models(lambda old: replace(old, classifier=load_model(name), outliner=shipped_outliner()))
        elif name.suffix.lower() == ".onnx":
            self.session.use_models(lambda old: replace(old, outliner=load_network(name, OUTLINE_KIND)))
        else:
            self.session.use_models(lambda old: replace(old, classifier=load_model(name)))

    def _choose_model(self, line: int) -> None:
        if line < len(SHIPPED):
            self.use_model(SHIPPED[line])
        elif name := QFileDialog.getOpenFileName(self, "Open a model", filter="Models (*.npz *.onnx)")[0]:
            self.use_model(Path(name))
        else:
            self._restore_model_name()

    def _keep_model_name(self) -> None:
        self._model_name = self._asked_name
        self._restore_model_name()

    def _restore_model_name(self) -> None:
        name = self._asked_name = self._model_name
        self.model.setItemText(len(SHIPPED), _FROM_FILE if name in SHIPPED else f"{name}…")
        self.model.setCurrentIndex(SHIPPED.index(name) if name in SHIPPED else len(SHIPPED))
