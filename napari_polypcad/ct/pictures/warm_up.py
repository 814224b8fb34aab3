"""A kernel's first call loads or compiles it, which takes too long for a window's own thread."""

import numpy as np

from napari_polypcad.ct.pictures.camera import Camera, camera_on
from napari_polypcad.ct.pictures.drawing import PATCH_RGB
from napari_polypcad.ct.pictures.inside import look, paint, tints_of
from napari_polypcad.ct.pictures.slices import SliceView, draw_slice
from napari_polypcad.ct.pictures.surfaces import patch_and_ring
from napari_polypcad.ct.pipeline import Detection
from napari_polypcad.ct.scan import Scan

_POINTS_OF_A_TINT = 9  # fewer would colour nothing


def warm_up(scan: Scan, detection: Detection | None) -> None:
    """Draw a tiny picture of each kind."""
    for plane in ("Axial", "Sagittal"):
        draw_slice(scan, SliceView(plane, np.zeros(3), 8, 8, 8))
    if detection:
        wall, points = detection.wall, detection.centreline.points_lps_mm
        view = look(wall, Camera.facing(points[0], points[-1], 90), 4, 4)
        paint(view, beneath=scan, tints=tints_of([(points[:1].repeat(_POINTS_OF_A_TINT, 0), PATCH_RGB)], 1.0))
        camera_on(wall, points[0], wall.way_out(points[0]), 10.0)
        detection.centreline.distance_mm(points[0])
        for candidate in detection.candidates[:1]:
            patch_and_ring(wall, candidate)
