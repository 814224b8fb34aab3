"""Lesions as JSON, and pictures as PNG, for the review store and for kept searches."""

import base64
import io
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
from PIL import Image

from napari_polypcad.endoscopy.review.lesions import Details, Lesion, Review
from napari_polypcad.endoscopy.view.region import Region
from napari_polypcad.errors import InputError

Record = dict[str, Any]


def outlines_record(lesion: Lesion) -> list[list[Any]]:
    """For each frame: its index, the box, the packed pixels in base 64, and the merit or null."""
    return [
        [index, region.box, base64.b64encode(region.packed).decode(), lesion.merits.get(index)]
        for index, region in sorted(lesion.outlines.items())
    ]


def outlines_from(record: list[list[Any]]) -> tuple[Mapping[int, Region], Mapping[int, float]]:
    """A lesion's outlines and merits."""
    outlines = {index: Region(tuple(box), base64.b64decode(packed)) for index, box, packed, _ in record}
    return outlines, {index: merit for index, _, _, merit in record if merit is not None}


def lesion_record(lesion: Lesion) -> Record:
    """All but its outlines, which are large and seldom change."""
    plain = {name: getattr(lesion, name) for name in ("number", "views", "origin", "doubt", "arranged", "label")}
    return plain | {"drawn": sorted(lesion.drawn), "details": asdict(lesion.details)}


def lesion_from(record: Record, outlines: Mapping[int, Region], merits: Mapping[int, float]) -> Lesion:
    typed: Record = {
        "views": tuple(record["views"]),
        "drawn": frozenset(record["drawn"]),
        "details": Details(**record["details"]),
    }
    return Lesion(outlines=outlines, merits=merits, **(record | typed))


def review_record(review: Review) -> Record:
    """All but its lesions."""
    flags = {name: getattr(review, name) for name in ("accepted", "complete", "loose")}
    return flags | {"whole_frames": sorted(review.whole_frames)}


def review_from(record: Record, lesions: Mapping[int, Lesion]) -> Review:
    typed: Record = {"whole_frames": frozenset(record.get("whole_frames", ()))}
    return Review(lesions, **(record | typed))


def png_of(pixels: np.ndarray) -> bytes:
    Image.fromarray(pixels).save(stream := io.BytesIO(), "PNG", compress_level=1)
    return stream.getvalue()


def pixels_from(png: bytes) -> np.ndarray:
    try:
        return np.array(Image.open(io.BytesIO(png), formats=["PNG"]))
    except (OSError, SyntaxError) as error:
        raise InputError("A picture in the review store is damaged.") from error
