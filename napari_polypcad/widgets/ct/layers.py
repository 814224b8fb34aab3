"""napari's layers as views of the session. A layer that the user deletes comes back with the next detection."""

from collections.abc import Iterator
from typing import Any

import napari
import numpy as np
from napari.layers import Image, Labels, Layer, Points, Surface
from napari.utils.colormaps import Colormap, DirectLabelColormap
from qtpy.QtCore import QObject, QTimer

from napari_polypcad.ct.pictures.drawing import PATCH_RGB, RING_RGB
from napari_polypcad.ct.pictures.slices import window_limits
from napari_polypcad.ct.scan import Grid
from napari_polypcad.review.marks import VERDICT_RGB
from napari_polypcad.widgets.ct import orientation
from napari_polypcad.widgets.ct.focus import Focus
from napari_polypcad.widgets.ct.open_scan import Scene
from napari_polypcad.widgets.ct.reader import METADATA_KEY

LUMEN, MESH, RINGS, PATCHES, MARKS = "Lumen", "Colon mesh", "Rings", "Patches", "Marks"
_MM = ("mm",) * 3
_PLAIN = Colormap(["#d9a08c", "#d9a08c"], name="mucosa")
_BY_SHAPE = Colormap(["#ff2010", "#ffb030", "#e8e4d0", "#8fb8c8", "#3050b0"], name="shape index")
_SETTLE_MS = 120


class Layers(QObject):
    """Drawing without a GPU is slow, so napari's canvas follows when the reader pauses, a layer at a time."""

    def __init__(self, viewer: napari.Viewer, focus: Focus) -> None:
        super().__init__(focus)
        self.viewer, self.focus, self.session = viewer, focus, focus.session
        self._own: dict[str, Layer] = {}
        self._scene: Scene | None = None
        self._must_jump = self._is_steering = False
        self._steps: Iterator[None] = iter(())
        self._timer = QTimer(self)
        self._timer.setSingleShot(True)
        self._timer.timeout.connect(self._next_step)
        self._subscriptions = [
            (viewer.dims.events.ndisplay, self._on_display_mode),
            (viewer.dims.events.order, self._orient),
            (viewer.dims.events.point, self._on_slice),
            (viewer.scene.camera.events.angles, self._label_sides),
            (viewer.scene.camera.events.orientation, self._label_sides),
            (viewer.layers.events.removed, self._on_removed),
        ]
        for event, handler in self._subscriptions:
            event.connect(handler)
        viewer.mouse_drag_callbacks.append(self._on_mouse)
        for signal in (self.session.entries_changed, focus.restyled):
            signal.connect(self._update_soon)
        self.session.scan_changed.connect(self._on_scan)
        focus.jumped.connect(self._jump_soon)

    def release(self) -> None:
        self._timer.stop()
        for event, handler in self._subscriptions:
            event.disconnect(handler)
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
            for layer in self._own.values():
                layer.visible = False
        self._show_ct()
        self._orient()
        self._update_soon()

    def _show_ct(self) -> None:
        active, is_flat = self._active_ct(), self.viewer.dims.ndisplay == 2
        for layer in self.ct_layers():
            # In 3D the volume would hide the mesh, and take seconds a frame without a GPU.
            if layer.visible != (wanted := layer is active and (is_flat or MESH not in self._own)):
                layer.visible = wanted

    def _show_own(self) -> None:
        is_flat, patches = self.viewer.dims.ndisplay == 2, self.focus.display.patches
        for name, wanted in {
            LUMEN: is_flat,
            MESH: not is_flat,
            RINGS: patches,
            PATCHES: patches,
            MARKS: patches,
        }.items():
            if name in self._own and self._own[name].visible != wanted:
                self._own[name].visible = wanted

    def _on_display_mode(self) -> None:
        self._show_ct()
        self._show_own()
        self._orient()
        if self.session.active and self.viewer.dims.ndisplay == 3:
            orientation.face_the_front(self.viewer)
            self.viewer.fit_to_view()
        else:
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

    def _put(self, layer: Layer) -> None:
        if old := self._own.get(layer.name):
            place = self.viewer.layers.index(old)
            self.viewer.layers.remove(old)
        else:
            place = len(self.viewer.layers)
        self._own[layer.name] = layer
        self.viewer.layers.insert(place, layer)

    def _update(self) -> Iterator[None]:
        scan, ct, display = self.session.active, self._active_ct(), self.focus.display
        if scan is None or ct is None or (shown := self.focus.shown_scan) is None:
            return
        if ct.data is not shown.hu:
            ct.data = shown.hu
        if ct.metadata.get("window") != display.window:
            ct.metadata["window"], ct.contrast_limits_range = display.window, (-1024, 3071)
            ct.contrast_limits = window_limits(display.window)
        if scan.scene and scan.scene is not self._scene:
            yield from self._add_scene(scan.scene, scan.found.wall.grid)
            self.viewer.layers.selection.active = ct
        if (mesh := self._own.get(MESH)) and mesh.colormap.name != (
            colours := _BY_SHAPE if display.mesh_by_shape else _PLAIN
        ).name:
            mesh.colormap = colours
        self._fill_points()
        self._show_ct()
        self._show_own()
        if self._must_jump:
            self._jump()
            self._must_jump = False

    def _add_scene(self, scene: Scene, grid: Grid) -> Iterator[None]:
        colours = DirectLabelColormap(color_dict={1: "#40c080", None: "transparent"})
        lumen = Labels(
            scene.lumen_mask,
            name=LUMEN,
            translate=grid.origin_mm,
            units=_MM,
            colormap=colours,
            opacity=0.2,
            visible=False,
        )
        lumen.editable = False
        self._put(lumen)
        yield
        data = scene.mesh.vertices[:, ::-1].astype(np.float32), scene.mesh.faces, scene.shape_index
        self._put(
            Surface(
                data, name=MESH, units=_MM, colormap=_PLAIN, contrast_limits=(-1, 1), shading="smooth", visible=False
            )
        )
        for name in (RINGS, PATCHES, MARKS):
            if name not in self._own:
                yield
                self._put(
                    Points(ndim=3, name=name, units=_MM, blending="translucent_no_depth", border_width=0, visible=False)
                )
        self._scene = scene
        yield

    def _fill_points(self) -> None:
        entries = self.session.order()
        found = [entry.candidate for entry in entries if entry.candidate]
        for name, sets, colour in (
            (RINGS, [candidate.ring_lps_mm for candidate in found], RING_RGB),
            (PATCHES, [candidate.patch_lps_mm for candidate in found], PATCH_RGB),
        ):
            points = np.concatenate([np.empty((0, 3)), *sets])[:, ::-1]
            if (layer := self._own.get(name)) and not np.array_equal(layer.data, points):
                layer.current_size, layer.current_face_color = 1.2, np.append(np.divide(colour, 255), 1)
                layer.data = np.empty((0, 3))
                layer.data = points
                layer.editable = False
        if layer := self._own.get(MARKS):
            layer.data = np.reshape([entry.centre_lps_mm[::-1] for entry in entries], (-1, 3))
            if entries:
                layer.size = [entry.size_mm + 12 for entry in entries]
                layer.face_color, layer.border_width = "transparent", 0.06
                layer.border_color = np.divide([(*VERDICT_RGB[entry.mark.verdict], 255) for entry in entries], 255)
            layer.editable = False

    def _jump(self) -> None:
        dims, world = self.viewer.dims, self.focus.crosshair[::-1]
        dims.set_point(range(dims.ndim - 3, dims.ndim), world.tolist())
        if dims.ndisplay == 3:
            self.viewer.scene.camera.center = tuple(world[np.array(dims.displayed) - (dims.ndim - 3)])
        elif self._is_zoomed_in():
            self.viewer.scene.camera.center = (0, *world[np.array(dims.displayed) - (dims.ndim - 3)])

    def _is_zoomed_in(self) -> bool:
        return min(self.viewer.canvas.size) / self.viewer.scene.camera.zoom < 250
