"""Slots for signals that come in bursts. They ignore the signal's arguments."""

from collections.abc import Callable

from qtpy.QtCore import QObject
from superqt.utils import qdebounced, qthrottled


def _slot(paced: Callable[[], object]) -> Callable[..., None]:
    def slot(*_: object) -> None:
        paced()

    return slot


def at_most_every(milliseconds: int, action: Callable[[], None], owner: QObject) -> Callable[..., None]:
    return _slot(qthrottled(action, milliseconds, parent=owner))


def after_quiet(milliseconds: int, action: Callable[[], None], owner: QObject) -> Callable[..., None]:
    return _slot(qdebounced(action, milliseconds, parent=owner))
