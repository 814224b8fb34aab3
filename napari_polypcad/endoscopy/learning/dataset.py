"""Labelled frames, from a table or from one folder a class."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from napari_polypcad.endoscopy.analysis import Models, given_outlines
from napari_polypcad.endoscopy.batch import Batch
from napari_polypcad.endoscopy.classifier import NEOPLASTIC, NON_NEOPLASTIC
from napari_polypcad.endoscopy.clips import Clip
from napari_polypcad.endoscopy.outlining.outlines import SURE_CONFIDENCE
from napari_polypcad.endoscopy.outlining.quality import find_flaw
from napari_polypcad.endoscopy.pictures import frame_key
from napari_polypcad.endoscopy.sources.finding import Still, find_sources
from napari_polypcad.endoscopy.sources.masks import Mask, read_mask
from napari_polypcad.endoscopy.view.crop import measurable_mask
from napari_polypcad.endoscopy.view.field import View, find_view
from napari_polypcad.errors import InputError
from napari_polypcad.parallel.threads import ordered_map
from napari_polypcad.progress import Progress
from napari_polypcad.storage.tables import read_table

BY_MASK, NO_POLYP, SERRATED = "both", "none", "serrated"
_LABELS = {
    **dict.fromkeys(("neoplastic", "neoplasm", "adenoma", "adenomas", "adenomatous"), NEOPLASTIC),
    **dict.fromkeys(("serrated", "sessileserrated", "serratedadenoma", "ssl", "ssa", "ssap"), SERRATED),
    **dict.fromkeys(("nonneoplastic", "hyperplastic", "hyperplasia"), NON_NEOPLASTIC),
    **dict.fromkeys(("both", "mixed"), BY_MASK),
    **dict.fromkeys(("none", "normal", "nopolyp"), NO_POLYP),
}
_IS_NEOPLASTIC = {NEOPLASTIC: True, SERRATED: True, NON_NEOPLASTIC: False, "": None}
_LIGHTS = {"wl": "WL", "wli": "WL", "white": "WL", "whitelight": "WL", "nbi": "NBI", "fice": "FICE"}
_PLAIN_FOLDERS = ("frames", "images", "train", "training", "val", "validation", "test")
_MASK_CLASSES = {1: False, 2: True, 3: None}
_FILE_COLUMNS = ("frame", "file")
_GROUP_COLUMNS = ("group", "patient", "patient_id", "case", "lesion")
_FRAMES_OF_A_VIDEO = 12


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
    serrated: bool = False
    """Serrated lesions count as neoplastic, and are reported apart."""
    source: str = ""
    """The name of the table or folder that lists it."""


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text.casefold())


def light_named(text: str) -> str:
    return _LIGHTS.get(_letters(text), text.strip().upper())


def _automatic(frame: np.ndarray, label: str, *, of_video: bool = False) -> LabelledFrame:
    """A frame without a mask, whose surest automatic outline takes the label. One of a video may show no polyp."""
    view = find_view(frame)
    found = [] if label == NO_POLYP else Models().outlines(view)[:1]
    if of_video and found and (found[0].confidence < SURE_CONFIDENCE or find_flaw(view)):
        found = []
    polyps = [(outline.mask, _IS_NEOPLASTIC[label]) for outline in found]
    return LabelledFrame(frame_key(frame), view, polyps, outlined=label == NO_POLYP)


def _load(still: Still, mask_path: Mask | None, label: str) -> LabelledFrame:
    frame = still.read()
    if label == NO_POLYP or mask_path is None:
        return _automatic(frame, label)
    view, values = find_view(frame), read_mask(mask_path, frame.shape)
    if label == BY_MASK and not set(np.unique(values).tolist()) <= {0, *_MASK_CLASSES}:
        raise InputError(
            f"{mask_path.name} is labelled both, so it must hold 1 (non-neoplastic), 2 (neoplastic) or 3 (no class)."
        )
    numbers, _ = given_outlines(view, values)
    polyps = []
    for number in range(1, int(numbers.max()) + 1):
        own = numbers == number
        if (mask := measurable_mask(view, own)) is not None:
            polyps.append((mask, _MASK_CLASSES[int(values[own].max())] if label == BY_MASK else _IS_NEOPLASTIC[label]))
    return LabelledFrame(frame_key(frame), view, polyps)


def _load_from_clip(clip: Clip, index: int, label: str) -> LabelledFrame:
    return _automatic(clip.read(index), label, of_video=True)


def _listed(source: Still | Clip, mask: Mask | None, label: str, group: str, light: str) -> list[ListedFrame]:
    """A still; or evenly spread frames of a video, which is taken to show one lesion."""
    if label in (BY_MASK, "") and (mask is None or isinstance(source, Clip)):
        raise InputError(f"{source.path.name} needs a mask, or a label that names one class.")
    if isinstance(source, Still):
        loads = [partial(_load, source, mask, label)]
    else:
        spread = np.linspace(0, len(source.seconds), _FRAMES_OF_A_VIDEO, endpoint=False).astype(int)
        loads = [partial(_load_from_clip, source, index, label) for index in np.unique(spread).tolist()]
        group = group or source.fingerprint
    return [ListedFrame(load, group.casefold(), light, serrated=label == SERRATED) for load in loads]


def _listed_file(table: Path, cell: str) -> Path:
    path = table.parent / cell.replace("\\", "/")
    if not path.is_file():
        raise InputError(f"{table.name} lists '{cell}', which is no file.")
    return path


def _first_filled(row: dict[str, str], columns: Sequence[str]) -> str:
    return next((row[column] for column in columns if row.get(column)), "")


def _table_entries(table: Path, masks: Path | None) -> list[ListedFrame]:
    rows = read_table(table, ("label",))
    if rows and {"reader_label", "p_neoplastic"} & set(rows[0]):
        raise InputError(
            f"{table.name} is a table of results, whose labels are the model's own guesses; "
            "to train on yours, use Export › Masks for training in the widget, or --reviews."
        )
    if rows and not set(_FILE_COLUMNS) & set(rows[0]):
        raise InputError(f"{table.name} has no header line with the columns frame, label.")
    sources = [find_sources([_listed_file(table, _first_filled(row, _FILE_COLUMNS))])[0] for row in rows]
    matched = Batch(sources).with_masks(masks).masks if masks else {}
    entries = []
    for row, source in zip(rows, sources, strict=True):
        label = _LABELS.get(_letters(row["label"])) if row["label"] else ""
        if label is None:
            raise InputError(
                f"The label '{row['label']}' is none of neoplastic, serrated, non-neoplastic, both and none."
            )
        mask: Mask | None = _listed_file(table, row["mask"]) if row.get("mask") else matched.get(source.path)
        entries += _listed(source, mask, label, _first_filled(row, _GROUP_COLUMNS), light_named(row.get("light", "")))
    return entries


def _folder_entries(folder: Path, masks: Path | None) -> list[ListedFrame]:
    batch = Batch(find_sources([folder]))
    batch = batch.with_masks(masks) if masks else batch
    entries = []
    for source in batch.sources:
        names = [_letters(name) for name in source.path.relative_to(folder).parent.parts]
        label = next((_LABELS[name] for name in names if name in _LABELS), None)
        if label is None:
            raise InputError(f"{source.path.name} lies in no folder named neoplastic, non-neoplastic or none.")
        light = next((_LIGHTS[name] for name in names if name in _LIGHTS), "")
        group = next((name for name in names if name not in {*_LABELS, *_LIGHTS, *_PLAIN_FOLDERS}), "")
        entries += _listed(source, batch.masks.get(source.path), label, group, light)
    return entries


def find_entries(data: Path, *, masks: Path | None = None, light: str | None = None) -> list[ListedFrame]:
    """List labelled frames, without reading them.

    Parameters
    ----------
    data : Path
        A CSV with the columns frame and label, and perhaps mask, group and light; or a folder with one folder a class.
    masks : Path, optional
        A folder of masks that are named as the frames.
    light : str, optional
        Only the frames in this light.
    """
    entries = _folder_entries(data, masks) if data.is_dir() else _table_entries(data, masks)
    chosen = [replace(each, source=data.name) for each in entries if light is None or each.light == light_named(light)]
    if not chosen:
        raise InputError(f"{data.name} lists no frame" + (f" with the light {light}." if light else "."))
    return chosen


def load_frames(entries: Sequence[ListedFrame], progress: Progress) -> Iterator[LabelledFrame]:
    for done, frame in enumerate(ordered_map(lambda entry: entry.load(), entries)):
        progress("Reading frames", done / len(entries))
        yield frame
