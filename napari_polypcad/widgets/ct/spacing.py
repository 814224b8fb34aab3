"""Asking for the voxel spacing and orientation of a scan whose header does not give them."""

from qtpy.QtWidgets import QDialog, QDialogButtonBox, QDoubleSpinBox, QFormLayout, QLineEdit, QWidget

from napari_polypcad.ct.reading import ScanSource, UnknownSpacing
from napari_polypcad.errors import InputError
from napari_polypcad.widgets.controls import ERROR_STYLE, text_label

_AXES = ("Along a row", "Down a column", "Between slices")
_LARGEST_MM = 20.0


class SpacingDialog(QDialog):
    """Once accepted, `source` holds what was stated. With no `question`, the spacing may be left to the header."""

    def __init__(self, parent: QWidget | None, source: ScanSource, question: UnknownSpacing | None = None) -> None:
        super().__init__(parent)
        self.setWindowTitle("Spacing and orientation")
        self.setMinimumWidth(420)
        self.source, self._is_needed = source, question is not None
        form = QFormLayout(self)
        form.addRow(text_label(f"{source.description}: {question or 'state what its header lacks or has wrong.'}"))
        suggested = (question and question.suggested_mm) or source.stated.spacing_mm or (0.0, 0.0, 0.0)
        self.spacings = [QDoubleSpinBox() for _ in _AXES]
        for name, box, value in zip(_AXES, self.spacings, suggested, strict=True):
            box.setDecimals(4)
            box.setRange(0, _LARGEST_MM)
            box.setSingleStep(0.1)
            box.setSuffix(" mm")
            box.setSpecialValueText("not stated")
            box.setToolTip("From one voxel's centre to the next. Every size rests on it.")
            box.setValue(value)
            form.addRow(name, box)
        self.orientation = QLineEdit(source.stated.orientation or "")
        self.orientation.setPlaceholderText("optional, such as LPS")
        self.orientation.setToolTip(
            "Towards which side of the patient each of the three runs: L or R (left, right), P or A (posterior, "
            "anterior), S or I (superior, inferior)"
        )
        form.addRow("Orientation", self.orientation)
        self.error = text_label()
        self.error.setStyleSheet(ERROR_STYLE)
        self.error.hide()
        buttons = QDialogButtonBox()
        buttons.addButton(QDialogButtonBox.StandardButton.Ok)
        buttons.addButton(QDialogButtonBox.StandardButton.Cancel)
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        form.addRow(self.error)
        form.addRow(buttons)

    def accept(self) -> None:
        spacing_mm = [box.value() for box in self.spacings]
        is_stated = self._is_needed or any(spacing_mm)
        try:
            self.source = self.source.stating(spacing_mm if is_stated else None, self.orientation.text())
        except InputError as error:
            self.error.setText(str(error))
            self.error.show()
        else:
            super().accept()
