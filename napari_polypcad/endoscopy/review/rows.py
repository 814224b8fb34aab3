"""Reviews as rows of the table `frame_labels`.

Rows are only ever added. For each subject, reader and number the latest counts, and one with no state removes the
lesion. Number 0 holds the state of the review itself. A subject is a frame's or clip's hash, never its name.
"""

import hashlib
import json
import sqlite3
import zlib
from collections import defaultdict

from napari_polypcad.endoscopy.review import encoding
from napari_polypcad.endoscopy.review.lesions import Lesion, Review
from napari_polypcad.errors import InputError

_REVIEW_ITSELF = 0
_LATEST = """
SELECT reader, number, state, content FROM frame_labels LEFT JOIN frame_outlines ON digest = outlines
WHERE id IN (SELECT max(id) FROM frame_labels WHERE subject = ? GROUP BY reader, number) AND state IS NOT NULL
ORDER BY number
"""


def read_reviews(store: sqlite3.Connection, subject: str) -> dict[str, Review]:
    """Each reader's review, without empty ones."""
    states: dict[str, encoding.Record] = {}
    lesions: dict[str, dict[int, Lesion]] = defaultdict(dict)
    try:
        for reader, number, state, content in store.execute(_LATEST, (subject,)).fetchall():
            if number == _REVIEW_ITSELF:
                states[reader] = json.loads(state)
            else:
                outlines = encoding.outlines_from(json.loads(zlib.decompress(content)))
                lesions[reader][number] = encoding.lesion_from(json.loads(state), *outlines)
        reviews = {name: encoding.review_from(states.get(name, {}), lesions[name]) for name in [*lesions, *states]}
    except (ValueError, TypeError, KeyError, zlib.error) as error:
        raise InputError("A label in the review store is damaged.") from error
    return {reader: review for reader, review in reviews.items() if review != Review()}


def _stored_outlines(store: sqlite3.Connection, lesion: Lesion) -> str:
    text = json.dumps(encoding.outlines_record(lesion)).encode()
    digest = hashlib.sha256(text).hexdigest()
    store.execute("INSERT OR IGNORE INTO frame_outlines VALUES (?, ?)", (digest, zlib.compress(text, 1)))
    return digest


def write_review(store: sqlite3.Connection, subject: str, reader: str, at: str, old: Review, new: Review) -> None:
    """Add a row for each thing in which `new` differs from `old`."""

    def add(number: int, state: encoding.Record | None, outlines: str | None = None) -> None:
        row = (subject, reader, at, number, state and json.dumps(state), outlines)
        store.execute("INSERT INTO frame_labels VALUES (NULL, ?, ?, ?, ?, ?, ?)", row)

    for number in sorted(old.lesions.keys() - new.lesions.keys()):
        add(number, None)
    for number, lesion in new.lesions.items():
        if lesion != old.lesions.get(number):
            add(number, encoding.lesion_record(lesion), _stored_outlines(store, lesion))
    if encoding.review_record(new) != encoding.review_record(old):
        add(_REVIEW_ITSELF, encoding.review_record(new))
