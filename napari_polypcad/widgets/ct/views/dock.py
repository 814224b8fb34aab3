"""The dock beneath napari's canvas: slices, the inside view, and the unrolled wall during a fly-through."""

from qtpy.QtCore import QSize
from qtpy.QtWidgets import QGridLayout, QVBoxLayout, QWidget

from napari_polypcad.ct.pictures.slices import PLANES, WINDOWS
from napari_polypcad.widgets.controls import button, check_box, choice, row
from napari_polypcad.widgets.ct.keys import KEYS
from napari_polypcad.widgets.ct.state.fly_through import FlyThrough
from napari_polypcad.widgets.ct.state.focus import Focus
from napari_polypcad.widgets.ct.views.panes import InsidePane, SlicePane
from napari_polypcad.widgets.ct.views.unrolled_strip import UnrolledStrip


class Views(QWidget):
    def __init__(self, focus: Focus, flying: FlyThrough) -> None:
        super().__init__()
        self.focus, self.flying = focus, flying
        self.slices = {plane: SlicePane(focus, plane) for plane in PLANES}
        self.inside, self.unrolled = InsidePane(focus), UnrolledStrip(flying)
        self.window_choice = choice(
            WINDOWS, f"The CT window ({KEYS['window']})", lambda name: focus.restyle(window=name)
        )
        self.window_choice.setMinimumContentsLength(7)
        self.switches = {
            name: check_box(text, tooltip, lambda on, name=name: focus.restyle(**{name: on}))  # type: ignore[misc]
            for name, text, tooltip in (
                ("patches", f"Patch ({KEYS['patches']})", "Show patch and ring"),
                (
                    "cleansing",
                    f"Cleanse ({KEYS['cleansing']})",
                    "Show tagged fluid as air. Confirm findings on the original.",
                ),
                (
                    "attenuation",
                    "HU",
                    "Colour the wall by the attenuation beneath it, to tell stool and fat from tissue",
                ),
                ("mesh", "3D", "Show the colon's mesh on napari's canvas"),
                ("mesh_by_shape", "Shape", "Colour the 3D mesh by shape index: caps red, folds orange, wall blue"),
            )
        }
        self.tools = {
            name: button(text, tooltip, lambda name=name: self._arm(name))  # type: ignore[misc]
            for name, text, tooltip in (
                ("caliper", "Caliper", "Drag across the candidate in a slice to correct its size"),
                ("add", "Add", "Click on a polyp that the detector missed, in any view"),
            )
        }
        for tool in self.tools.values():
            tool.setCheckable(True)
        self.setMinimumHeight(180)  # or the dock keeps the fly-through's minimum
        self._grid = QGridLayout()
        self._grid.setSpacing(2)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(2, 0, 2, 2)
        layout.setSpacing(2)
        gap = QWidget()
        layout.addWidget(row(self.window_choice, *self.switches.values(), gap, *self.tools.values(), stretch=gap))
        layout.addLayout(self._grid, 1)
        layout.addWidget(self.unrolled)
        focus.restyled.connect(self._show_display)
        flying.toggled.connect(self._arrange)
        self._show_display()
        self._arrange()

    def sizeHint(self) -> QSize:
        return QSize(600, 250)

    def _arm(self, tool: str) -> None:
        self.focus.restyle(tool="" if self.focus.display.tool == tool else tool)

    def _show_display(self) -> None:
        display = self.focus.display
        self.window_choice.setCurrentText(display.window)
        for name, switch in self.switches.items():
            switch.setChecked(getattr(display, name))
        for name, tool in self.tools.items():
            tool.setChecked(display.tool == name)

    def _arrange(self) -> None:
        """Four in a row for review; for a fly-through, the inside view large with the slices beside it."""
        is_flying = self.flying.flight is not None
        for n, pane in enumerate(self.slices.values()):
            self._grid.removeWidget(pane)
            self._grid.addWidget(pane, *((n, 3) if is_flying else (0, n)))
        self._grid.removeWidget(self.inside)
        self._grid.addWidget(self.inside, *((0, 0, 3, 3) if is_flying else (0, 3)))
        for n in range(4):
            self._grid.setColumnStretch(n, 1)
            self._grid.setRowStretch(n, int(n == 0 or (is_flying and n < 3)))
        self.unrolled.setVisible(is_flying)
