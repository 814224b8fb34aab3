"""Keys go to one widget, and never take what is typed."""

from types import SimpleNamespace

import pytest
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QDockWidget, QLineEdit, QMainWindow, QMenu, QPushButton

from napari_polypcad.widgets.controls import choice, column
from napari_polypcad.widgets.keys import bind_keys


@pytest.fixture
def desk(qtbot):
    window, canvas, pressed = QMainWindow(), QPushButton(), []
    qtbot.addWidget(window)
    window.setCentralWidget(canvas)
    docks = {}
    for name in ("first", "second"):
        parts = SimpleNamespace(button=QPushButton(), field=QLineEdit(), menu=choice(["any", "good"], ""))
        parts.owner, dock = column(parts.button, parts.field, parts.menu), QDockWidget()
        dock.setWidget(parts.owner)
        window.addDockWidget(Qt.DockWidgetArea.RightDockWidgetArea, dock)
        parts.keys = bind_keys(parts.owner, {"act": "G"}, {"act": lambda name=name: pressed.append(name)})
        docks[name] = parts
    window.show()
    window.activateWindow()
    qtbot.waitUntil(window.isActiveWindow)
    return SimpleNamespace(window=window, canvas=canvas, pressed=pressed, **docks)


def type_text(text):
    for letter in text:
        QTest.keyClick(QApplication.activePopupWidget() or QApplication.focusWidget(), letter)


def test_the_canvas_belongs_to_the_widget_that_was_used_last(desk):
    for widget in (desk.second.button, desk.canvas, desk.first.button, desk.canvas):
        widget.setFocus()
        type_text("g")
    desk.second.keys.take()
    type_text("g")
    assert desk.pressed == ["second", "second", "first", "first", "second"]


@pytest.mark.parametrize("going", [QPushButton.hide, lambda button: button.setEnabled(False)])
def test_a_button_that_goes_when_it_is_clicked_leaves_the_keys_working(desk, going):
    desk.first.button.setFocus()
    going(desk.first.button)
    type_text("g")
    assert (desk.first.field.text(), desk.pressed) == ("", ["first"])


def test_typing_in_a_field_or_a_menu_presses_no_key(desk):
    desk.first.menu.setFocus()
    type_text("g")
    assert desk.first.menu.currentText() == "good"
    desk.first.field.setFocus()
    type_text("g")
    QTest.mouseClick(desk.first.button, Qt.MouseButton.LeftButton)
    desk.first.button.setFocus()
    menu = QMenu(desk.first.owner)
    menu.addAction("item")
    menu.popup(desk.window.pos())
    type_text("g")
    menu.close()
    assert (desk.first.field.text(), desk.pressed) == ("g", [])


def test_a_word_whose_field_loses_the_focus_presses_no_key(desk):
    desk.first.field.setFocus()
    type_text("no")
    desk.first.button.setFocus()
    type_text("thing")
    assert desk.pressed == []
    QTest.keyClick(desk.first.button, Qt.Key.Key_Escape)
    type_text("g")
    assert desk.pressed == ["first"]


def test_keys_work_again_after_a_choice_from_a_list(desk, qtbot):
    desk.first.menu.setFocus()
    desk.first.menu.showPopup()
    QTest.keyClick(desk.first.menu.view(), Qt.Key.Key_Return)
    qtbot.waitUntil(lambda: QApplication.focusWidget() is desk.first.owner)
    type_text("g")
    assert desk.pressed == ["first"]
