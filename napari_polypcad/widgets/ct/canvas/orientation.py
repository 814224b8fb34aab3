"""Keep napari's canvas in radiological orientation, and read where its pixels lie in the patient.

World axes are the patient's z, y, x in mm. napari's default shows that order mirrored in 3D, and upside down in
coronal and sagittal slices.
"""

import napari
import numpy as np

from napari_polypcad.ct.pictures.slices import PLANES, Plane, SliceView

_LPS_OF_AXIS = np.eye(3)[::-1]


def displayed_lps(viewer: napari.Viewer) -> np.ndarray:
    """The patient direction of each axis that is displayed."""
    return _LPS_OF_AXIS[np.array(viewer.dims.displayed) - (viewer.dims.ndim - 3)]


def is_patient_space(viewer: napari.Viewer) -> bool:
    """False while the canvas shows axes that only another of the user's layers has."""
    return viewer.dims.ndim >= 3 and min(viewer.dims.displayed) >= viewer.dims.ndim - 3


def orient(viewer: napari.Viewer) -> None:
    axes = displayed_lps(viewer)
    if len(axes) == 2:
        viewer.scene.camera.orientation2d = ("up" if axes[0][2] else "down", "right")
    else:
        depth = "away" if np.cross(axes[2], axes[1]) @ axes[0] > 0 else "towards"
        viewer.scene.camera.orientation = (depth, "down", "right")


def face(viewer: napari.Viewer, forward_lps: np.ndarray, up_lps: np.ndarray) -> None:
    axes = displayed_lps(viewer)
    viewer.scene.camera.set_view_direction(tuple(axes @ forward_lps), tuple(axes @ up_lps))


def centre_on(viewer: napari.Viewer, lps_mm: np.ndarray) -> None:
    camera, shown = viewer.scene.camera, displayed_lps(viewer) @ lps_mm
    camera.center = (*camera.center[: 3 - len(shown)], *shown)


def screen_directions(viewer: napari.Viewer) -> np.ndarray:
    """The patient directions that run rightwards and downwards, read from the camera as it is."""
    camera, axes = viewer.scene.camera, displayed_lps(viewer)
    depth, vertical, horizontal = (
        1 if str(getattr(way, "value", way)) in ("away", "down", "right") else -1 for way in camera.orientation
    )
    if len(axes) == 2:
        return np.array([horizontal * axes[1], vertical * axes[0]])
    forward, up = np.array(camera.view_direction) @ axes, np.array(camera.up_direction) @ axes
    handedness = depth * vertical * horizontal * (np.cross(axes[2], axes[1]) @ axes[0])
    return np.array([handedness * np.cross(forward, up), -up])


def canvas_view(viewer: napari.Viewer, width: int, height: int) -> SliceView:
    """In 2D the slice that is shown; in 3D the plane through the camera's centre that faces the reader."""
    camera, axes, directions = viewer.scene.camera, displayed_lps(viewer), screen_directions(viewer)
    sliced = np.array(viewer.dims.point[-3:])[::-1] * (1 - axes.sum(axis=0))
    centre = sliced + np.array(camera.center[-len(axes) :]) @ axes
    names = [name for name, each in PLANES.items() if np.allclose(np.abs(each).sum(axis=0), axes.sum(axis=0))]
    return SliceView(
        Plane(names[0] if names else "3D", directions), centre, width, height, min(width, height) / camera.zoom
    )
