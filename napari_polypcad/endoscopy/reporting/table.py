"""The table of an examination: one row for each lesion."""

from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from napari_polypcad.endoscopy.clips import Clip
from napari_polypcad.endoscopy.records import NOT_SEARCHED, Row
from napari_polypcad.endoscopy.reporting.examination import Examination, Unreadable
from napari_polypcad.endoscopy.review.cases import Case
from napari_polypcad.endoscopy.review.lesions import Details, Lesion
from napari_polypcad.storage.tables import write_table

_RESULTS = [part.name for part in fields(Row) if part.name != "confidence"]
_DETAILS = [part.name for part in fields(Details)]


def _lesion_row(case: Case, lesion: Lesion) -> dict[str, Any]:
    prediction = case.prediction(lesion)
    row = {
        "polyp": lesion.number,
        "label": case.call(lesion),
        "p_neoplastic": round(prediction.p_neoplastic, 4) if prediction else None,
        "reader_label": lesion.label,
        "outline": lesion.origin,
        "doubtful": lesion.doubt is not None,
        **dict(zip(("row0", "col0", "row1", "col1"), lesion.outlines[lesion.key_index].box, strict=True)),
        **asdict(lesion.details),
    }
    if isinstance(case.source, Clip):
        start, end = (round(float(case.source.seconds[index]), 2) for index in lesion.span)
        row |= {"best_index": lesion.key_index, "from_s": start, "to_s": end}
    return row


def rows_of(file: Case | Unreadable) -> list[dict[str, Any]]:
    """A file without lesions gets a row too, so that one that was never searched cannot pass for one with no polyp."""
    if isinstance(file, Unreadable):
        return [{"frame": file.source.name, "notes": file.reason}]
    notes = " ".join(file.notes) if file.search.done or file.search.so_far else NOT_SEARCHED
    shared = {
        "frame": file.source.name,
        "notes": notes,
        "reviewed": "yes" if file.done else "no",
        "sensitivity": file.search.sensitivity,
    }
    return [shared | _lesion_row(file, lesion) for lesion in file.lesions] or [shared]


def write_lesion_table(path: Path, examination: Examination) -> None:
    """A CSV with the columns of `polypcad classify --csv`, then the reader's details, then where it is from."""
    low, high = examination.viewpoint.band
    origin = {"uncertain_from": low, "uncertain_to": high, **examination.provenance}
    columns = [*_RESULTS, "reviewed", *_DETAILS, "sensitivity", *origin]
    rows = (row | origin for file in examination.files for row in rows_of(file))
    write_table(path, columns, ([row.get(column) for column in columns] for row in rows))
