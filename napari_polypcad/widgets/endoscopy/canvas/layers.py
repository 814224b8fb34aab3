"""The frame, its editable outlines, and their lines and captions, as napari layers."""

from typing import Any

import napari
import numpy as np
from napari.layers import Image, Labels, Layer
from PIL import Image as Picture
from PIL import ImageDraw
from qtpy.QtCore import QObject, Signal

from napari_polypcad.endoscopy.reporting.drawing import Mark, draw_marks, draw_notice, marks_in
from napari_polypcad.widgets.endoscopy.state.player import Player

FRAME, OUTLINES, CLASSES = "frame", "outlines", "classes"
_OVERLAY_PX = 1000  # along its longer side, so that captions are sharp on a frame of any size
_FILL_OPACITY = 0.35
_MARGIN = 0.02
_BLANK_SHAPE = (480, 640, 3)
_SKETCH_COLOUR = "#ffffff"
_PICTURE: dict[str, Any] = {"rgb": True, "contrast_limits": (0, 255), "interpolation2d": "linear"}


def _redraw(layer: Layer) -> None:
    layer.refresh(thumbnail=False, extent=False, highlight=False)


def _overwrite(layer: Any, data: np.ndarray) -> None:
    """New data of the same shape is written in place, which spares napari the work of a new extent."""
    if layer.data.shape == data.shape:
        layer.data[...] = data
        _redraw(layer)
    else:
        layer.data = np.array(data)


def set_visible(layer: Layer, visible: bool) -> None:
    """napari rebuilds its whole scene on each assignment, even of the same value."""
    if layer.visible != visible:
        layer.visible = visible


class Layers(QObject):
    outlines_made = Signal(object)
    """With the new labels layer. The user may delete any layer, and gets it back with the next frame."""

    def __init__(self, viewer: napari.Viewer, player: Player) -> None:
        super().__init__(player)
        self.viewer, self.player, self.session = viewer, player, player.session
        self.on_stage = True
        self.numbers: np.ndarray = np.zeros((1, 1), np.uint16)
        """What the outlines layer held before the reader's latest strokes."""
        self.others: list[Layer] = []
        """Further layers that belong to the widget."""
        self._own: dict[str, Any] = {}
        self._drawn: object = None
        self._is_fitted = False
        self._sketch: list[tuple[float, float]] = []
        self.session.pictured.connect(self._show_picture)
        self.session.changed.connect(self._show_lesions)
        viewer.canvas.events.size.connect(self._refit)
        viewer.mouse_wheel_callbacks.append(self._note_zoom)

    def present(self, name: str) -> Any:
        layer = self._own.get(name)
        return layer if layer is not None and layer in self.viewer.layers else None

    def owns(self, layer: Layer) -> bool:
        return layer in (*self._own.values(), *self.others)

    def _add(self, layer: Layer) -> None:
        """Each keeps its place in the stack, and the outlines stay the layer that the mouse works on."""
        self._own[layer.name] = layer
        names = [FRAME, OUTLINES, CLASSES]
        above = [each for name in names[names.index(layer.name) + 1 :] if (each := self.present(name)) is not None]
        self.viewer.layers.insert(self.viewer.layers.index(above[0]) if above else len(self.viewer.layers), layer)
        self.viewer.layers.selection.active = self.present(OUTLINES)

    def _show_picture(self) -> None:
        """A frame that cannot be read is shown black, so that the one before cannot be taken for it."""
        pixels, picture = self.session.pixels, self.present(FRAME)
        if pixels is None:
            pixels = np.zeros(_BLANK_SHAPE if picture is None else picture.data.shape, np.uint8)
        is_resized = picture is None or picture.data.shape != pixels.shape
        if picture is None:
            self._add(Image(pixels.copy(), name=FRAME, blending="opaque", **_PICTURE))
        else:
            _overwrite(picture, pixels)
        if self.present(OUTLINES) is None:
            self.numbers = np.zeros(pixels.shape[:2], np.uint16)
            self._add(outlines := Labels(self.numbers.copy(), name=OUTLINES, opacity=_FILL_OPACITY, visible=False))
            self.outlines_made.emit(outlines)
        if self.present(CLASSES) is None:
            self._drawn, clear = None, np.zeros((8, 8, 4), np.uint8)
            self._add(Image(clear, name=CLASSES, **_PICTURE))
        self._set_visibility()
        if is_resized and self.on_stage:
            self.fit()

    def fit(self) -> None:
        """Fill the canvas with the frame. `reset_view` would also make room for hidden layers."""
        if (picture := self.present(FRAME)) is not None:
            viewer, shape = self.viewer, np.array(picture.data.shape[:2])
            viewer.dims.ndisplay, viewer.dims.order = 2, tuple(range(viewer.dims.ndim))
            camera = viewer.scene.camera
            camera.orientation2d, camera.center = ("down", "right"), (0, *(shape - 1) / 2)
            camera.zoom, self._is_fitted = (1 - _MARGIN) * float(min(viewer.canvas.size / shape)), True

    def _refit(self) -> None:
        """The frame grows and shrinks with the canvas, until the reader zooms."""
        if self.on_stage and self._is_fitted:
            self.fit()

    def _note_zoom(self, viewer: napari.Viewer, event: Any) -> None:
        self._is_fitted = False

    def set_on_stage(self, on: bool) -> None:
        self.on_stage = on
        self._set_visibility()
        if on:
            self.fit()
            self.viewer.layers.selection.active = self.present(OUTLINES)

    def _set_visibility(self) -> None:
        """The outlines' fill is shown only for painting, since a tint would mislead about a polyp's colour."""
        for name in (FRAME, CLASSES) if self.on_stage else self._own:
            if (layer := self.present(name)) is not None:
                set_visible(layer, self.on_stage)

    def show_marks(self, shown: bool) -> None:
        self.player.shows_marks = shown
        self._show_lesions()

    def sketch(self, points: list[tuple[float, float]]) -> None:
        """Show the (row, column) line that the reader is dragging."""
        self._sketch = points
        self._show_lesions()

    def restore_outlines(self) -> None:
        """Replace the reader's strokes by what was made of them."""
        self.numbers = np.zeros((1, 1), np.uint16)
        self._show_lesions()

    def _show_lesions(self) -> None:
        session, picture = self.session, self.present(FRAME)
        if picture is None or self.player.playing or (session.pixels is None and not session.unreadable):
            return  # the picture before is still on the screen, and keeps its marks
        case, shape = None if session.unreadable else session.case, picture.data.shape[:2]
        if (outlines := self.present(OUTLINES)) is not None:
            numbers = case.shown.numbers(session.index, shape) if case else np.zeros(shape, np.uint16)
            if not np.array_equal(numbers, self.numbers):
                self.numbers = numbers
                _overwrite(outlines, numbers)
        marks = marks_in(case, session.index, session.selected) if case and self.player.shows_marks else []
        self._draw(marks, self._notice(), shape)

    def _notice(self) -> str:
        if not self.session.case and not self.session.error:
            return "Analysing…"
        return "" if self.player.shows_marks else "Outlines hidden (H)"

    def _draw(self, marks: list[Mark], notice: str, shape: tuple[int, int]) -> None:
        overlay, content = self.present(CLASSES), (marks, notice, shape, list(self._sketch))
        if overlay is None or content == self._drawn:
            return
        self._drawn, scale = content, _OVERLAY_PX / max(shape)
        sheet = draw_marks(Picture.new("RGBA", (round(shape[1] * scale), round(shape[0] * scale))), marks, scale)
        if notice:
            draw_notice(sheet, notice)
        if len(self._sketch) > 1:
            line = (np.array(self._sketch)[:, ::-1] + 0.5) * scale
            ImageDraw.Draw(sheet).line(line.ravel().tolist(), _SKETCH_COLOUR, 2)
        # Without a graphics card, a clear pixel costs as much to draw as any other.
        left, top, right, bottom = sheet.getbbox() or (0, 0, 1, 1)
        # It stays within the frame, so the viewer need not work out its extent again.
        with overlay.events.blocker_all():
            overlay.data = np.asarray(sheet.crop((left, top, right, bottom)))
            if not np.allclose(overlay.scale, 1 / scale):
                overlay.scale = (1 / scale,) * 2
            overlay.translate = (np.array([top, left]) + 0.5) / scale - 0.5
        _redraw(overlay)

    def release(self) -> None:
        """The layers go with the widget, since edits to them would no longer be saved."""
        self.viewer.canvas.events.size.disconnect(self._refit)
        self.viewer.mouse_wheel_callbacks.remove(self._note_zoom)
        for layer in (*self._own.values(), *self.others):
            if layer in self.viewer.layers:
                self.viewer.layers.remove(layer)
        self._own.clear()
