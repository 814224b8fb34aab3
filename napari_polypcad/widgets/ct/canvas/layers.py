"""napari's layers as views of the session. A layer that the user deletes comes back with the next search."""

from collections.abc import Callable, Iterator
from typing import Any

import napari
import numpy as np
from napari.layers import Image, Layer
from qtpy.QtCore import QObject, Signal

from napari_polypcad.ct.pictures.slices import SliceView, window_limits
from napari_polypcad.widgets.controls import delayed
from napari_polypcad.widgets.ct.canvas import orientation, overlays
from napari_polypcad.widgets.ct.canvas.filler import Filler
from napari_polypcad.widgets.ct.canvas.overlays import LUMEN, MARKS, MESH, PATCHES, PLANE, RINGS
from napari_polypcad.widgets.ct.reader import METADATA_KEY, ct_layers
from napari_polypcad.widgets.ct.state.open_scan import OpenScan
from napari_polypcad.widgets.ct.state.scenery import Scenery
from napari_polypcad.widgets.jobs import when_destroyed

_SETTLE_MS = 120
_HINTS = "Wheel: page    Drag: pan or turn    Right drag: window    Ctrl+wheel: zoom    Double click: enlarge"
_HU_RANGE = (-1024, 3071)
_BACKGROUND = "black"


class Layers(QObject):
    """Drawing without a GPU is slow, so the layers follow when the reader pauses, and only while the canvas shows."""

    camera_moved = Signal()
    selected = Signal()
    """Another layer, or none, is selected."""

    def __init__(self, viewer: napari.Viewer, scenery: Scenery) -> None:
        super().__init__(scenery)
        self.viewer, self.scenery, self.focus, self.session = viewer, scenery, scenery.focus, scenery.focus.session
        self.own: dict[str, Layer] = {}
        self._deleted: set[str] = set()
        self._filled: dict[str, object] = {}
        """What each layer was last filled from."""
        self._is_on_stage, self._is_seen, self._is_steering = False, True, False
        self._is_dragged = False
        self._users_background = viewer.canvas.background_color_override
        self.is_current = False
        """False while the layers still show another scan, or another reader's marks. The canvas is covered then."""
        self._steps: Iterator[None] = iter(())
        self._timer = delayed(self, self._next_step)
        camera = viewer.scene.camera
        self._subscriptions: list[tuple[Any, Callable[..., None]]] = [
            (viewer.dims.events.ndisplay, self._on_display_mode),
            (viewer.dims.events.order, self._on_display_mode),
            (viewer.dims.events.point, self._on_slice),
            (camera.events.angles, self._update_soon),
            *((event, self._on_camera) for event in (camera.events.angles, camera.events.center, camera.events.zoom)),
            (viewer.layers.events.removed, self._on_removed),
            (viewer.layers.selection.events.active, self._on_selection),
        ]
        for event, handler in self._subscriptions:
            event.connect(handler)
        when_destroyed(self, self._unsubscribe)  # the viewer can outlive its window
        for signal in (self.session.rows_changed, self.focus.moved, self.focus.restyled, scenery.prepared):
            signal.connect(self._update_soon)
        self.session.scan_changed.connect(self._on_scan)
        self.session.readers.changed.connect(self._cover)

    def _unsubscribe(self) -> None:
        for event, handler in self._subscriptions:
            event.disconnect(handler)

    def release(self) -> None:
        """The scans stay, as plain images."""
        self._timer.stop()
        self._unsubscribe()
        self._remove_own()
        self.viewer.help, self.viewer.canvas.background_color_override = "", self._users_background
        if self._is_on_stage and (ct := self.active_ct()):
            self.viewer.dims.ndisplay = 2
            orientation.orient(self.viewer)
            ct.visible = True

    @property
    def is_settled(self) -> bool:
        return not self._timer.isActive()

    @property
    def is_flat(self) -> bool:
        return self.viewer.dims.ndisplay == 2

    def set_on_stage(self, on: bool) -> None:
        self._is_on_stage, self.viewer.help = on, ""
        # On a light theme's white, the translucent CT is washed out.
        self.viewer.canvas.background_color_override = _BACKGROUND if on else self._users_background
        if on:
            self._unselect()
            self._update_soon()
        else:
            self._timer.stop()
            self._hide(*overlays.NAMES)
            self._show_ct()

    def set_seen(self, is_seen: bool) -> None:
        self._is_seen = is_seen
        self._update_soon()

    def active_ct(self) -> Image | None:
        loaded = self.session.active and self.session.active.loaded
        return next((layer for layer in ct_layers(self.viewer) if layer.metadata[METADATA_KEY] is loaded), None)

    def plane_view(self, scan: OpenScan) -> SliceView:
        return overlays.plane_view(scan.scan, self.focus.display.overlay_plane, self.focus.crosshair)

    def _on_camera(self) -> None:
        self.camera_moved.emit()

    def _on_selection(self) -> None:
        self.selected.emit()

    def _on_removed(self, event: Any) -> None:
        for name in [name for name, layer in self.own.items() if layer is event.value]:
            del self.own[name]
            self._filled.pop(name, None)
            self._deleted.add(name)

    def _remove_own(self) -> None:
        own, self.own, self._filled = self.own, {}, {}
        for layer in own.values():
            self.viewer.layers.remove(layer)

    def _on_scan(self) -> None:
        """One scan's overlays must never lie on another's CT, so they are covered at once."""
        self._deleted.clear()
        if not ct_layers(self.viewer):
            self._remove_own()
        elif self._is_on_stage:
            self._unselect()
        self._show_ct()
        self._cover()

    def _cover(self) -> None:
        """Quicker than hiding each layer."""
        self.is_current = False
        self.camera_moved.emit()
        self._update_soon()

    def set_dragged(self, is_dragged: bool) -> None:
        """While the reader drags the view, the colon is coarser and nothing else is brought up to date."""
        if is_dragged == self._is_dragged:
            return
        self._is_dragged = is_dragged
        if is_dragged and not self.is_flat and (scan := self.session.active) and MESH in self.own:
            self._timer.stop()
            self._filler(scan).fill(MESH, self.own[MESH])
        self._update_soon()

    def _filler(self, scan: OpenScan) -> Filler:
        forward = np.cross(*orientation.screen_directions(self.viewer)).round(2)
        return Filler(self.scenery, scan, self.plane_view(scan), forward, self._is_dragged, self._filled)

    def _hide(self, *names: str) -> None:
        for layer in (self.own[name] for name in names if name in self.own):
            layer.visible = layer.metadata["wanted"] = False
        self._update_soon()

    def _show_ct(self) -> None:
        """In 3D the volume would hide the overlay, and take seconds a frame without a GPU."""
        shown = self.active_ct() if self.is_flat and self._is_on_stage else None
        for layer in ct_layers(self.viewer):
            if layer.visible != (layer is shown):
                layer.visible = layer is shown

    def set_flat(self, is_flat: bool) -> None:
        """Quicker than napari's own button, which first sends the whole volume to the graphics card."""
        self._hide(*overlays.NAMES)
        for layer in ct_layers(self.viewer):
            layer.visible = False
        self.viewer.dims.ndisplay = 2 if is_flat else 3
        self._on_display_mode()

    def _on_display_mode(self) -> None:
        if self._is_on_stage and self.active_ct() and orientation.is_patient_space(self.viewer):
            self._hide(*overlays.NAMES)
            self._show_ct()
            orientation.orient(self.viewer)
            self.camera_moved.emit()

    def _on_slice(self) -> None:
        """napari's slider moves the crosshair."""
        dims, ct = self.viewer.dims, self.active_ct()
        if ct and ct.visible and not self._is_steering and dims.ndim == 3 and self.is_flat and "slice" in self._filled:
            crosshair = self.focus.crosshair.copy()
            crosshair[2 - dims.order[0]] = dims.point[dims.order[0]]
            self.focus.point_at(crosshair)

    def _update_soon(self) -> None:
        if self._is_on_stage and not (self._is_steering or self._is_dragged):
            self._steps = self._update()
            self._timer.start(0 if self.is_flat else _SETTLE_MS)

    def _next_step(self) -> None:
        self._is_steering = True
        try:
            if next(self._steps, "done") is None:
                self._timer.start(0)
        finally:
            self._is_steering = False

    def _update(self) -> Iterator[None]:
        scan, ct = self.session.active, self.active_ct()
        if not (scan and ct and self._is_seen and orientation.is_patient_space(self.viewer)):
            return
        if self.is_flat:
            self._update_ct(scan, ct)
        else:
            self._filled.pop("slice", None)
        for name in overlays.NAMES if scan.detection else (PLANE,):
            if name not in self.own and name not in self._deleted:
                self._add(name)
                yield
        # All in one step, so that the canvas is drawn once.
        filler = self._filler(scan)
        for name, layer in self.own.items():
            is_ready = (name in (LUMEN, MARKS) or not self.is_flat) and filler.fill(name, layer)
            is_switched_on = self.focus.display.patches or name not in (RINGS, PATCHES, MARKS)
            wanted = is_ready and is_switched_on and name != LUMEN and not self.is_flat
            # Only when what is wanted changes, so that a layer which the user hid stays hidden.
            if layer.metadata.get("wanted", False) != wanted:
                layer.visible = layer.metadata["wanted"] = wanted
            layer.editable = False
        self.is_current = True
        self.camera_moved.emit()

    def _add(self, name: str) -> None:
        layers, layer = self.viewer.layers, overlays.new_layer(name)
        above = [
            layers.index(self.own[each]) for each in overlays.NAMES[overlays.NAMES.index(name) :] if each in self.own
        ]
        layers.insert(min(above, default=len(layers)), layer)
        self.own[name] = layer
        self._unselect()

    def _unselect(self) -> None:
        """napari's own keys would move or delete a selected layer, and its hints would take the place of ours."""
        self.viewer.layers.selection.clear()
        self.viewer.help = _HINTS

    def _update_ct(self, scan: OpenScan, ct: Image) -> None:
        if ct.data is not (shown := self.scenery.shown(scan).hu):
            ct.data = shown
        if ct.metadata.get("window") != (window := self.focus.display.window):
            ct.metadata["window"], ct.contrast_limits_range = window, _HU_RANGE
            ct.contrast_limits = window_limits(window)
        dims = self.viewer.dims
        dims.set_point(range(dims.ndim - 3, dims.ndim), self.focus.crosshair[::-1].tolist())
        self._filled["slice"] = True
        self._show_ct()
