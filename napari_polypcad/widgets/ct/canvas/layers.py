"""napari's layers as views of the session. A layer that the user deletes comes back with the next detection."""

from collections.abc import Callable, Iterator
from typing import Any

import napari
import numpy as np
from napari.layers import Image, Layer
from qtpy.QtCore import QObject

from napari_polypcad.ct.pictures.slices import window_limits
from napari_polypcad.ct.scan import Grid
from napari_polypcad.widgets.controls import delayed
from napari_polypcad.widgets.ct.canvas import orientation, overlays
from napari_polypcad.widgets.ct.canvas.overlays import LUMEN, MESH
from napari_polypcad.widgets.ct.reader import METADATA_KEY
from napari_polypcad.widgets.ct.state.focus import Focus
from napari_polypcad.widgets.ct.state.open_scan import Scene
from napari_polypcad.widgets.jobs import when_destroyed

_SETTLE_MS = 120


class Layers(QObject):
    """Drawing without a GPU is slow, so napari's canvas follows when the reader pauses, a layer at a time."""

    def __init__(self, viewer: napari.Viewer, focus: Focus) -> None:
        super().__init__(focus)
        self.viewer, self.focus, self.session = viewer, focus, focus.session
        self._own: dict[str, Layer] = {}
        self._scene: Scene | None = None
        self._fitted: Grid | None = None
        self._must_jump = self._is_steering = False
        self._steps: Iterator[None] = iter(())
        self._timer = delayed(self, self._next_step)
        self._subscriptions: list[tuple[Any, Callable[..., None]]] = [
            (viewer.dims.events.ndisplay, self._on_display_mode),
            (viewer.dims.events.order, self._orient),
            (viewer.dims.events.point, self._on_slice),
            (viewer.scene.camera.events.angles, self._label_sides),
            (viewer.scene.camera.events.orientation, self._label_sides),
            (viewer.layers.events.removed, self._on_removed),
        ]
        for event, handler in self._subscriptions:
            event.connect(handler)

        def before_display_mode(event: Any) -> None:
            self._before_display_mode()

        # napari calls its own handlers first, going by module name, and would spend seconds on sending the whole CT
        # to the graphics card before it is hidden.
        before_display_mode.__module__ = f"napari.{__name__}"
        viewer.dims.events.ndisplay.connect(before_display_mode, position="first")
        self._subscriptions.append((viewer.dims.events.ndisplay, before_display_mode))
        viewer.mouse_drag_callbacks.append(self._on_mouse)
        when_destroyed(self, self._unsubscribe)  # the viewer can outlive its window
        for signal in (self.session.entries_changed, focus.restyled):
            signal.connect(self._update_soon)
        self.session.scan_changed.connect(self._on_scan)
        focus.jumped.connect(self._jump_soon)
        focus.restyle(mesh=viewer.dims.ndisplay == 3)
        focus.restyled.connect(self._follow_mesh_switch)

    def _unsubscribe(self) -> None:
        for event, handler in self._subscriptions:
            event.disconnect(handler)

    def release(self) -> None:
        self._timer.stop()
        self._unsubscribe()
        self.viewer.mouse_drag_callbacks.remove(self._on_mouse)
        self._remove_own()
        orientation.label_sides(self.viewer, visible=False)

    @property
    def is_settled(self) -> bool:
        return not self._timer.isActive()

    def ct_layers(self) -> list[Image]:
        return [layer for layer in self.viewer.layers if METADATA_KEY in layer.metadata and isinstance(layer, Image)]

    def _active_ct(self) -> Image | None:
        loaded = self.session.active and self.session.active.loaded
        return next((layer for layer in self.ct_layers() if layer.metadata[METADATA_KEY] is loaded), None)

    def _on_removed(self, event: Any) -> None:
        self._own = {name: layer for name, layer in self._own.items() if layer is not event.value}

    def _remove_own(self) -> None:
        for layer in list(self._own.values()):
            self.viewer.layers.remove(layer)
        self._scene = None

    def _on_scan(self) -> None:
        """One scan's overlays must never lie on another's CT, so they are hidden at once."""
        scan = self.session.active
        if not (scan and scan.scene):
            self._remove_own()
        elif scan.scene is not self._scene:
            self._hide(*overlays.NAMES)
            self._scene = None
        self._show_ct()
        self._orient()
        self._update_soon()

    def _show_ct(self) -> None:
        active, is_flat = self._active_ct(), self.viewer.dims.ndisplay == 2
        for layer in self.ct_layers():
            # In 3D the volume would hide the mesh, and take seconds a frame without a GPU.
            if layer.visible != (wanted := layer is active and (is_flat or MESH not in self._own)):
                layer.visible = wanted

    def _show_own(self) -> Iterator[None]:
        """Only when what is wanted changes, so that a layer which the user hid stays hidden."""
        is_flat = self.viewer.dims.ndisplay == 2
        for name, layer in list(self._own.items()):
            wanted = {LUMEN: is_flat, MESH: not is_flat}.get(name, self.focus.display.patches)
            if layer.metadata.get("wanted") != wanted:
                layer.visible = layer.metadata["wanted"] = wanted
                yield

    def _hide(self, *names: str) -> None:
        for layer in (self._own[name] for name in names if name in self._own):
            layer.visible = layer.metadata["wanted"] = False

    def _before_display_mode(self) -> None:
        if self.viewer.dims.ndisplay == 3:
            self._show_ct()
        self._hide(LUMEN, MESH)

    def _follow_mesh_switch(self) -> None:
        self.viewer.dims.ndisplay = 3 if self.focus.display.mesh else 2

    def _on_display_mode(self) -> None:
        self.focus.restyle(mesh=self.viewer.dims.ndisplay == 3)
        self._show_ct()
        self._orient()
        if self.session.active and self.viewer.dims.ndisplay == 3:
            orientation.face_the_front(self.viewer)
        self._fit()
        self._jump_soon()

    def _orient(self) -> None:
        if self._active_ct():
            orientation.orient(self.viewer)
        self._label_sides()

    def _label_sides(self) -> None:
        orientation.label_sides(self.viewer, visible=self._active_ct() is not None and self.viewer.dims.ndim >= 3)

    def _on_slice(self) -> None:
        """Stepping through napari's slices moves the crosshair."""
        dims = self.viewer.dims
        if not (self._is_steering or self._must_jump) and self._active_ct() and dims.ndim == 3 and dims.ndisplay == 2:
            crosshair = self.focus.crosshair.copy()
            crosshair[2 - dims.order[0]] = dims.point[dims.order[0]]
            self.focus.point_at(crosshair)

    def _on_mouse(self, viewer: napari.Viewer, event: Any) -> Iterator[None]:
        pressed_at = np.array(event.pos)
        yield
        while event.type == "mouse_move":
            yield
        if self._active_ct() and viewer.dims.ndisplay == 2 and np.abs(event.pos - pressed_at).max() < 3:
            self.focus.click(np.array(event.position[-3:])[::-1], recentre=True)

    def refit(self) -> None:
        """After the canvas has changed its size."""
        self._fitted = None
        self._update_soon()

    def _jump_soon(self) -> None:
        self._must_jump = True
        self._update_soon()

    def _update_soon(self) -> None:
        self._steps = self._update()
        self._timer.start(_SETTLE_MS)

    def _next_step(self) -> None:
        self._is_steering = True
        try:
            if next(self._steps, "done") is None:
                self._timer.start(0)
        finally:
            self._is_steering = False

    def _update(self) -> Iterator[None]:
        scan, ct, display = self.session.active, self._active_ct(), self.focus.display
        if scan is None or ct is None or (shown := self.focus.shown_scan) is None:
            return
        if self._fitted is not ct.metadata[METADATA_KEY].scan.grid:
            self._fitted = ct.metadata[METADATA_KEY].scan.grid
            self._fit()
            orientation.label_sides(self.viewer, visible=False)  # napari places a label only as it appears
            self._label_sides()
            self.viewer.layers.selection.active = ct  # the status bar shows the selected layer's values
            yield
        if ct.data is not shown.hu:
            ct.data = shown.hu
        if ct.metadata.get("window") != display.window:
            ct.metadata["window"], ct.contrast_limits_range = display.window, (-1024, 3071)
            ct.contrast_limits = window_limits(display.window)
        if self._must_jump:
            self._jump()
            self._must_jump = False
        self._show_ct()
        if scan.scene:
            yield from self._update_own(scan.scene, ct)

    def _update_own(self, scene: Scene, ct: Image) -> Iterator[None]:
        for name in overlays.NAMES:
            yield
            if name not in self._own and scene is not self._scene:
                self._own[name] = self.viewer.add_layer(overlays.new_layer(name, scene))
                yield
                self.viewer.layers.selection.active = ct
                yield
            if layer := self._own.get(name):
                overlays.fill(layer, name, scene, self.session.order(), by_shape=self.focus.display.mesh_by_shape)
        self._scene = scene
        yield from self._show_own()
        self._show_ct()

    def _jump(self) -> None:
        dims, world = self.viewer.dims, self.focus.crosshair[::-1]
        dims.set_point(range(dims.ndim - 3, dims.ndim), world.tolist())
        camera, shown = self.viewer.scene.camera, world[np.array(dims.displayed) - (dims.ndim - 3)]
        if np.abs(shown - camera.center[-len(shown) :]).max() * camera.zoom > 0.48 * min(self.viewer.canvas.size):
            camera.center = (*camera.center[: 3 - len(shown)], *shown)

    def _fit(self) -> None:
        """To the active scan alone, though the other position's hidden layer may lie elsewhere."""
        dims, camera = self.viewer.dims, self.viewer.scene.camera
        if ct := self._active_ct():
            subject = self._own.get(MESH, ct) if dims.ndisplay == 3 else ct
            low, high = subject.extent.world[:, np.array(dims.displayed) - (dims.ndim - 3)]
            camera.center = (*camera.center[: 3 - len(low)], *(low + high) / 2)
            # Hidden canvases have no size.
            camera.zoom = max(min(self.viewer.canvas.size), 200) / (high - low).max() * 0.92
