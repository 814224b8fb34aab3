"""The mouse on the frame. A tool stays in hand from frame to frame."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from napari.layers import Labels
from qtpy.QtCore import QObject, Signal
from skimage.draw import polygon2mask

from napari_polypcad.widgets.endoscopy.canvas.layers import OUTLINES, Layers, set_visible
from napari_polypcad.widgets.endoscopy.pacing import after_quiet
from napari_polypcad.widgets.endoscopy.state.outlining import Outlining

BOX, DRAW, BRUSH, ERASE = "box", "draw", "brush", "erase"
_HELP = "Enter accepts; 1, 2, 3 and 0 label; B boxes a polyp; H hides the outlines; Space plays"
_MODES = {BRUSH: "paint", ERASE: "erase"}
_BRUSHES_ACROSS = 40
_CLICK_WITHIN_PX = 4  # of the screen

_Point = tuple[float, float]


class Tools(QObject):
    changed = Signal()

    def __init__(self, layers: Layers, outlining: Outlining) -> None:
        super().__init__(layers)
        self.layers, self.outlining, self.session = layers, outlining, layers.session
        self.tool: str | None = None
        self._layer: Labels | None = None
        # napari announces some strokes before it makes them.
        self._hand_in_soon = after_quiet(1, self.hand_in, self)
        layers.outlines_made.connect(self._adopt)
        self.session.finishing.connect(self.hand_in)
        self.session.changed.connect(self._load_brush)
        self.session.pictured.connect(self.apply)

    def _adopt(self, layer: Labels) -> None:
        self._layer = layer
        layer.brush_size = max(2, max(layer.data.shape) // _BRUSHES_ACROSS)
        # The layer's own history knows nothing of labels, nor of which frame a stroke was made in.
        layer.undo, layer.redo = self.outlining.history.undo, self.outlining.history.redo  # type: ignore[method-assign]
        layer.events.paint.connect(self._note_stroke)
        layer.events.mode.connect(self._follow_mode)
        layer.mouse_drag_callbacks.append(self._on_drag)

    def use(self, tool: str | None) -> None:
        """Take up a tool, or put it down if it is in hand."""
        self.session.finishing.emit()
        self.tool = None if tool == self.tool else tool
        if self._layer is not None and self.tool not in _MODES:
            set_visible(self._layer, False)
        self.apply()
        if self.layers.present(OUTLINES) is not None:
            self.layers.viewer.layers.selection.active = self._layer
        self.changed.emit()

    def apply(self) -> None:
        """Put the outlines layer into the state that the tool needs."""
        if self._layer is not None and self.layers.on_stage:
            if self.tool in _MODES:
                set_visible(self._layer, True)
            if self.tool or not self._layer.visible:  # else it may be one of napari's own tools
                self._layer.mode = _MODES.get(self.tool or "", "pan_zoom")
            self._layer.mouse_pan = self.tool is None and self._layer.mode == "pan_zoom"
            self._layer.help = self.layers.viewer.help = _HELP  # napari's names keys that are ours here
            if self._layer.mode == "pan_zoom":
                self._layer.cursor = "cross" if self.tool else "standard"

    def _follow_mode(self, event: Any) -> None:
        """The mode may also have been chosen among napari's own controls."""
        layer: Labels = event.source
        if layer.visible and layer.mode != _MODES.get(self.tool or "", "pan_zoom"):
            self.tool = next((tool for tool, mode in _MODES.items() if mode == layer.mode), None)
            self.changed.emit()

    def _load_brush(self) -> None:
        """The brush adds to the selected polyp, or else makes a new one."""
        case, lesion = self.session.case, self.session.lesion
        if self._layer is not None and case:
            number = lesion.number if lesion and not lesion.rejected else case.shown.unused_number
            if number != self._layer.selected_label:
                self._layer.selected_label = number

    def _note_stroke(self) -> None:
        self._hand_in_soon()

    def hand_in(self) -> None:
        """Pass the layer's outlines on if they have changed, even if the layer has since been deleted."""
        layer, session = self._layer, self.session
        if layer is None or layer.data.shape != self.layers.numbers.shape:
            return
        if np.array_equal(layer.data, self.layers.numbers):
            return
        painted = self.layers.numbers = np.array(layer.data)
        if session.case and session.pixels is not None:
            self.outlining.paint(painted)
        else:
            session.said.emit("The frame was still being analysed, so the stroke was not kept.")
        self.layers.restore_outlines()

    def _on_drag(self, layer: Labels, event: Any) -> Iterator[None]:
        if event.button != 1 or layer.mode != "pan_zoom":
            return
        session, start, is_click = self.session, np.array(event.pos), True
        place, path = (session.position, session.index), [_point(layer, event)]
        yield
        while event.type == "mouse_move":
            is_click &= bool(np.abs(event.pos - start).max() <= _CLICK_WITHIN_PX)
            path = [path[0], _point(layer, event)] if self.tool == BOX else [*path, _point(layer, event)]
            if self.tool:
                self.layers.sketch(_corners(*path) if self.tool == BOX else path)
            yield
        self.layers.sketch([])
        if place != (session.position, session.index):
            return
        if is_click:
            self._select_at(path[0])
        elif self.tool == BOX:
            self.outlining.box(_box_mask(layer.data.shape, *path))
        elif self.tool == DRAW:
            self.outlining.draw(polygon2mask(layer.data.shape, path))

    def _select_at(self, point: _Point) -> None:
        """The smallest lesion whose box holds the point."""
        session, (row, column) = self.session, point
        areas = {}
        for lesion in session.case.shown.seen_in(session.index) if session.case else ():
            row0, column0, row1, column1 = lesion.outlines[session.index].box
            if row0 <= row < row1 and column0 <= column < column1:
                areas[lesion.number] = (row1 - row0) * (column1 - column0)
        if areas:
            session.select(min(areas, key=areas.__getitem__))


def _point(layer: Labels, event: Any) -> _Point:
    row, column = layer.world_to_data(event.position)[-2:]
    return float(row), float(column)


def _corners(start: _Point, end: _Point) -> list[_Point]:
    return [start, (start[0], end[1]), end, (end[0], start[1]), start]


def _box_mask(shape: tuple[int, ...], start: _Point, end: _Point) -> np.ndarray:
    (row0, column0), (row1, column1) = np.maximum(np.sort([start, end], axis=0) + 0.5, 0).astype(int)
    mask = np.zeros(shape, bool)
    mask[row0:row1, column0:column1] = True
    return mask
