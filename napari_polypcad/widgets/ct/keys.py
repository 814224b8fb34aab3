"""The review keys. They keep to those that napari leaves free, and go with the widget."""

from collections.abc import Callable, Mapping
from typing import Any

from qtpy.QtGui import QKeySequence
from qtpy.QtWidgets import QShortcut, QWidget  # type: ignore[attr-defined]

from napari_polypcad.ct.review.marks import REASONS

KEYS = {
    "polyp": "G",
    "false positive": "N",
    "unsure": "U",
    "next": "J",
    "previous": "K",
    "undo": ",",
    "redo": ".",
    "comment": "0",
    "patches": "H",
    "window": "W",
    "cleansing": "Q",
    "play": "8",
    "other scan": "9",
    "slice up": "PgUp",
    "slice down": "PgDown",
    **{reason: f"F{n}" for n, reason in enumerate(REASONS, 1)},
}


def bind_keys(owner: QWidget, actions: Mapping[str, Callable[[], Any]]) -> None:
    """Qt shortcuts work wherever the focus is in the window, except in a text field, and only while `owner` shows."""
    for name, key in KEYS.items():
        shortcut = QShortcut(QKeySequence(key), owner)
        # A key that is held down must not judge a row of candidates unseen.
        shortcut.setAutoRepeat(name in ("next", "previous", "slice up", "slice down"))
        shortcut.activated.connect(actions[name])
