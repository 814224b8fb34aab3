"""Keep napari's canvas in radiological orientation, and label its sides.

World axes are the patient's z, y, x in mm. napari's default shows that order mirrored in 3D, and upside down in
coronal and sagittal slices.
"""

import napari
import numpy as np
from napari.components.overlays import TextOverlay

from napari_polypcad.ct.pictures.slices import side_letter

_LABELS = {"middle_left": (0, -1), "middle_right": (0, 1), "top_center": (1, -1), "bottom_center": (1, 1)}
_LPS_OF_AXIS = np.eye(3)[::-1]
_LABEL_COLOUR = "#ffd966"


def _displayed_lps(viewer: napari.Viewer) -> np.ndarray:
    return _LPS_OF_AXIS[np.array(viewer.dims.displayed) - (viewer.dims.ndim - 3)]


def orient(viewer: napari.Viewer) -> None:
    axes = _displayed_lps(viewer)
    if len(axes) == 2:
        viewer.scene.camera.orientation2d = ("up" if axes[0][2] else "down", "right")
    else:
        depth = "away" if np.cross(axes[2], axes[1]) @ axes[0] > 0 else "towards"
        viewer.scene.camera.orientation = (depth, "down", "right")


def face_the_front(viewer: napari.Viewer) -> None:
    axes = _displayed_lps(viewer)
    viewer.scene.camera.set_view_direction(tuple(axes @ [0, 1, 0]), tuple(axes @ [0, 0, 1]))


def screen_directions(viewer: napari.Viewer) -> np.ndarray:
    """The patient directions that run rightwards and downwards, read from the camera as it is."""
    camera, axes = viewer.scene.camera, _displayed_lps(viewer)
    depth, vertical, horizontal = (
        1 if str(getattr(way, "value", way)) in ("away", "down", "right") else -1 for way in camera.orientation
    )
    if len(axes) == 2:
        return np.array([horizontal * axes[1], vertical * axes[0]])
    forward, up = np.array(camera.view_direction) @ axes, np.array(camera.up_direction) @ axes
    handedness = depth * vertical * horizontal * (np.cross(axes[2], axes[1]) @ axes[0])
    return np.array([handedness * np.cross(forward, up), -up])


def label_sides(viewer: napari.Viewer, *, visible: bool) -> None:
    overlays = viewer.canvas.overlays
    directions = screen_directions(viewer) if visible else np.eye(3)
    for position, (row, sign) in _LABELS.items():
        name = f"polypcad_{position}"
        if visible and name not in overlays:
            overlays[name] = TextOverlay(position=position, color=_LABEL_COLOUR, font_size=12, box_color="black")
        if name in overlays:
            overlays[name].text = side_letter(sign * directions[row])
            overlays[name].visible = visible
