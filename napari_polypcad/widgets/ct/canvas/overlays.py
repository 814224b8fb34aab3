"""The layers of the 3D overlay. They are made once and refilled: napari takes half a second to replace one.

napari's own light falls from behind once the camera shows the patient unmirrored, so light is painted on. No layer
hides another: each is drawn over those before it, and what lies behind the CT plane is fainter.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from napari.layers import Labels, Layer, Points, Surface
from napari.utils.colormaps import CyclicLabelColormap

from napari_polypcad.ct.geometry.mesh import Mesh
from napari_polypcad.ct.pictures.drawing import RGB
from napari_polypcad.ct.pictures.slices import PLANES, SliceView, Window, slice_values, windowed
from napari_polypcad.ct.pictures.surfaces import Shell, glass_opacity
from napari_polypcad.ct.review.rows import MarkRow
from napari_polypcad.ct.scan import Scan

PLANE, LEFT_OUT, MESH, RINGS, PATCHES, MARKS, LUMEN = NAMES = (
    "CT plane", "Gas left out", "Colon mesh", "Rings", "Patches", "Marks", "Lumen",
)  # fmt: skip
"""From the bottom up."""
COLON_RGB = (255, 170, 140)
MARK_MARGIN_MM = 7
_BY_SHAPE_RGB = np.array([(255, 25, 13), (255, 180, 50), (230, 230, 205), (140, 185, 205), (50, 75, 180)])
_PLANE_OPACITY, _LEFT_OUT_OPACITY = 0.6, 0.6
_BEHIND_PLANE = 0.75
_GLINT = 0.25
_NOTHING = np.zeros((3, 3), np.float32), np.array([[0, 1, 2]], np.int32)
"""A triangle with no area: napari cannot draw a surface with none at all."""
_CORNERS = np.array([(0, 0), (1, 0), (1, 1), (0, 1)], np.float32)
_MAX_TEXTURE = 512

Painted = tuple[Mesh, np.ndarray]
"""With RGBA from 0 to 1 for each vertex."""


def new_layer(name: str) -> Layer:
    common: dict[str, Any] = {"name": name, "units": ("mm",) * 3, "visible": False}
    if name == LUMEN:
        # A direct colour map would make napari compile code on the GUI thread.
        colours = CyclicLabelColormap(colors=["transparent", "#40c080"])
        return Labels(np.zeros((2, 2, 2), np.uint8), colormap=colours, opacity=0.2, **common)
    common["blending"] = "translucent_no_depth"
    if name == MARKS:
        return Points(ndim=3, **common)
    if name == PLANE:
        square = np.zeros((4, 3), np.float32), np.array([[0, 1, 2], [0, 2, 3]], np.int32)
        texture = {"texture": np.zeros((2, 2, 3), np.uint8), "texcoords": _CORNERS * (1, -1) + (0, 1)}
        return Surface(square, shading="none", opacity=_PLANE_OPACITY, contrast_limits=(0, 1), **texture, **common)
    return Surface(_NOTHING, shading="none", opacity=_LEFT_OUT_OPACITY if name == LEFT_OUT else 1, **common)


def plane_view(scan: Scan, plane: str, through_lps_mm: np.ndarray) -> SliceView:
    """The whole of a slice, at about the scan's own resolution."""
    low, high = scan.grid.to_lps([(0, 0, 0), np.array(scan.hu.shape) - 1])
    in_plane, sides_mm = np.abs(PLANES[plane]).sum(axis=0), np.abs(PLANES[plane]) @ (high - low)
    pitch_mm = max(min(scan.grid.spacing_mm), sides_mm.max() / _MAX_TEXTURE)
    width, height = np.maximum(sides_mm / pitch_mm, 2).astype(int).tolist()
    centre = np.where(in_plane > 0, (low + high) / 2, through_lps_mm)
    return SliceView(plane, centre, width, height, pitch_mm * min(width, height))


def fill_plane(layer: Surface, scan: Scan, view: SliceView, window: Window) -> None:
    layer.vertices = view.to_lps(_CORNERS * (view.width, view.height) - 0.5)[:, ::-1].astype(np.float32)
    layer.texture = np.repeat(windowed(slice_values(scan, view), window)[..., None], 3, axis=2)


def glass(shell: Shell, rgb: RGB | np.ndarray, forward_lps: np.ndarray, plane: SliceView) -> Painted:
    """Translucent, with the farthest triangles first, so that nearer loops lie over them."""
    vertices, faces = shell.mesh.vertices, shell.mesh.faces
    is_behind = plane.height_mm(vertices) * (forward_lps @ plane.normal) > 0
    opacity = glass_opacity(shell, forward_lps) * np.where(is_behind, _BEHIND_PLANE, 1)
    facing = shell.facing(forward_lps)[:, None]
    lit = np.minimum(np.divide(rgb, 255) * (0.35 + 0.65 * facing) + _GLINT * facing**20, 1)
    return Mesh(vertices, faces[np.argsort(-(vertices @ forward_lps)[faces[:, 0]])]), np.column_stack([lit, opacity])


def shape_colours(shape_index: np.ndarray) -> np.ndarray:
    """Caps red, folds orange, wall blue."""
    stops = np.linspace(-1, 1, len(_BY_SHAPE_RGB))
    return np.column_stack([np.interp(shape_index, stops, channel) for channel in _BY_SHAPE_RGB.T])


def solid(shell: Shell, rgb: RGB, forward_lps: np.ndarray) -> Painted:
    light = 0.6 + 0.4 * shell.facing(forward_lps)
    return shell.mesh, np.column_stack([light[:, None] * np.divide(rgb, 255), np.ones(len(light))])


def fill_surface(layer: Surface, parts: Sequence[Painted], somewhere_lps_mm: np.ndarray) -> None:
    """An empty layer is kept `somewhere` within the scan."""
    parts = [(mesh, colours) for mesh, colours in parts if len(mesh.faces)]
    meshes, colours = zip(
        *parts or [(Mesh(_NOTHING[0] + somewhere_lps_mm, _NOTHING[1]), np.zeros((3, 4)))], strict=True
    )
    starts = np.cumsum([0] + [len(mesh.vertices) for mesh in meshes[:-1]])
    vertices = np.concatenate([mesh.vertices for mesh in meshes])[:, ::-1].astype(np.float32)
    faces = np.concatenate([mesh.faces + start for mesh, start in zip(meshes, starts, strict=True)])
    if not (np.array_equal(vertices, layer.vertices) and np.array_equal(faces, layer.faces)):
        layer.vertex_colors = None  # the old ones do not fit the new vertices
        layer.data = vertices, faces
    layer.vertex_colors = np.concatenate(colours).astype(np.float32)


def fill_marks(layer: Points, rows: Sequence[MarkRow], colours: Sequence[RGB]) -> None:
    # A hidden layer keeps its old slice, whose points may be gone by now; so it is filled as one that shows.
    was_visible, layer.visible = layer.visible, True
    layer.data = np.reshape([row.centre_lps_mm[::-1] for row in rows], (-1, 3))
    if rows:
        layer.size = [row.extent_mm + 2 * MARK_MARGIN_MM for row in rows]
        layer.border_color = np.divide([(*colour, 255) for colour in colours], 255)
        layer.face_color, layer.border_width = "transparent", 0.03
    layer.visible = was_visible
