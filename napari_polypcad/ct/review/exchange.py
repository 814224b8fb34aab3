"""Export and import of reviews. JSON holds everything; CSV holds the verdicts, a row each."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from napari_polypcad.ct.review.marks import Mark, Verdict
from napari_polypcad.ct.review.store import StoredReview, load, merge_reviews
from napari_polypcad.errors import InputError
from napari_polypcad.storage.archive import reading_json, write_json
from napari_polypcad.storage.home import now
from napari_polypcad.storage.tables import number, read_table, write_table

FORMAT, FORMAT_VERSION = "polypcad reviews", 1
_REVIEWS = TypeAdapter(list[StoredReview])
_PLACE, _AXIS = ("x_mm", "y_mm", "z_mm"), ("axis_x", "axis_y", "axis_z")
_TEXTS = ("verdict", "reason", "shape", "comment", "reader", "time", "id", "partner")
_HEADER = ("scan", *_PLACE, "size_mm", "caliper_mm", *_TEXTS, "added", *_AXIS, "scan_key", "patient", "format_version")


def export_reviews(path: Path, reviews: Sequence[StoredReview]) -> None:
    """As CSV if the name ends so, and else as JSON. Folders are left out: they often carry the patient's name."""
    if path.suffix.lower() != ".csv":
        portable = [replace(review, path="") for review in reviews]
        write_json(path, FORMAT, FORMAT_VERSION, {"reviews": json.loads(_REVIEWS.dump_json(portable))})
        return
    rows = [
        (
            review.name, *mark.centre_lps_mm, mark.size_mm, mark.caliper_mm or "",
            *(str(getattr(mark, name)) for name in _TEXTS),
            "yes" if mark.added else "no", *mark.axis_lps, review.key, review.patient, FORMAT_VERSION,
        )
        for review in reviews
        for mark in review.marks
        if not mark.is_blank
    ]  # fmt: skip
    write_table(path, _HEADER, rows)


def _mark_of(row: dict[str, str], known: dict[str, Mark]) -> Mark:
    """What the table lacks is kept from the known mark. An edit in the spreadsheet counts as the later state."""
    old = known.get(row.get("id", ""))
    fields = {
        "centre_lps_mm": [number(row, name) for name in _PLACE],
        "size_mm": number(row, "size_mm"),
        **({"axis_lps": [number(row, name) for name in _AXIS]} if row.get("axis_x") else {}),
        **({"caliper_mm": number(row, "caliper_mm") if row["caliper_mm"] else None} if "caliper_mm" in row else {}),
        **({"added": row["added"].lower() == "yes"} if "added" in row else {}),
        **{name: row[name] for name in _TEXTS if name in row and (row[name] or name != "id")},
        **({"shape": row["shape"].lower()} if "shape" in row else {}),
        "verdict": row["verdict"].lower() or Verdict.NONE,
    }
    mark = Mark.model_validate({**(old.model_dump() if old else {}), **fields})
    is_edited = (
        old
        and mark.time == old.time
        and any(getattr(mark, name) != getattr(old, name) for name in (*_TEXTS, "caliper_mm"))
    )
    return mark.model_copy(update={"time": now()}) if is_edited or not mark.time else mark


def _read_csv(path: Path) -> list[StoredReview]:
    by_scan = defaultdict(list)
    for row in read_table(path, ("scan_key", *_PLACE, "size_mm", "verdict")):
        if row.get("format_version") and number(row, "format_version") > FORMAT_VERSION:
            raise InputError(f"{path.name} is from a newer napari-polypcad; upgrade to open it.")
        by_scan[row["scan_key"]].append(row)
    reviews = []
    for key, rows in by_scan.items():
        known, _ = load(key)
        try:
            marks = [_mark_of(row, known) for row in rows]
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(f"The column {first['loc'][0]} of {path.name} is wrong: {first['msg'].lower()}.") from None
        reviews.append(StoredReview(key, rows[0].get("scan", ""), "", rows[0].get("patient", ""), now(), marks, {}))
    return reviews


def import_reviews(path: Path) -> int:
    """All of the file or nothing. Returns the number of marks that were new or later than the stored ones."""
    if path.suffix.lower() == ".csv":
        return merge_reviews(_read_csv(path))
    with reading_json(path, FORMAT, FORMAT_VERSION) as content:
        reviews = _REVIEWS.validate_python(content["reviews"])
    return merge_reviews(reviews)
