"""The layers that lie on the CT. They are made once and refilled: napari takes half a second to replace one."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from napari.layers import Labels, Layer, Points, Surface
from napari.utils.colormaps import CyclicLabelColormap

from napari_polypcad.ct.pictures.drawing import PATCH_RGB, RING_RGB
from napari_polypcad.ct.review.entries import MarkRow
from napari_polypcad.ct.review.marks import VERDICT_RGB
from napari_polypcad.widgets.ct.state.open_scan import Scene

LUMEN, MESH, RINGS, PATCHES, MARKS = NAMES = "Lumen", "Colon mesh", "Rings", "Patches", "Marks"
_MUCOSA = np.array([0.93, 0.68, 0.58])
_BY_SHAPE = np.array([[1, 0.1, 0.05], [1, 0.7, 0.2], [0.9, 0.9, 0.8], [0.55, 0.72, 0.8], [0.2, 0.3, 0.7]])


def new_layer(name: str, scene: Scene) -> Layer:
    common: dict[str, Any] = {"name": name, "units": ("mm",) * 3, "visible": False}
    if name == LUMEN:
        # A direct colour map would make napari compile code on the GUI thread.
        colours = CyclicLabelColormap(colors=["transparent", "#40c080"])
        return Labels(scene.lumen_mask, translate=scene.origin_mm, colormap=colours, opacity=0.2, **common)
    if name == MESH:
        # napari's own light falls from behind once the camera shows the patient unmirrored, so light is painted on.
        return Surface(_mesh_data(scene), shading="none", **common)
    points = Points(ndim=3, blending="translucent_no_depth", border_width=0, size=1.2, **common)
    if name != MARKS:
        points.current_face_color = np.divide([*(RING_RGB if name == RINGS else PATCH_RGB), 255], 255)
    return points


def _mesh_data(scene: Scene) -> tuple[np.ndarray, ...]:
    return scene.mesh.vertices[:, ::-1].astype(np.float32), scene.mesh.faces, scene.shape_index


def _mesh_colours(scene: Scene, by_shape: bool) -> np.ndarray:
    stops = np.linspace(-1, 1, len(_BY_SHAPE))
    colours = (
        np.column_stack([np.interp(scene.shape_index, stops, line) for line in _BY_SHAPE.T]) if by_shape else _MUCOSA
    )
    return (scene.light[:, None] * colours).astype(np.float32)


def _fill_points(layer: Points, name: str, entries: Sequence[MarkRow]) -> None:
    if name != MARKS:
        sets = [e.candidate.ring_lps_mm if name == RINGS else e.candidate.patch_lps_mm for e in entries if e.candidate]
        if not np.array_equal(layer.data, points := np.concatenate([np.empty((0, 3)), *sets])[:, ::-1]):
            layer.data = points
        return
    state = [
        (*entry.centre_lps_mm[::-1], entry.size_mm + 12, *VERDICT_RGB[entry.mark.verdict], 255) for entry in entries
    ]
    if layer.metadata.get("state") != state:
        layer.metadata["state"], table = state, np.reshape(state, (-1, 8))
        layer.data = table[:, :3]
        if entries:
            layer.size, layer.border_color = table[:, 3], table[:, 4:] / 255
            layer.face_color, layer.border_width = "transparent", 0.04


def fill(layer: Layer, name: str, scene: Scene, entries: Sequence[MarkRow], *, by_shape: bool) -> None:
    """Does only what is out of date."""
    if isinstance(layer, Labels) and layer.data is not scene.lumen_mask:
        layer.data, layer.translate = scene.lumen_mask, scene.origin_mm
    elif isinstance(layer, Surface) and layer.metadata.get("state") != (scene, by_shape):
        layer.metadata["state"] = scene, by_shape
        if layer.faces is not scene.mesh.faces:
            layer.vertex_colors = None
            layer.data = _mesh_data(scene)
        layer.vertex_colors = _mesh_colours(scene, by_shape)
    elif isinstance(layer, Points):
        _fill_points(layer, name, entries)
    layer.editable = False
