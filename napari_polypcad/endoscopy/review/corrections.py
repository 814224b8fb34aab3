"""Readers' corrections to endoscopy frames, and their table in the review store."""

import hashlib
import io
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from PIL import Image

from napari_polypcad.endoscopy.analysis import SMALLEST_POLYP_PX, Analysis, Models, judge
from napari_polypcad.endoscopy.batch import Batch
from napari_polypcad.endoscopy.classifier import NEOPLASTIC, NON_NEOPLASTIC
from napari_polypcad.endoscopy.clips import Clip
from napari_polypcad.endoscopy.learning.dataset import LabelledFrame, ListedFrame
from napari_polypcad.endoscopy.outlining.quality import find_flaw
from napari_polypcad.endoscopy.pictures import frame_key
from napari_polypcad.endoscopy.records import NOT_SEARCHED, Row, clip_rows, frame_rows
from napari_polypcad.endoscopy.sources.finding import Source
from napari_polypcad.endoscopy.video.search import ClipAnalysis
from napari_polypcad.endoscopy.view.field import View, find_view
from napari_polypcad.errors import InputError
from napari_polypcad.storage.database import Schema, transaction
from napari_polypcad.storage.home import default_reader, now

# Corrections are only ever added. The latest counts; one with no outlines withdraws those before it.
_SCHEMA = Schema(
    "endoscopy",
    (
        """CREATE TABLE IF NOT EXISTS frame_corrections (
    id INTEGER PRIMARY KEY, frame TEXT NOT NULL, reader TEXT NOT NULL, at TEXT NOT NULL, outlines BLOB, classes BLOB
)""",
        """CREATE INDEX IF NOT EXISTS frame_corrections_by_frame ON frame_corrections (frame)""",
        """CREATE TABLE IF NOT EXISTS frame_views (
    frame TEXT PRIMARY KEY, grouping TEXT NOT NULL, view BLOB NOT NULL,
    row0 INTEGER NOT NULL, col0 INTEGER NOT NULL, row1 INTEGER NOT NULL, col1 INTEGER NOT NULL
)""",
    ),
)
_CORRECTED = """
SELECT frame, grouping FROM frame_corrections JOIN frame_views USING (frame)
WHERE id IN (SELECT max(id) FROM frame_corrections GROUP BY frame) AND outlines IS NOT NULL AND frame LIKE ? ORDER BY id
"""
_CLASSES = (None, NON_NEOPLASTIC, NEOPLASTIC)
NOT_A_POLYP = "not a polyp"


@dataclass(frozen=True, eq=False)
class Correction:
    """A frame as the reader left it. Both arrays are uint8, of the frame's size."""

    outlines: np.ndarray
    """0, or a polyp's number."""
    classes: np.ndarray
    """0, 1 for non-neoplastic or 2 for neoplastic. A class belongs to a place, so it survives redrawing."""

    @classmethod
    def of(cls, outlines: np.ndarray) -> "Correction":
        return cls(outlines, np.zeros_like(outlines))

    def label(self, number: int) -> str | None:
        votes = np.bincount(self.classes[self.outlines == number], minlength=3)[1:]
        return _CLASSES[1 + votes.argmax()] if votes.any() else None

    def with_label(self, number: int, label: str | None) -> "Correction":
        return replace(self, classes=np.where(self.outlines == number, np.uint8(_CLASSES.index(label)), self.classes))


def key_of(source: Source, index: int, frame: np.ndarray) -> str:
    """What a frame is stored under. It holds no name, and stays the same if the file is moved."""
    return f"{source.fingerprint}:{index}" if isinstance(source, Clip) else frame_key(frame)


def _png(pixels: np.ndarray) -> bytes:
    Image.fromarray(pixels).save(stream := io.BytesIO(), "PNG", compress_level=1)
    return stream.getvalue()


def _pixels(png: bytes) -> np.ndarray:
    try:
        return np.array(Image.open(io.BytesIO(png), formats=["PNG"]))
    except (OSError, SyntaxError) as error:
        raise InputError("A correction in the review store is damaged.") from error


def save_correction(key: str, source: Source, view: View, correction: Correction | None) -> None:
    """The view is kept for training. It lacks the surround, where recorders burn in the patient's name."""
    pictures = (_png(correction.outlines), _png(correction.classes)) if correction else (None, None)
    together = source.fingerprint if isinstance(source, Clip) else str(source.path.resolve().parent)
    grouping = hashlib.sha256(together.encode(errors="replace")).hexdigest()
    with transaction(_SCHEMA) as store:
        row = (key, default_reader(), now(), *pictures)
        store.execute("INSERT INTO frame_corrections VALUES (NULL, ?, ?, ?, ?, ?)", row)
        if not store.execute("SELECT 1 FROM frame_views WHERE frame = ?", (key,)).fetchone():
            rgba = _png(np.dstack([view.rgb, view.inside * np.uint8(255)]))
            store.execute("INSERT INTO frame_views VALUES (?, ?, ?, ?, ?, ?, ?)", (key, grouping, rgba, *view.box))


def load_correction(key: str) -> Correction | None:
    with transaction(_SCHEMA) as store:
        row = store.execute("SELECT * FROM frame_corrections WHERE frame = ? ORDER BY id DESC", (key,)).fetchone()
    return Correction(_pixels(row["outlines"]), _pixels(row["classes"])) if row and row["outlines"] else None


def corrected_indices(clip: Clip) -> list[int]:
    """In the order in which they were last corrected."""
    with transaction(_SCHEMA) as store:
        return [int(row["frame"].split(":")[1]) for row in store.execute(_CORRECTED, (f"{clip.fingerprint}:%",))]


@dataclass(frozen=True, eq=False)
class ReviewedFrame:
    """A frame with the reader's outlines where there are any, and the model's opinion of them."""

    source: Source
    index: int
    key: str
    pixels: np.ndarray
    analysis: Analysis
    correction: Correction | None

    @property
    def rows(self) -> list[Row]:
        rows = frame_rows(self.source.name, self.analysis)
        if not (correction := self.correction):
            return rows
        return [replace(row, reader_label=correction.label(row.polyp)) if row.polyp else row for row in rows]


def read_frame(source: Source, index: int) -> np.ndarray:
    return source.read(index) if isinstance(source, Clip) else source.read()


def review_frame(batch: Batch, source: Source, index: int, pixels: np.ndarray, models: Models) -> ReviewedFrame:
    key = key_of(source, index, pixels)
    if correction := load_correction(key):
        view = find_view(pixels)
        analysis = judge(view, find_flaw(view), correction.outlines, "corrected", models.classifier)
    else:
        analysis = batch.analyse(source, pixels, models)
    return ReviewedFrame(source, index, key, pixels, analysis, correction)


def reviewed_clip_rows(clip: Clip, analysis: ClipAnalysis | None, models: Models) -> list[Row]:
    """The clip's polyps. Each takes the latest class that the reader gave it in any frame.

    One with no such class, whose outline the reader removed, is marked as no polyp. A polyp that the reader
    outlined and no track covers gets a row of its own.
    """
    tracks = analysis.tracks if analysis else ()
    rows = clip_rows(clip.name, analysis) if analysis else [Row(clip.name, notes=NOT_SEARCHED)]
    added = []
    for index in corrected_indices(clip):
        frame = review_frame(Batch(), clip, index, clip.read(index), models)
        correction, covered = frame.correction or Correction.of(frame.analysis.outlines), set()
        for position, track in enumerate(tracks):
            covered.add(number := track.outline_at(index, correction.outlines))
            if label := correction.label(number) if number else None:
                rows[position] = replace(rows[position], reader_label=label)
            elif number == 0 and rows[position].reader_label is None:
                rows[position] = replace(rows[position], reader_label=NOT_A_POLYP)
        seconds = round(float(clip.seconds[index]), 2)
        own = (row for row in frame.rows if row.polyp and row.polyp not in covered)
        added += [replace(row, best_index=index, from_s=seconds, to_s=seconds) for row in own]
    numbered = [replace(row, polyp=len(tracks) + number) for number, row in enumerate(added, 1)]
    return [row for row in rows if row.polyp or not (added and analysis)] + numbered


def _labelled(key: str) -> LabelledFrame:
    with transaction(_SCHEMA) as store:
        row = store.execute("SELECT * FROM frame_views WHERE frame = ?", (key,)).fetchone()
    correction, rgba = load_correction(key), _pixels(row["view"])
    if correction is None:
        raise InputError("A correction was withdrawn during training; start again.")
    box = (row["row0"], row["col0"], row["row1"], row["col1"])
    view = View(np.ascontiguousarray(rgba[..., :3]), rgba[..., 3] > 0, box, correction.outlines.shape)
    polyps = []
    for number in np.unique(correction.outlines[correction.outlines > 0]).tolist():
        mask, label = view.from_frame(correction.outlines == number) & view.inside, correction.label(number)
        if np.count_nonzero(mask) >= SMALLEST_POLYP_PX:
            polyps.append((mask, label == NEOPLASTIC if label else None))
    return LabelledFrame(key, view, polyps)


def reviewed_entries() -> list[ListedFrame]:
    """The corrected frames, to train on. Those of one folder or one clip form a group."""
    with transaction(_SCHEMA) as store:
        return [ListedFrame(partial(_labelled, key), grouping) for key, grouping in store.execute(_CORRECTED, ("%",))]
