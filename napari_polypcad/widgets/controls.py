"""Small Qt controls, each made with its tooltip."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from qtpy.QtCore import QObject, Qt, QTimer
from qtpy.QtGui import QImage, QPixmap
from qtpy.QtWidgets import QBoxLayout, QCheckBox, QComboBox, QHBoxLayout, QLabel, QPushButton, QVBoxLayout, QWidget

ERROR_STYLE = "background: #8c1d18; color: white; padding: 4px; border-radius: 3px;"
NOTE_STYLE = "background: #f5d77a; color: #201a00; padding: 4px; border-radius: 3px;"


def button(text: str, tooltip: str, clicked: Callable[[], Any]) -> QPushButton:
    control = QPushButton(text)
    control.setToolTip(tooltip)
    control.clicked.connect(lambda: clicked())
    return control


def check_box(text: str, tooltip: str, toggled: Callable[[bool], Any], *, checked: bool = False) -> QCheckBox:
    control = QCheckBox(text)
    control.setToolTip(tooltip)
    control.setChecked(checked)
    control.toggled.connect(toggled)
    return control


def choice(options: Iterable[str], tooltip: str, changed: Callable[[str], Any] | None = None) -> QComboBox:
    control = QComboBox()
    control.addItems(list(options))
    control.setToolTip(tooltip)
    control.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    control.setMinimumContentsLength(6)
    if changed:
        control.currentTextChanged.connect(changed)
    return control


def text_label(text: str = "") -> QLabel:
    """A wrapping label that never takes a file name or comment for markup."""
    label = QLabel(text)
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setWordWrap(True)
    return label


def delayed(owner: QObject, action: Callable[[], None]) -> QTimer:
    """`start(ms)` runs the action once, after the last such call, unless `owner` is gone by then."""
    timer = QTimer(owner)
    timer.setSingleShot(True)
    timer.timeout.connect(action)
    return timer


def _boxed(layout: QBoxLayout, children: Iterable[QWidget], stretch: QWidget | None) -> QWidget:
    box = QWidget()
    box.setLayout(layout)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(4)
    for child in children:
        layout.addWidget(child, int(child is stretch))
    return box


def row(*children: QWidget, stretch: QWidget | None = None) -> QWidget:
    return _boxed(QHBoxLayout(), children, stretch)


def column(*children: QWidget, stretch: QWidget | None = None) -> QWidget:
    return _boxed(QVBoxLayout(), children, stretch)


def pixmap(rgb: np.ndarray) -> QPixmap:
    """From (rows, columns, 3) uint8."""
    pixels, (height, width) = rgb.tobytes(), rgb.shape[:2]
    return QPixmap.fromImage(QImage(pixels, width, height, 3 * width, QImage.Format.Format_RGB888).copy())
