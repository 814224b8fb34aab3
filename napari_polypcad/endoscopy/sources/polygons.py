"""Outlines as JSON: COCO, with all frames in one file, and labelme, with a file for each."""

import base64
import io
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from skimage import draw

from napari_polypcad.endoscopy.pictures import check_size
from napari_polypcad.errors import InputError

_NO_POLYP = re.compile(
    r"background|ignore|instrument|tool|forceps|snare|bubble|specular|arti?[ie]?fact|blur|saturation|contrast|stool"
)
"""Labels that public sets give to other things. Any other label is a polyp."""
_CLASS_VALUES = {"nonneoplastic": 1, "hyperplastic": 1, "neoplastic": 2, "adenoma": 2, "adenomatous": 2, "serrated": 2}
"""As in a mask that holds both classes."""

Shape = tuple[int, int]


@dataclass(frozen=True)
class CocoImage:
    """The outlines of one frame in a COCO file."""

    path: Path
    file_name: str
    shape: Shape | None
    outlines: list[tuple[str, dict[str, Any]]] = field(compare=False, repr=False)
    """Each annotation with its category's name."""

    @property
    def name(self) -> str:
        return f"{self.path.name} ({self.file_name})"


@contextmanager
def _naming_damage(name: str, kind: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{name} cannot be read: {error.strerror or 'it is damaged'}.") from error
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError) as error:
        raise InputError(f"{name} is damaged or holds no {kind} outlines.") from error


def _shape_of(name: str, height: Any, width: Any) -> Shape | None:
    if not (height and width):
        return None
    check_size(name, int(height), int(width))
    return int(height), int(width)


def read_coco(path: Path) -> list[CocoImage]:
    """Every frame that the file lists; one without annotations has no polyp."""
    with _naming_damage(path.name, "COCO"):
        coco = json.loads(path.read_bytes())
        categories = {category["id"]: str(category["name"]) for category in coco.get("categories", ())}
        outlines = defaultdict(list)
        for annotation in coco["annotations"]:
            outlines[str(annotation["image_id"])].append(
                (categories.get(annotation.get("category_id"), ""), annotation)
            )
        return [
            CocoImage(
                path,
                image["file_name"].replace("\\", "/"),
                _shape_of(path.name, image.get("height"), image.get("width")),
                outlines[str(image["id"])],
            )
            for image in coco["images"]
        ]


def _polygon(points_xy: Any, shape: Shape) -> np.ndarray:
    """Both formats put a pixel's corner, not its centre, at whole numbers."""
    columns, rows = np.reshape(np.array(points_xy, float) - 0.5, (-1, 2)).T
    inside = np.zeros(shape, bool)
    inside[draw.polygon(rows, columns, shape)] = True
    return inside


def _box(left: float, top: float, right: float, bottom: float, shape: Shape) -> np.ndarray:
    rows, columns = (slice(*sorted(max(round(edge), 0) for edge in edges)) for edges in ((top, bottom), (left, right)))
    inside = np.zeros(shape, bool)
    inside[rows, columns] = True
    return inside


def _unpacked_counts(text: str) -> list[int]:
    """COCO's packed run lengths: five bits a letter, and from the fourth run on as a change from two runs before."""
    counts: list[int] = []
    value = shift = 0
    for letter in text:
        code = ord(letter) - ord("0")
        value |= (code & 0b11111) << shift
        shift += 5
        if not code & 0b100000:  # the number's last letter, whose highest bit is the sign
            value -= (1 << shift) if code & 0b10000 else 0
            counts.append(value + (counts[-2] if len(counts) > 2 else 0))
            value = shift = 0
    return counts


def _coco_region(annotation: dict[str, Any], shape: Shape) -> np.ndarray:
    segmentation = annotation.get("segmentation")
    if isinstance(segmentation, dict):  # run lengths down the columns, beginning with background
        counts = segmentation["counts"]
        counts = _unpacked_counts(counts) if isinstance(counts, str) else counts
        if sum(counts) != shape[0] * shape[1] or min(counts) < 0:
            raise ValueError("the runs do not fill the frame")
        return np.repeat(np.arange(len(counts)) % 2 == 1, counts).reshape(shape, order="F")
    if segmentation and any(segmentation):
        polygons = segmentation if isinstance(segmentation[0], list) else [segmentation]
        return np.any([_polygon(points, shape) for points in polygons], axis=0)
    left, top, width, height = annotation["bbox"]
    return _box(left, top, left + width, top + height, shape)


def _labelme_region(drawn: dict[str, Any], shape: Shape) -> np.ndarray:
    kind, points = drawn.get("shape_type") or "polygon", np.array(drawn["points"], float)
    inside = np.zeros(shape, bool)
    if kind == "rectangle":
        (left, top), (right, bottom) = points.min(axis=0), points.max(axis=0)
        return _box(left, top, right, bottom, shape)
    if kind == "circle":
        inside[draw.disk(points[0, ::-1] - 0.5, float(np.linalg.norm(points[1] - points[0])), shape=shape)] = True
    elif kind == "mask":
        patch = np.asarray(Image.open(io.BytesIO(base64.b64decode(drawn["mask"])), formats=["PNG"])) > 0
        left, top = np.maximum(points[0], 0).astype(int)
        target = inside[top : top + patch.shape[0], left : left + patch.shape[1]]
        target[:] = patch[: target.shape[0], : target.shape[1]]
    elif len(points) > 2:  # a point or a line outlines nothing
        return _polygon(points, shape)
    return inside


def _painted(regions: list[tuple[str, np.ndarray]], shape: Shape) -> np.ndarray:
    """Each polyp gets a number of its own; if the labels name both classes, it gets its class's value."""
    polyps = [(re.sub(r"[\W_]|polyp", "", label.lower()), inside) for label, inside in regions]
    polyps = [(label, inside) for label, inside in polyps if not _NO_POLYP.search(label)]
    has_both = {_CLASS_VALUES.get(label) for label, _ in polyps} == {1, 2}
    values = np.zeros(shape, np.int32)
    for number, (label, inside) in sorted(enumerate(polyps, 1), key=lambda each: -each[1][1].sum()):
        values[inside] = _CLASS_VALUES[label] if has_both else number
    return values


def draw_outlines(outlines: CocoImage | Path, frame_shape: Shape) -> np.ndarray:
    """A frame's COCO outlines, or a labelme file, as a mask of the size that the file states."""
    if isinstance(outlines, CocoImage):
        with _naming_damage(outlines.name, "COCO"):
            shape = outlines.shape or frame_shape
            return _painted([(label, _coco_region(each, shape)) for label, each in outlines.outlines], shape)
    with _naming_damage(outlines.name, "labelme"):
        content = json.loads(outlines.read_bytes())
        shape = _shape_of(outlines.name, content.get("imageHeight"), content.get("imageWidth")) or frame_shape
        return _painted([(str(each.get("label")), _labelme_region(each, shape)) for each in content["shapes"]], shape)
