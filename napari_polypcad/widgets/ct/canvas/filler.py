"""Bring the overlay's layers up to date, each only if what it shows has changed."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from napari.layers import Labels, Points, Surface

from napari_polypcad.ct.pictures.drawing import LEFT_OUT_RGB, RING_RGB
from napari_polypcad.ct.pictures.slices import SliceView
from napari_polypcad.widgets.ct.canvas import overlays
from napari_polypcad.widgets.ct.state.open_scan import OpenScan
from napari_polypcad.widgets.ct.state.scenery import Scenery

_MAX_SURFACES = 40  # of a longer list, the rest have their circles and labels only


@dataclass(frozen=True)
class Filler:
    """Each method returns whether its layer has something to show."""

    scenery: Scenery
    scan: OpenScan
    plane: SliceView
    forward_lps: np.ndarray
    is_coarse: bool
    filled_from: dict[str, object]
    """By layer. It is kept from one filler to the next."""

    def fill(self, name: str, layer: Any) -> bool:
        if name == overlays.PLANE:
            return self._plane(layer)
        if self.scan.detection is None:
            return False
        if name in (overlays.PATCHES, overlays.RINGS):
            return self._surfaces(name, layer)
        fills: dict[str, Any] = {
            overlays.MESH: self._mesh,
            overlays.LEFT_OUT: self._left_out,
            overlays.MARKS: self._marks,
            overlays.LUMEN: self._lumen,
        }
        return bool(fills[name](layer))

    def _is_stale(self, name: str, *sources: object) -> bool:
        before, self.filled_from[name] = self.filled_from.get(name), sources
        return before != sources

    @property
    def _cut(self) -> object:
        return self.scan.key, self.plane.name, self.plane.centre_lps_mm.round(1).tolist()

    def _plane(self, layer: Surface) -> bool:
        shown, window = self.scenery.shown(self.scan), self.scenery.focus.display.window
        if self._is_stale(overlays.PLANE, self._cut, id(shown), window):
            overlays.fill_plane(layer, shown, self.plane, window)
        return True

    def _lumen(self, layer: Labels) -> bool:
        mask = self.scenery.lumen_mask(self.scan)
        if mask is not None and layer.data is not mask:
            layer.data, layer.translate = mask, self.scan.found.wall.grid.origin_mm
        return mask is not None

    def _mesh(self, layer: Surface) -> bool:
        if (prepared := self.scenery.glass(self.scan, coarse=self.is_coarse)) is None:
            return False
        (shell, shape_index), by_shape = prepared, self.scenery.focus.display.mesh_by_shape
        if self._is_stale(overlays.MESH, shell, self._cut, self.forward_lps.tolist(), by_shape):
            rgb = overlays.shape_colours(shape_index) if by_shape else overlays.COLON_RGB
            painted = overlays.glass(shell, rgb, self.forward_lps, self.plane)
            overlays.fill_surface(layer, [painted], self.plane.centre_lps_mm)
        return True

    def _left_out(self, layer: Surface) -> bool:
        shell = self.scenery.left_out(self.scan)
        if shell and self._is_stale(overlays.LEFT_OUT, shell, self._cut, self.forward_lps.tolist()):
            painted = overlays.glass(shell, LEFT_OUT_RGB, self.forward_lps, self.plane)
            overlays.fill_surface(layer, [painted], self.plane.centre_lps_mm)
        return bool(shell and len(shell.mesh.faces))

    def _marks(self, layer: Points) -> bool:
        rows = self.scenery.focus.marks_in(self.scan)
        colours = [self.scenery.focus.display.colour_of(row) for row in rows]
        if self._is_stale(overlays.MARKS, colours, [(*row.centre_lps_mm, row.extent_mm) for row in rows]):
            overlays.fill_marks(layer, rows, colours)
        return bool(rows)

    def _surfaces(self, name: str, layer: Surface) -> bool:
        focus, parts = self.scenery.focus, []
        for n, row in enumerate(focus.marks_in(self.scan)):
            if row.candidate and (n < _MAX_SURFACES or row is focus.session.current):
                patch, ring = self.scenery.patch_and_ring(self.scan.found.wall, row.candidate)
                parts.append((patch, focus.display.colour_of(row)) if name == overlays.PATCHES else (ring, RING_RGB))
        if self._is_stale(name, parts, self.forward_lps.tolist()):
            painted = [overlays.solid(shell, rgb, self.forward_lps) for shell, rgb in parts]
            overlays.fill_surface(layer, painted, self.plane.centre_lps_mm)
        return bool(parts)
