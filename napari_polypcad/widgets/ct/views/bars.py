"""The bar of layouts and tools above the views, and the fly-through's controls beneath them."""

from collections.abc import Callable
from functools import partial
from html import escape
from typing import Any

import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QAbstractButton, QMenu, QMessageBox, QSlider, QSpinBox, QVBoxLayout, QWidget
from superqt import QElidingLabel, QFlowLayout
from superqt.utils import signals_blocked

from napari_polypcad.ct.pictures.slices import PLANES, WINDOWS
from napari_polypcad.widgets.controls import button, check_box, choice, row
from napari_polypcad.widgets.ct.keys import KEYS
from napari_polypcad.widgets.ct.state.display import Layout, Tool
from napari_polypcad.widgets.ct.state.fly_through import FlyThrough
from napari_polypcad.widgets.ct.state.focus import Focus
from napari_polypcad.widgets.ct.views.pane import HABITS

_LAYOUTS = {
    Layout.REVIEW: "The colon, the view from inside and three planes",
    Layout.READ: "Whole slices of both positions, paging together",
    Layout.FLIGHT: "Along the colon, with its wall laid flat",
    Layout.COMPARE: "The chosen spot in both positions",
    Layout.TUNE: "The detector's settings, with before and after",
}
_TOOLS = {
    Tool.CALIPER: "Measure, in any view. A line across the chosen mark becomes its size",
    Tool.ROI: "The mean and spread of the HU in a circle",
    Tool.ADD: "Mark a polyp that the detector missed, in any view",
    Tool.GAS: "Search a pocket of gas that was left out (blue), or leave one out",
}
_SWITCHES = {
    "oblique": ("Oblique", "Turn the slices to the chosen mark's long axis"),
    "patches": ("Patches", "Show the marks with their patches and rings"),
    "cleansing": ("Cleanse", "Show tagged fluid as air. Confirm findings on the original"),
}
_MORE = {
    "attenuation": "Colour the wall by the HU beneath it",
    "marks_by_score": "Colour marks by score",
    "mesh_by_shape": "Colour the colon by shape index",
    "left_out": "Outline gas that was not searched",
    "lumen": "Tint the searched lumen",
}
_WAYS = {"To cecum": 1, "To rectum": -1}


def _switch(text: str, tooltip: str, key_name: str, clicked: Callable[[], None]) -> QAbstractButton:
    control = button(text, f"{tooltip} ({KEYS[key_name]})" if key_name in KEYS else tooltip, clicked)
    control.setCheckable(True)
    control.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    return control


def _option(menu: QMenu, words: str, chosen: Callable[[], None]) -> Any:
    """A menu item with a tick."""
    action: Any = menu.addAction(words, chosen)
    action.setCheckable(True)
    return action


class ToolBar(QWidget):
    def __init__(self, focus: Focus) -> None:
        super().__init__()
        self.focus = focus
        self.layouts = {
            layout: _switch(layout, tooltip, layout, partial(self._restyle, "layout", layout))
            for layout, tooltip in _LAYOUTS.items()
        }
        self.tools = {tool: _switch(tool, tip, tool, partial(focus.toggle_tool, tool)) for tool, tip in _TOOLS.items()}
        self.switches = {name: _switch(*words, name, partial(self.flip, name)) for name, words in _SWITCHES.items()}
        self.window_choice = choice(
            WINDOWS, f"The CT window ({KEYS['window']}). Drag with the right button for any other"
        )
        self.window_choice.setFixedWidth(122)
        self.window_choice.setPlaceholderText("Custom")
        self.window_choice.textActivated.connect(lambda name: focus.restyle(window=WINDOWS[name]))
        self.plane_choice = choice(PLANES, "The plane of the whole slices", partial(self._restyle, "read_plane"))
        self.plane_choice.setFixedWidth(96)
        more, menu = button("Show", "More ways to show things, and the mouse and keys", lambda: None), QMenu(self)
        self.options = {name: _option(menu, words, partial(self.flip, name)) for name, words in _MORE.items()}
        menu.addSeparator()
        self.overlay_planes = {
            plane: _option(menu, f"{plane} plane through the colon", partial(self._restyle, "overlay_plane", plane))
            for plane in PLANES
        }
        menu.addSeparator()
        menu.addAction("Mouse and keys…", self.show_help)
        more.setMenu(menu)
        flow = QFlowLayout(self)
        flow.setContentsMargins(3, 0, 0, 0)
        flow.setHorizontalSpacing(12)
        flow.setVerticalSpacing(2)
        flow.addWidget(row(*self.layouts.values()))
        flow.addWidget(row(self.window_choice, self.plane_choice, *self.switches.values(), more))
        flow.addWidget(row(*self.tools.values()))
        focus.restyled.connect(self._show)
        self._show()

    def _restyle(self, name: str, value: object) -> None:
        self.focus.restyle(**{name: value})
        self._show()  # a click on what was chosen already has unchecked it

    def flip(self, name: str) -> None:
        self._restyle(name, not getattr(self.focus.display, name))

    def next_window(self) -> None:
        windows = list(WINDOWS.values())
        self.focus.restyle(window=windows[(self.window_choice.currentIndex() + 1) % len(windows)])

    def _show(self) -> None:
        display, windows = self.focus.display, list(WINDOWS.values())
        self.window_choice.setCurrentIndex(windows.index(display.window) if display.window in windows else -1)
        self.plane_choice.setVisible(display.layout == Layout.READ)
        self.switches["oblique"].setVisible(display.layout != Layout.READ)
        for name, switch in (self.switches | self.options).items():
            switch.setChecked(getattr(display, name))
        for value, switch in (self.layouts | self.tools | self.overlay_planes).items():
            switch.setChecked(value in (display.layout, display.tool, display.overlay_plane))

    def show_help(self) -> QMessageBox:
        keys = [(key, name[:1].upper() + name[1:]) for name, key in KEYS.items()]
        half = (len(keys) + len(HABITS) + 1) // 2
        tables = [
            "".join(f"<tr><td><b>{escape(how)}</b>&nbsp;&nbsp;</td><td>{escape(what)}</td></tr>" for how, what in part)
            for part in (([*HABITS.items(), *keys])[:half], ([*HABITS.items(), *keys])[half:])
        ]
        text = "".join(f"<td><table style='white-space: nowrap'>{table}</table></td>" for table in tables)
        box = QMessageBox(
            QMessageBox.Icon.NoIcon, "Mouse and keys", f"<table cellspacing=12><tr>{text}</tr></table>", parent=self
        )
        box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        box.show()
        return box


def _spin_box(low: int, high: int, value: float, unit: str, tooltip: str) -> QSpinBox:
    box = QSpinBox()
    box.setRange(low, high)
    box.setSingleStep(5)
    box.setValue(round(value))
    box.setSuffix(unit)
    box.setToolTip(tooltip)
    box.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # the keys stay with the views
    return box


class FlightBar(QWidget):
    def __init__(self, flying: FlyThrough) -> None:
        super().__init__()
        self.flying, focus = flying, flying.focus
        self.play = button("", "Play or pause", flying.toggle_play)
        self.play.setFixedWidth(86)
        self.way = choice(_WAYS, "The direction of the flight", lambda name: flying.steer(way=_WAYS[name]))
        self.way.setFixedWidth(122)
        self.position = QSlider(Qt.Orientation.Horizontal)
        self.position.setToolTip("The place along the colon")
        self.position.valueChanged.connect(flying.stand_at)
        speed = _spin_box(5, 150, flying.speed_mm_s, " mm/s", "Speed")
        speed.valueChanged.connect(lambda value: setattr(flying, "speed_mm_s", value))
        speed.setFixedWidth(150)
        angle = _spin_box(60, 150, flying.view_angle_deg, "°", "View angle")
        angle.valueChanged.connect(lambda value: flying.steer(view_angle_deg=value))
        tooltip = "Colour wall that the flight has passed without showing it"
        self.unseen = check_box("Paint unseen", tooltip, lambda on: focus.restyle(unseen=on), checked=True)
        self.missed = button("Missed", "Go to the largest patch of wall that was not shown", flying.go_to_missed)
        self.coverage = QElidingLabel()
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(2)
        layout.addWidget(row(self.play, self.position, self.way, stretch=self.position))
        layout.addWidget(row(speed, angle, self.unseen, self.missed, self.coverage, stretch=self.coverage))
        flying.changed.connect(self._show)
        focus.moved.connect(self._follow)
        self._show()

    def _follow(self) -> None:
        if flight := self.flying.flight:
            with signals_blocked(self.position):
                self.position.setMaximum(round(flight.centreline.length_mm))
                self.position.setValue(round(self.flying.focus.place.station_mm))

    def _show(self) -> None:
        flight = self.flying.flight
        self.play.setText(f"{'Pause' if self.flying.is_playing else 'Play'} ({KEYS['play']})")
        with signals_blocked(self.way):
            self.way.setCurrentIndex(int(self.flying.way < 0))
        seen = f"{np.floor(1000 * flight.seen_share) / 10}% of the wall seen. " if flight else ""
        self.coverage.setText(seen + self.flying.missed_note)
