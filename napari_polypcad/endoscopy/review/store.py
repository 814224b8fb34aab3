"""Readers' labels in the review store. Nobody's work replaces another's, and nothing is ever deleted."""

import hashlib
from collections.abc import Callable

import numpy as np

from napari_polypcad.endoscopy.clips import Clip
from napari_polypcad.endoscopy.review.encoding import pixels_from, png_of
from napari_polypcad.endoscopy.review.lesions import Review
from napari_polypcad.endoscopy.review.migration import migrate_corrections
from napari_polypcad.endoscopy.review.rows import read_reviews, write_review
from napari_polypcad.endoscopy.sources.finding import Source
from napari_polypcad.endoscopy.view.field import View
from napari_polypcad.storage.database import Schema, snapshot, transaction
from napari_polypcad.storage.home import now

SCHEMA = Schema(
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
        """CREATE TABLE frame_labels (
    id INTEGER PRIMARY KEY, subject TEXT NOT NULL, reader TEXT NOT NULL, at TEXT NOT NULL,
    number INTEGER NOT NULL, state TEXT, outlines TEXT
)""",
        "CREATE INDEX frame_labels_by_subject ON frame_labels (subject, reader, number)",
        "CREATE TABLE frame_outlines (digest TEXT PRIMARY KEY, content BLOB NOT NULL)",
        migrate_corrections,
    ),
)


def load_reviews(subject: str) -> dict[str, Review]:
    """Each reader's review of a frame or clip."""
    with snapshot(SCHEMA) as store:
        return read_reviews(store, subject)


def update_review(subject: str, reader: str, update: Callable[[Review], Review]) -> dict[str, Review]:
    """Store `update` of the reader's latest review, with no writer in between. Returns each reader's review."""
    with transaction(SCHEMA) as store:
        reviews = read_reviews(store, subject)
        old = reviews.get(reader, Review())
        write_review(store, subject, reader, now(), old, new := update(old))
    return reviews | {reader: new}


def revision() -> int:
    """A number that grows with each change."""
    with snapshot(SCHEMA) as store:
        return store.execute("SELECT max(id) FROM frame_labels").fetchone()[0] or 0


def readers() -> list[str]:
    """All who have labelled anything. This also brings an older store up to date on disk, once for all reads."""
    with transaction(SCHEMA) as store:
        return [reader for (reader,) in store.execute("SELECT DISTINCT reader FROM frame_labels ORDER BY reader")]


def reviewed_subjects() -> list[str]:
    """In the order in which they were last changed."""
    with snapshot(SCHEMA) as store:
        return [subject for (subject,) in store.execute("SELECT subject FROM frame_labels GROUP BY 1 ORDER BY max(id)")]


def grouping_of(source: Source) -> str:
    """A hash that the frames of one clip, or of one folder, share."""
    together = source.fingerprint if isinstance(source, Clip) else str(source.path.resolve().parent)
    return hashlib.sha256(together.encode(errors="replace")).hexdigest()


def kept_views(subject: str) -> dict[int, tuple[str, str]]:
    """The key and grouping of each frame of a subject whose view is kept, by index."""
    query = "SELECT frame, grouping FROM frame_views WHERE frame = ?1 OR frame BETWEEN ?1 || ':' AND ?1 || ';'"
    with snapshot(SCHEMA) as store:
        return {int(key.partition(":")[2] or 0): (key, grouping) for key, grouping in store.execute(query, (subject,))}


def keep_view(subject: str, source: Source, index: int, view: View) -> None:
    """Keep a frame's field of view for training. It lacks the surround, where recorders burn in the patient's name."""
    key = f"{subject}:{index}" if isinstance(source, Clip) else subject
    row = (key, grouping_of(source), png_of(np.dstack([view.rgb, view.inside * np.uint8(255)])), *view.box)
    with transaction(SCHEMA) as store:
        store.execute("INSERT OR IGNORE INTO frame_views VALUES (?, ?, ?, ?, ?, ?, ?)", row)


def load_view(key: str) -> View:
    """The frame's own size is not kept, so the view's frame ends where the view does."""
    with snapshot(SCHEMA) as store:
        png, *box = store.execute(
            "SELECT view, row0, col0, row1, col1 FROM frame_views WHERE frame = ?", (key,)
        ).fetchone()
    rgba = pixels_from(png)
    return View(np.ascontiguousarray(rgba[..., :3]), rgba[..., 3] > 0, tuple(box), tuple(box[2:]))
