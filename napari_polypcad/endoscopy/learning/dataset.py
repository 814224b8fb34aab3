"""Labelled frames, from a table or from one folder a class."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from napari_polypcad.endoscopy.analysis import Models, given_outlines
from napari_polypcad.endoscopy.batch import Batch
from napari_polypcad.endoscopy.classifier import NEOPLASTIC, NON_NEOPLASTIC
from napari_polypcad.endoscopy.pictures import frame_key
from napari_polypcad.endoscopy.sources.finding import Still, find_sources
from napari_polypcad.endoscopy.sources.masks import read_mask
from napari_polypcad.endoscopy.view.crop import measurable_mask
from napari_polypcad.endoscopy.view.field import View, find_view
from napari_polypcad.errors import InputError
from napari_polypcad.parallel.threads import ordered_map
from napari_polypcad.progress import Progress
from napari_polypcad.storage.tables import read_table

BY_MASK, NO_POLYP = "both", "none"
_LABELS = {
    **dict.fromkeys(("neoplastic", "neoplasm", "adenoma", "adenomas", "adenomatous"), NEOPLASTIC),
    **dict.fromkeys(("nonneoplastic", "hyperplastic", "hyperplasia"), NON_NEOPLASTIC),
    **dict.fromkeys(("both", "mixed"), BY_MASK),
    **dict.fromkeys(("none", "normal", "nopolyp"), NO_POLYP),
}
_LIGHTS = {"wl": "WL", "wli": "WL", "white": "WL", "whitelight": "WL", "nbi": "NBI", "fice": "FICE"}
_PLAIN_FOLDERS = ("frames", "images", "train", "training", "val", "validation", "test")
_MASK_CLASSES = {1: False, 2: True}
_GROUP_COLUMNS = ("group", "patient", "patient_id", "case", "lesion")


@dataclass(frozen=True, eq=False)
class LabelledFrame:
    key: str
    """`frame_key` of its pixels."""
    view: View
    polyps: list[tuple[np.ndarray, bool | None]]
    """Each one's mask in the view, and whether it is neoplastic, if that is known."""
    outlined: bool = True
    """False if the outline is automatic."""

    @property
    def mask(self) -> np.ndarray:
        return np.any([np.zeros_like(self.view.inside), *(mask for mask, _ in self.polyps)], axis=0)


@dataclass(frozen=True)
class ListedFrame:
    load: Callable[[], LabelledFrame]
    group: str
    """Frames that may show the same patient share one. Empty if unknown."""
    light: str = ""
    stated: bool = True
    """False if the group is a guess, such as the frame's folder. A guess never joins two stated groups."""


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text.casefold())


def light_named(text: str) -> str:
    return _LIGHTS.get(_letters(text), text.strip().upper())


def _load(still: Still, mask_path: Path | None, label: str) -> LabelledFrame:
    frame = still.read()
    key, view = frame_key(frame), find_view(frame)
    if label == NO_POLYP:
        return LabelledFrame(key, view, [])
    if mask_path is None:
        surest = Models().outlines(view)[:1]
        return LabelledFrame(key, view, [(outline.mask, label == NEOPLASTIC) for outline in surest], outlined=False)
    values = read_mask(mask_path, frame.shape)
    if label == BY_MASK and set(np.unique(values).tolist()) - {0} != set(_MASK_CLASSES):
        raise InputError(f"{mask_path.name} is labelled both, so it must hold 1 (non-neoplastic) and 2 (neoplastic).")
    numbers, _ = given_outlines(view, values)
    polyps: list[tuple[np.ndarray, bool | None]] = []
    for number in range(1, int(numbers.max()) + 1):
        own = numbers == number
        neoplastic = _MASK_CLASSES[int(values[own].max())] if label == BY_MASK else label == NEOPLASTIC
        if (mask := measurable_mask(view, own)) is not None:
            polyps.append((mask, neoplastic if label else None))
    return LabelledFrame(key, view, polyps)


def _listed_file(table: Path, cell: str) -> Path:
    path = table.parent / cell.replace("\\", "/")
    if not path.is_file():
        raise InputError(f"{table.name} lists '{cell}', which is no file.")
    return path


def _table_entries(table: Path, masks: Path | None) -> list[ListedFrame]:
    rows = read_table(table, ("frame", "label"))
    stills = [Still(_listed_file(table, row["frame"])) for row in rows]
    matched = Batch(stills).with_masks(masks).masks if masks else {}
    entries = []
    for row, still in zip(rows, stills, strict=True):
        label = _LABELS.get(_letters(row["label"])) if row["label"] else ""
        if label is None:
            raise InputError(f"The label '{row['label']}' is none of neoplastic, non-neoplastic, both and none.")
        mask = _listed_file(table, row["mask"]) if row.get("mask") else matched.get(still.path)
        if mask is None and label in (BY_MASK, ""):
            raise InputError(f"{still.path.name} needs a mask, or a label that names one class.")
        group = next((row[column] for column in _GROUP_COLUMNS if row.get(column)), "")
        entries.append(
            ListedFrame(partial(_load, still, mask, label), group.casefold(), light_named(row.get("light", "")))
        )
    return entries


def _folder_entries(folder: Path, masks: Path | None) -> list[ListedFrame]:
    batch = Batch(find_sources([folder]))
    batch = batch.with_masks(masks) if masks else batch
    entries = []
    for source in batch.sources:
        if not isinstance(source, Still):
            raise InputError(f"{source.path.name} is a video; training takes single frames.")
        names = [_letters(name) for name in source.path.relative_to(folder).parent.parts]
        label = next((_LABELS[name] for name in names if name in _LABELS), None)
        if label is None or (label == BY_MASK and source.path not in batch.masks):
            raise InputError(f"{source.path.name} lies in no folder named neoplastic, non-neoplastic or none.")
        light = next((_LIGHTS[name] for name in names if name in _LIGHTS), "")
        group = next((name for name in names if name not in {*_LABELS, *_LIGHTS, *_PLAIN_FOLDERS}), "")
        entries.append(ListedFrame(partial(_load, source, batch.masks.get(source.path), label), group, light))
    return entries


def find_entries(data: Path, *, masks: Path | None = None, light: str | None = None) -> list[ListedFrame]:
    """`data` is a CSV with the columns frame, label and perhaps mask, group and light; or one folder a class."""
    entries = _folder_entries(data, masks) if data.is_dir() else _table_entries(data, masks)
    chosen = [entry for entry in entries if light is None or entry.light == light_named(light)]
    if not chosen:
        raise InputError(f"{data.name} lists no frame" + (f" with the light {light}." if light else "."))
    return chosen


def load_frames(entries: Sequence[ListedFrame], progress: Progress) -> Iterator[LabelledFrame]:
    for done, frame in enumerate(ordered_map(lambda entry: entry.load(), entries)):
        progress("Reading frames", done / len(entries))
        yield frame
