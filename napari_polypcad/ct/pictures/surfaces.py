"""Meshes to draw: patches and rings, the translucent colon, and where a slice cuts them."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from napari_polypcad.ct.colon.wall import Wall
from napari_polypcad.ct.geometry.curvature import shape_at
from napari_polypcad.ct.geometry.mesh import Mesh, extract_mesh
from napari_polypcad.ct.geometry.sampling import blur, sample_points
from napari_polypcad.ct.model.ranking import Candidate
from napari_polypcad.ct.pictures.slices import SliceView
from napari_polypcad.ct.scan import Grid, box_around, corner_of

_FACE_REACH_MM = 0.8  # from a triangle's middle to its corners, on a 1 mm grid
_MASS_REACH_MM = 3.2  # a mass's points are cells of 3 mm at its wall
FINE_STEP_MM, COARSE_STEP_MM = 3, 6
"""The first shows the haustra. Software OpenGL needs the second, with a quarter of the triangles, to turn it."""
_BLUR_A_STEP = 0.43
_GLASS_SHAPE_SCALE_MM = 2.0
_FACE_ON_OPACITY, _EDGE_ON_OPACITY = 0.3, 0.8
NO_MESH = Mesh(np.empty((0, 3)), np.empty((0, 3), np.int32))


@dataclass(frozen=True, eq=False)
class Shell:
    """A mesh in patient coordinates, with each vertex's unit normal into the lumen."""

    mesh: Mesh
    normals: np.ndarray

    def facing(self, forward_lps: np.ndarray) -> np.ndarray:
        """For each vertex, from 0 (seen edge-on) to 1 (face-on)."""
        return np.abs(self.normals @ forward_lps)


def _shell(field: np.ndarray, mesh: Mesh, grid: Grid) -> Shell:
    """`mesh` has indices into `field` for vertices."""
    ahead, behind = (sample_points(field, mesh.vertices[:, None] + way * np.eye(3)) for way in (1, -1))
    gradient = (ahead - behind)[:, ::-1]
    normals = gradient / (np.linalg.norm(gradient, axis=1, keepdims=True) + 1e-9)
    return Shell(Mesh(grid.to_lps(mesh.vertices), mesh.faces), normals)


def _part(mesh: Mesh, chosen_faces: np.ndarray) -> Mesh:
    used, faces = np.unique(mesh.faces[chosen_faces], return_inverse=True)
    return Mesh(mesh.vertices[used], faces.reshape(-1, 3))


def patch_and_ring(wall: Wall, candidate: Candidate) -> tuple[Shell, Shell]:
    """The two as pieces of the wall that meet without a gap: each triangle goes to the nearer of them."""
    points = wall.grid.to_index(np.concatenate([candidate.patch_lps_mm, candidate.ring_lps_mm]).reshape(-1, 3))
    if not len(points):
        return (Shell(NO_MESH, NO_MESH.vertices),) * 2
    box = box_around((points.min(axis=0) + points.max(axis=0)) / 2, np.ptp(points, axis=0) / 2 + 4, wall.field.shape)
    field, grid = wall.field[box].copy(), wall.grid.shifted(corner_of(box))
    mesh = extract_mesh(field, wall.seen[box].copy(), wall.iso_level)
    gaps, nearest = KDTree(points - corner_of(box)).query(mesh.vertices[mesh.faces].mean(axis=1))
    is_near = gaps < (_FACE_REACH_MM if len(candidate.ring_lps_mm) else _MASS_REACH_MM)
    is_patch = nearest < len(candidate.patch_lps_mm)
    return _shell(field, _part(mesh, is_near & is_patch), grid), _shell(field, _part(mesh, is_near & ~is_patch), grid)


def glass_colon(wall: Wall, step: int = FINE_STEP_MM) -> tuple[Shell, np.ndarray]:
    """The whole colon as a mesh on a grid of `step` mm, and the shape index of the wall at its vertices."""
    coarse = blur(wall.field, _BLUR_A_STEP * step, step=step)
    mesh = extract_mesh(coarse, wall.seen[::step, ::step, ::step].copy(), 0.6)
    shape_index, _ = shape_at(wall.field, mesh.vertices * np.float32(step), _GLASS_SHAPE_SCALE_MM)
    return _shell(coarse, mesh, Grid((float(step),) * 3, wall.grid.origin_lps_mm)), shape_index


def shell_of_mask(mask: np.ndarray, grid: Grid) -> Shell:
    """The surface of a mask, such as the gas that was left out, at half the mask's resolution."""
    coarse = blur(np.pad(mask, 2).astype(np.float32), 0.7, step=2)
    mesh = extract_mesh(coarse, np.ones(coarse.shape, bool), 0.3)
    return _shell(coarse, mesh, Grid(tuple(2 * mm for mm in grid.spacing_mm), grid.shifted([-2] * 3).origin_lps_mm))  # type: ignore[arg-type]


def glass_opacity(shell: Shell, forward_lps: np.ndarray) -> np.ndarray:
    """Wall seen edge-on is denser, as in a double-contrast enema, so that loops and folds show through each other."""
    return _FACE_ON_OPACITY + (_EDGE_ON_OPACITY - _FACE_ON_OPACITY) * (1 - shell.facing(forward_lps)) ** 2


def contour(mesh: Mesh, view: SliceView) -> np.ndarray:
    """The (n, 2, 2) lines, in pixels, along which a slice cuts a mesh. There are none if it misses the mesh."""
    height = view.height_mm(mesh.vertices)
    is_above = (height > 0)[mesh.faces]
    crossed = is_above != np.roll(is_above, -1, axis=1)
    # A plane crosses two of a triangle's edges or none, so the crossings come in pairs.
    faces, corners = np.nonzero(crossed)
    start, end = mesh.faces[faces, corners], mesh.faces[faces, (corners + 1) % 3]
    share = height[start] / (height[start] - height[end])
    points = mesh.vertices[start] + share[:, None] * (mesh.vertices[end] - mesh.vertices[start])
    return view.to_pixel(points).reshape(-1, 2, 2)
