"""The pictures of a finding. The reader chooses the views; the pixels are drawn anew for each report."""

from collections.abc import Iterator

import numpy as np

from napari_polypcad.ct.pictures.inside import lesion_picture
from napari_polypcad.ct.pictures.slices import PLANES, WINDOWS, SliceView, Window, draw_slice, plane_through
from napari_polypcad.ct.review.lesions import Sighting
from napari_polypcad.ct.review.marks import KeyImage
from napari_polypcad.ct.review.rows import MarkRow
from napari_polypcad.ct.scan import triple

INSIDE = "Inside"
_MEASURING_WINDOW = "Wide"
_SIDE_PX = 240
_SMALLEST_FIELD_MM, _FIELD_IN_DIAMETERS = 60, 3
_IN_PLANE_MM = 0.6  # half a slice, as CT colonography is reconstructed


def _field_mm(row: MarkRow) -> float:
    return max(_SMALLEST_FIELD_MM, _FIELD_IN_DIAMETERS * row.extent_mm)


def key_image(row: MarkRow, plane: str, centre_lps_mm: np.ndarray, window: str | Window) -> KeyImage:
    """A view of one of `PLANES`, or from `INSIDE`. A window with no name is stored as `width/level`."""
    name = window if isinstance(window, str) else "{:.0f}/{:.0f}".format(*window)
    return KeyImage(plane=plane, window=name, centre_lps_mm=triple(centre_lps_mm), field_of_view_mm=_field_mm(row))


def _window_of(image: KeyImage) -> Window:
    if image.window in WINDOWS:
        return WINDOWS[image.window]
    width, level = image.window.split("/")
    return int(width), int(level)


def _holds(plane: str, centre_lps_mm: np.ndarray, line_lps_mm: np.ndarray) -> bool:
    return bool(np.abs((line_lps_mm - centre_lps_mm) @ np.cross(*PLANES[plane])).max() < _IN_PLANE_MM)


def _caliper_of(row: MarkRow) -> np.ndarray | None:
    return np.array(row.mark.caliper_line_lps_mm) if row.mark.caliper_line_lps_mm else None


def chosen_images(row: MarkRow) -> tuple[KeyImage, ...]:
    """The reader's, or else the view from inside and the three planes, the caliper's plane among them."""
    if row.mark.key_images is not None:
        return row.mark.key_images
    line = _caliper_of(row)
    images = [key_image(row, INSIDE, row.centre_lps_mm, _MEASURING_WINDOW)]
    for plane in PLANES:
        was_measured_here = line is not None and _holds(plane, line.mean(axis=0), line)
        centre = line.mean(axis=0) if line is not None and was_measured_here else row.centre_lps_mm
        images.append(key_image(row, plane, centre, _MEASURING_WINDOW))
    return tuple(images)


def caption_of(image: KeyImage) -> str:
    if image.plane == INSIDE:
        return "from inside"
    return image.plane.lower() + ("" if image.window == _MEASURING_WINDOW else f", {image.window.lower()} window")


def draw_key_images(sighting: Sighting) -> Iterator[tuple[str, np.ndarray]]:
    """Each chosen picture's caption and its RGB pixels; none if the scan is out of reach.

    The caliper's line is drawn in each slice that holds it. If none does, a picture in its own plane is added.
    """
    scan, detection, row = sighting.position.scan, sighting.position.detection, sighting.row
    images, line = chosen_images(row), _caliper_of(row)
    if scan is None or not images:
        return
    is_line_shown = False
    for image in images:
        centre = np.array(image.centre_lps_mm)
        if image.plane == INSIDE:
            if detection:
                yield caption_of(image), lesion_picture(detection.wall, centre, row.axis_lps, row.extent_mm, _SIDE_PX)
            continue
        view = SliceView(image.plane, centre, _SIDE_PX, _SIDE_PX, image.field_of_view_mm)
        if line is not None and _holds(image.plane, centre, line):
            is_line_shown = True
            yield f"{caption_of(image)}, measured", draw_slice(scan, view, _window_of(image), caliper_lps_mm=line)
        else:
            yield caption_of(image), draw_slice(scan, view, _window_of(image), crosshair_lps_mm=centre)
    if line is not None and not is_line_shown:
        view = SliceView(plane_through(line, row.axis_lps), line.mean(axis=0), _SIDE_PX, _SIDE_PX, _field_mm(row))
        yield "along the caliper, measured", draw_slice(scan, view, _MEASURING_WINDOW, caliper_lps_mm=line)
