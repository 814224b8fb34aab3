"""The frame, its editable outlines and their captions as napari layers."""

from typing import Any

import napari
import numpy as np
from napari.layers import Image, Labels, Layer, Points, Shapes
from napari.utils.colormaps import CyclicLabelColormap
from qtpy.QtCore import QObject, QTimer

from napari_polypcad.endoscopy.analysis import refined
from napari_polypcad.endoscopy.features.inspection import Inspection
from napari_polypcad.widgets.controls import delayed
from napari_polypcad.widgets.endoscopy.captions import captions_of
from napari_polypcad.widgets.endoscopy.results import Results
from napari_polypcad.widgets.jobs import Worker

_OUTLINE_COLOURS = ("transparent", "#00ffff", "#b6ff00", "#4d8dff", "#ffffff")
_LINES_ACROSS = 350  # outlines are as thick, for the eye, at any resolution


class Layers(QObject):
    def __init__(self, viewer: napari.Viewer, results: Results) -> None:
        super().__init__(results)
        self.viewer, self.results = viewer, results
        self.session = session = results.session
        self.refiner = Worker(self)
        self._own: dict[str, Any] = {}
        self._bands: list[Image] = []
        self._handed_in = np.zeros((1, 1), np.uint8)
        self._soon = delayed(self, self.hand_in)
        self.refiner.failed.connect(session.said)
        session.leaving.connect(self.hand_in)
        session.moved.connect(self.refiner.cancel)
        session.pixels_read.connect(self._show_picture)
        session.outlines_replaced.connect(self._show_outlines)
        session.frame_changed.connect(self._show_captions)
        results.clip_changed.connect(self._show_captions)

    def _present(self, name: str) -> Any:
        layer = self._own.get(name)
        return layer if layer is not None and layer in self.viewer.layers else None

    def owns(self, layer: Layer) -> bool:
        return layer in (*self._own.values(), *self._bands)

    @property
    def outlines(self) -> Labels | None:
        return self._present("outlines")

    def _show_picture(self, pixels: np.ndarray | None) -> None:
        """A frame that cannot be read is shown black, so that the one before cannot be taken for it."""
        picture = self._present("frame")
        if pixels is None:
            pixels = np.zeros(picture.data.shape if picture else (480, 640, 3), np.uint8)
        resized = picture is None or picture.data.shape != pixels.shape
        if picture is None:
            self._own["frame"] = self.viewer.add_image(
                pixels, name="frame", rgb=True, contrast_limits=(0, 255), interpolation2d="linear"
            )
            self.viewer.layers.move(len(self.viewer.layers) - 1, self._lowest())
        else:
            picture.data = pixels
        self._put_outlines(np.zeros(pixels.shape[:2], np.uint8))
        self._show_captions()
        if resized:
            self.viewer.dims.ndisplay = 2
            self.viewer.reset_view()

    def _lowest(self) -> int:
        return next(at for at, layer in enumerate(self.viewer.layers) if self.owns(layer))

    def _put_outlines(self, numbers: np.ndarray) -> Labels:
        self._handed_in = numbers.copy()
        if (layer := self.outlines) is None:
            colours = CyclicLabelColormap(colors=list(_OUTLINE_COLOURS))
            layer = self._own["outlines"] = self.viewer.add_labels(
                numbers.copy(), name="outlines", colormap=colours, opacity=1
            )
            # Undo and redo announce themselves only by redrawing.
            for event in (layer.events.paint, layer.events.set_data):
                event.connect(self._edited)
            layer.mouse_drag_callbacks.append(self._select_clicked)
        else:
            layer.data = numbers.copy()
            layer._reset_history()  # or undo would paint the last frame's strokes into this one
        layer.contour = max(1, round(max(numbers.shape) / _LINES_ACROSS))
        layer.brush_size = max(2, max(numbers.shape) // 40)
        return layer

    def _show_outlines(self) -> None:
        if frame := self.session.frame:
            self._put_outlines(frame.analysis.outlines)

    def _show_captions(self) -> None:
        is_ready, (places, text) = self.session.frame is not None, captions_of(self.results)
        if (outlines := self.outlines) is not None and outlines.editable != is_ready:
            outlines.editable = is_ready
        captions: Points | None = self._present("classes")
        if captions is None and len(places):
            active = self.viewer.layers.selection.active
            captions = self._own["classes"] = self.viewer.add_points(name="classes", ndim=2, size=0, border_width=0)
            self.viewer.layers.selection.active = active
        if captions is not None:
            captions.data, captions.text = places, text
            captions.selected_data, captions.editable = set(), False

    def _select_clicked(self, layer: Labels, event: Any) -> None:
        row, column = np.rint(layer.world_to_data(event.position)).astype(int)[-2:]
        numbers = self.session.frame.analysis.outlines if self.session.frame else np.zeros((0, 0))
        if 0 <= row < numbers.shape[0] and 0 <= column < numbers.shape[1] and numbers[row, column]:
            self.session.select(int(numbers[row, column]))

    def _edited(self) -> None:
        self._soon.start(0)

    def hand_in(self) -> None:
        """Pass the layer's outlines on if they have changed, even if the layer has since been deleted."""
        self._soon.stop()
        layer = self._own.get("outlines")
        if layer is not None and self.session.frame and not np.array_equal(layer.data, self._handed_in):
            self._handed_in = np.array(layer.data)
            self.session.set_outlines(self._handed_in)

    def _editable(self) -> Labels | None:
        self.hand_in()
        if not self.session.frame:
            return None
        return self._put_outlines(self.session.frame.analysis.outlines) if self.outlines is None else self.outlines

    def _selected_mask(self) -> np.ndarray | None:
        frame = self.session.frame
        return frame.analysis.outlines == self.session.selected if frame and self.session.polyp else None

    def use_tool(self, mode: str) -> None:
        """'polygon' draws a new polyp; 'paint' and 'erase' change the selected one."""
        if (layer := self._editable()) is None:
            return
        own = self._selected_mask() if mode == "paint" else None
        layer.selected_label = _unused(layer) if own is None else int(layer.data[own].max())
        self.viewer.layers.selection.active, layer.mode = layer, mode

    def remove_selected(self) -> None:
        if (layer := self._editable()) is not None and (own := self._selected_mask()) is not None:
            layer.data_setitem(np.nonzero(own), 0)
            self.hand_in()

    def refine_selected(self) -> None:
        layer, own, frame = self._editable(), self._selected_mask(), self.session.frame
        if layer is None or own is None or frame is None:
            return

        def trim(tight: np.ndarray) -> None:
            layer.data_setitem(np.nonzero(own & ~tight), 0)
            self.hand_in()

        self.refiner.start(lambda _: refined(frame.analysis.view, own), trim)

    def start_box(self) -> None:
        if self._editable() is None:
            return
        if (boxes := self._present("box")) is None:
            boxes = self._own["box"] = self.viewer.add_shapes(
                name="box", ndim=2, face_color="transparent", edge_color="cyan"
            )
            boxes.events.data.connect(self._box_drawn)
        self.viewer.layers.selection.active, boxes.mode = boxes, "add_rectangle"

    def _box_drawn(self, event: Any) -> None:
        if event.action == "added":
            QTimer.singleShot(0, self._take_box)  # napari has not finished with the shape yet

    def _take_box(self) -> None:
        boxes: Shapes | None = self._present("box")
        layer, frame = self._editable(), self.session.frame
        if boxes is None:
            return
        self.viewer.layers.remove(boxes)
        if layer is None or frame is None or not boxes.data:
            return
        self.viewer.layers.selection.active, layer.mode = layer, "pan_zoom"
        (row0, column0), (row1, column1) = (
            np.maximum(end(boxes.data[-1], 0) + 0.5, 0).astype(int) for end in (np.min, np.max)
        )
        rough = np.zeros(frame.pixels.shape[:2], bool)
        rough[row0:row1, column0:column1] = True

        def add(tight: np.ndarray) -> None:
            # A box round a polyp that is already outlined means that polyp, and no second one.
            under = np.bincount(layer.data[tight], minlength=1)
            known = under.argmax() and under.max() > np.count_nonzero(layer.data == under.argmax()) / 2
            layer.data_setitem(np.nonzero(tight), int(under.argmax()) if known else _unused(layer))
            self.hand_in()

        if rough.any():
            self.refiner.start(lambda _: refined(frame.analysis.view, rough), add)

    def show_bands(self, inspection: Inspection | None, shown: int) -> None:
        """The subbands as layers over their polyp, one of them visible. None hides them all."""
        if inspection is None:
            for layer in self._bands:
                layer.visible = False
            return
        if not self._bands or any(layer not in self.viewer.layers for layer in self._bands):
            self.remove_bands()
            active, under = self.viewer.layers.selection.active, self._present("frame")
            self._bands = [Image(band.coefficients, name=band.name, visible=False) for band in inspection.bands]
            for layer in self._bands:
                self.viewer.layers.insert(self.viewer.layers.index(under) + 1 if under else 0, layer)
            self.viewer.layers.selection.active = active
        for number, (layer, band) in enumerate(zip(self._bands, inspection.bands, strict=True)):
            layer.data, layer.scale, layer.translate = band.coefficients, inspection.scale, inspection.translate
            layer.contrast_limits_range = layer.contrast_limits = band.limits
            layer.visible = number == shown

    def remove_bands(self) -> None:
        for layer in self._bands:
            if layer in self.viewer.layers:
                self.viewer.layers.remove(layer)
        self._bands = []

    def release(self) -> None:
        """The layers go with the widget, since edits to them would no longer be saved."""
        self.hand_in()
        self.remove_bands()
        for name in self._own:
            if (layer := self._present(name)) is not None:
                self.viewer.layers.remove(layer)
        self._own.clear()


def _unused(layer: Labels) -> int:
    return int(np.argmin(np.bincount(layer.data.ravel(), minlength=256)[1:])) + 1
