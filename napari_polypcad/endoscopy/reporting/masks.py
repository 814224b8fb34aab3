"""Reviewed frames with their outlines, as a folder to train on: PNG masks, `frames.csv` and COCO."""

import itertools
import json
import re
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from napari_polypcad.endoscopy.classifier import NEOPLASTIC, NON_NEOPLASTIC
from napari_polypcad.endoscopy.reporting.examination import Examination
from napari_polypcad.endoscopy.review.cases import Case, training_frames
from napari_polypcad.endoscopy.review.lesions import Lesion
from napari_polypcad.endoscopy.review.searches import read_frame
from napari_polypcad.endoscopy.review.store import grouping_of
from napari_polypcad.endoscopy.review.training import usable_groups
from napari_polypcad.errors import InputError
from napari_polypcad.progress import Progress, silent
from napari_polypcad.storage.files import replacing
from napari_polypcad.storage.tables import write_table

_UNCLASSIFIED = 3
_CATEGORIES = {NON_NEOPLASTIC: 1, NEOPLASTIC: 2, "polyp": _UNCLASSIFIED}
"""COCO's categories, and the values in the mask of a frame that is labelled `both`."""
_GROUP_LETTERS = 12


def save_png(path: Path, pixels: np.ndarray) -> None:
    with replacing(path) as scratch:
        Image.fromarray(pixels).save(scratch, "PNG", compress_level=1)


def _category(lesion: Lesion) -> int:
    return _CATEGORIES.get(lesion.best_known_label or "", _UNCLASSIFIED)


def _reviewed_frames(examination: Examination) -> Iterator[tuple[Case, int, list[Lesion]]]:
    """The frames in which the reader has dealt with every outline, and their polyps."""
    for case in examination.cases:
        has_work = case.review.accepted or bool(case.review.lesions)
        for index in sorted(training_frames(case.review)) if case.is_clip else [0] * has_work:
            seen = [lesion for lesion in case.shown.seen_in(index) if not lesion.ignorable]
            if all(lesion.touched for lesion in seen):
                yield case, index, [lesion for lesion in seen if not lesion.rejected]


def _label_and_mask(polyps: list[Lesion], index: int, shape: tuple[int, ...]) -> tuple[str, np.ndarray]:
    """Polyps of one class are numbered from 1, so that two that touch stay two."""
    categories = {_category(polyp) for polyp in polyps}
    labels = {frozenset([value]): label for label, value in _CATEGORIES.items() if value != _UNCLASSIFIED}
    label = (labels | {frozenset(): "none", frozenset([_UNCLASSIFIED]): ""}).get(frozenset(categories), "both")
    mask = np.zeros(shape[:2], np.uint8)
    for number, polyp in enumerate(polyps, 1):
        mask[polyp.outlines[index].mask(shape)] = _category(polyp) if label == "both" else number
    return label, mask


def _annotation(polyp: Lesion, index: int, shape: tuple[int, ...]) -> dict[str, Any]:
    """The outline is in run lengths down the columns, beginning with background, which unlike a polygon is exact."""
    region = polyp.outlines[index]
    pixels = region.mask(shape).ravel(order="F")
    edges = np.flatnonzero(np.diff(pixels, prepend=False))
    row0, column0, row1, column1 = region.box
    return {
        "category_id": _category(polyp),
        "segmentation": {"size": shape[:2], "counts": np.diff(edges, prepend=0, append=pixels.size).tolist()},
        "bbox": [column0, row0, column1 - column0, row1 - row0],
        "area": int(pixels.sum()),
        "iscrowd": 0,
        "attributes": {"reader_label": polyp.label, "outline": polyp.origin, **asdict(polyp.details)},
    }


def _unused_stem(case: Case, index: int, taken: set[str]) -> str:
    page = index if case.is_clip else getattr(case.source, "page", None)
    stem = re.sub(r"[^\w .-]", "_", case.source.path.stem).lstrip(".") + ("" if page is None else f"-{page}")
    names = itertools.chain([stem], (f"{stem}-{count}" for count in itertools.count(2)))
    name = next(name for name in names if name.casefold() not in taken)
    taken.add(name.casefold())
    return name


def write_training_set(folder: Path, examination: Examination, progress: Progress = silent) -> int:
    """Write `frames/`, `masks/`, `frames.csv` and `coco.json` into a new folder, and return the number of frames.

    Only what the reader has reviewed is written, with the reader's classes; the model's calls are never labels.
    """
    frames = list(_reviewed_frames(examination))
    if not frames:
        raise InputError("No frame is fully reviewed yet, so there are no outlines to export.")
    groups = usable_groups({grouping_of(case.source): case.is_clip for case, _, _ in frames})
    rows, images, annotations, stems = [], [], [], set[str]()
    for number, (case, index, polyps) in enumerate(frames, 1):
        progress("Writing masks", number / len(frames))
        pixels, stem = read_frame(case.source, index), _unused_stem(case, index, stems)
        label, mask = _label_and_mask(polyps, index, pixels.shape)
        frame_name, mask_name = f"frames/{stem}.png", f"masks/{stem}.png"
        save_png(folder / frame_name, pixels)
        save_png(folder / mask_name, mask)
        group = grouping[:_GROUP_LETTERS] if (grouping := grouping_of(case.source)) in groups else ""
        rows.append([frame_name, mask_name, label, group, *examination.provenance.values()])
        images.append({"id": number, "file_name": frame_name, "height": mask.shape[0], "width": mask.shape[1]})
        annotations += [{"image_id": number, **_annotation(polyp, index, mask.shape)} for polyp in polyps]
    coco = {
        "info": {"description": "Polyp outlines from napari-polypcad", "version": "1", **examination.provenance},
        "categories": [{"id": value, "name": name, "supercategory": "polyp"} for name, value in _CATEGORIES.items()],
        "images": images,
        "annotations": [{"id": number, **each} for number, each in enumerate(annotations, 1)],
    }
    with replacing(folder / "coco.json") as scratch:
        scratch.write_text(json.dumps(coco), "utf-8")
    write_table(folder / "frames.csv", ["frame", "mask", "label", "group", *examination.provenance], rows)
    return len(frames)
