"""Keys that act only in the widget that the reader is working in, and never on what the reader types."""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from typing import Any, cast

from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtGui import QKeyEvent, QKeySequence
from qtpy.QtWidgets import (  # type: ignore[attr-defined]
    QAbstractButton,
    QAbstractSpinBox,
    QApplication,
    QComboBox,
    QLineEdit,
    QMainWindow,
    QPlainTextEdit,
    QShortcut,
    QTextEdit,
    QWidget,
)

_KEYS_THAT_END_TYPING = (Qt.Key.Key_Return, Qt.Key.Key_Enter, Qt.Key.Key_Escape, Qt.Key.Key_Tab, Qt.Key.Key_Backtab)


def _takes_typing(widget: QWidget | None) -> bool:
    if isinstance(widget, QLineEdit | QPlainTextEdit | QTextEdit):
        return not widget.isReadOnly()
    return isinstance(widget, QAbstractSpinBox | QComboBox)


def _lies_in(widget: QWidget | None, areas: Iterable[QWidget | None]) -> bool:
    """Unlike `isAncestorOf`, this follows a menu or a floating dock to its parent."""
    areas = list(areas)
    while widget is not None and widget not in areas:
        widget = widget.parentWidget()
    return widget is not None


def _main_window(widget: QWidget) -> QWidget:
    while (parent := widget.parentWidget()) is not None:
        widget = parent
    return widget


class KeyBinding(QObject):
    """The keys of one dock widget. They work while the focus is in it, or on the canvas if it was there last."""

    def __init__(self, owner: QWidget, areas: Iterable[QWidget]) -> None:
        super().__init__(owner)
        self._owner, self._areas = owner, [owner, *areas]
        self._shortcuts: list[QShortcut] = []
        self._has_canvas, self._is_typing = True, False
        self._application = cast(QApplication, QApplication.instance())
        self._application.focusChanged.connect(self._follow_focus)

    def bind(self, key: str, action: Callable[[], Any], *, repeats: bool = False) -> None:
        """Add a key. Only one that `repeats` acts again while it is held down."""
        shortcut = QShortcut(QKeySequence(key), self._owner)
        shortcut.setAutoRepeat(repeats)
        shortcut.activated.connect(partial(_unless_in_a_menu, action))
        self._shortcuts.append(shortcut)

    def add(self, area: QWidget) -> None:
        """Count another widget, such as a second dock, as part of the owner."""
        self._areas.append(area)

    def take(self) -> None:
        """Take the keys, as on opening something. A field in which the reader is typing keeps the focus."""
        self._claim_canvas()
        focus = QApplication.focusWidget()
        if not (self._is_typing or _takes_typing(focus) or _lies_in(focus, self._areas)):
            self._owner.setFocus()
        self._switch()

    def _claim_canvas(self) -> None:
        for binding in _main_window(self._owner).findChildren(KeyBinding):
            binding._has_canvas = binding is self
            binding._switch()

    def _follow_focus(self, old: QWidget | None, new: QWidget | None) -> None:
        has_gone = isinstance(old, QAbstractButton) and not (old.isVisible() and old.isEnabled())
        if has_gone and self._owner.isVisible() and _lies_in(old, self._areas):
            self._owner.setFocus()  # Qt hands the focus to whatever comes next, where the keys may not work
        elif _lies_in(new, self._areas):
            self._claim_canvas()
            if isinstance(new, QComboBox) and not new.isEditable() and old is new.view():
                self._owner.setFocus()  # the choice is made, so letters are keys again
        if _takes_typing(QApplication.focusWidget()):
            self._application.installEventFilter(self)
        elif not self._is_typing:
            self._application.removeEventFilter(self)
        self._switch()

    def _switch(self) -> None:
        focus, window = QApplication.focusWidget(), _main_window(self._owner)
        canvas = window.centralWidget() if isinstance(window, QMainWindow) else None
        is_on_canvas = focus is None or focus is window or _lies_in(focus, [canvas])
        is_here = _lies_in(focus, self._areas) or (self._has_canvas and is_on_canvas)
        for shortcut in self._shortcuts:
            shortcut.setEnabled(is_here and not self._is_typing and not _takes_typing(focus))

    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:
        """A field can lose the focus in mid-word. Typing lasts until the reader ends it, by key or by mouse."""
        if isinstance(event, QKeyEvent) and event.type() == QEvent.Type.KeyPress:
            if event.key() in _KEYS_THAT_END_TYPING:
                self._set_typing(False)
            elif event.text() and _takes_typing(QApplication.focusWidget()):
                self._set_typing(True)
        elif event and event.type() in (QEvent.Type.MouseButtonPress, QEvent.Type.Wheel):
            self._set_typing(False)
        return False

    def _set_typing(self, is_typing: bool) -> None:
        self._is_typing = is_typing
        self._follow_focus(None, None)


def _unless_in_a_menu(action: Callable[[], Any]) -> None:
    if QApplication.activePopupWidget() is None and QApplication.activeModalWidget() is None:
        action()


def bind_keys(
    owner: QWidget,
    keys: Mapping[str, str],
    actions: Mapping[str, Callable[[], Any]],
    *,
    repeating: Collection[str] = (),
    also: Iterable[QWidget] = (),
) -> KeyBinding:
    """Give a dock widget its keys.

    Parameters
    ----------
    owner : QWidget
        The keys work only while it shows, and go with it.
    keys : mapping of str to str
        The key of each action's name, as `QKeySequence` reads it.
    actions : mapping of str to callable
        What each name does.
    repeating : collection of str
        The names that act again while their key is held. A verdict must not: it would judge a row of marks unseen.
    also : iterable of QWidget
        Other docks that belong to `owner`.
    """
    binding = KeyBinding(owner, also)
    for name, key in keys.items():
        binding.bind(key, actions[name], repeats=name in repeating)
    return binding
