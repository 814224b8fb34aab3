"""A table with one row for each reader and lesion."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from napari_polypcad.ct.reporting.analysis.summary import reason_of, was_found_unaided
from napari_polypcad.ct.reporting.categories import is_mass
from napari_polypcad.ct.reporting.conclusions import standing_confirmation
from napari_polypcad.ct.reporting.suggestion import suggest
from napari_polypcad.ct.reporting.wording import label_of
from napari_polypcad.ct.review.consensus import Comparison, compare
from napari_polypcad.ct.review.lesions import Lesion
from napari_polypcad.ct.review.marks import CONSENSUS
from napari_polypcad.ct.review.study import Study
from napari_polypcad.errors import InputError
from napari_polypcad.storage.tables import write_table

COLUMNS = (
    "study", "patient", "lesion", "reader", "verdict", "reason", "confidence", "found_unaided", "agreed",
    "flagged", "score", "model", "kind", "shape", "size_mm", "size_source", "segment", "distance_mm",
    "positions", "scan", "path", "x_mm", "y_mm", "z_mm", "category", "suggested", "reading_seconds", "time",
)  # fmt: skip
Row = dict[str, object]


def _rounded(value: float | None, digits: int) -> float | None:
    return None if value is None else round(value, digits)


def _of_lesion(study: Study, number: int, comparison: Comparison) -> Row:
    """What is the same for all readers, and what the detector says where a reader says nothing."""
    first = comparison.sightings[0]
    return {
        "study": study.key,
        "patient": first.position.patient,
        "lesion": number,
        "agreed": comparison.agreed,
        "flagged": int(comparison.flagged),
        "score": _rounded(comparison.score, 4),
        "model": first.position.model_name,
        "positions": " + ".join(dict.fromkeys(label_of(study, each.position) for each in comparison.sightings)),
        "scan": first.position.key,
        "path": first.position.path,
        **dict(zip(("x_mm", "y_mm", "z_mm"), first.row.centre_lps_mm.round(2).tolist(), strict=True)),
    }


def _of_verdict(view: Study, lesion: Lesion) -> Row:
    marks = [each.row.mark for each in lesion.sightings]
    row: Row = {
        "verdict": lesion.verdict,
        "reason": reason_of(lesion),
        "confidence": lesion.confidence,
        "found_unaided": int(was_found_unaided(lesion)) if view.had_own_search else None,
        "kind": "mass" if is_mass(lesion) else "polyp",
        "shape": lesion.shape,
        "size_mm": _rounded(lesion.size_mm, 1),
        "size_source": lesion.size_source,
        "segment": lesion.segment,
        "distance_mm": lesion.distance_mm,
        "time": max(mark.time for mark in marks),
    }
    # The score and model that the reader saw, though the scan may have been searched again since.
    if scored := [mark for mark in marks if mark.score is not None]:
        best = max(scored, key=lambda mark: mark.score or 0)
        row |= {"score": _rounded(best.score, 4), "model": best.model}
    return row


def _of_reading(view: Study) -> Row:
    confirmation = standing_confirmation(view)
    return {
        "reader": view.reader,
        "category": confirmation and confirmation.category,
        "suggested": suggest(view).category,
        "reading_seconds": _rounded(view.reading_seconds, 1),
    }


def lesions_to_export(study: Study) -> list[Comparison]:
    """Those that are flagged, or of which anyone has said anything. Their order gives their numbers."""
    return [each for each in compare(study) if each.flagged or each.by_reader or each.consensus]


def _rows_of_study(study: Study) -> Iterator[Row]:
    comparisons = lesions_to_export(study)
    has_consensus = any(comparison.consensus for comparison in comparisons)
    for reader in [*study.readers, *[CONSENSUS] * has_consensus]:
        view = study.as_reader(reader)
        reading = _of_reading(view)
        if not comparisons:
            yield {
                "study": study.key,
                "patient": study.positions[0].patient,
                "path": study.positions[0].path,
                **reading,
            }
        for number, comparison in enumerate(comparisons, 1):
            lesion = comparison.consensus if reader == CONSENSUS else comparison.by_reader.get(reader)
            if lesion:
                yield _of_lesion(study, number, comparison) | reading | _of_verdict(view, lesion)
            elif reader != CONSENSUS:
                verdict = "unreviewed" if comparison.flagged else "not marked"
                yield _of_lesion(study, number, comparison) | reading | {"verdict": verdict}


def write_lesion_table(path: Path, studies: Iterable[Study]) -> int:
    """Write a CSV of `COLUMNS` as the studies come, and return the number of rows.

    A study with no lesion gets one row for each reader, so that its category and time are not lost.
    """
    if path.suffix.lower() != ".csv":
        raise InputError(f"{path.name} must end in .csv.")
    written = 0

    def cells() -> Iterator[list[object]]:
        nonlocal written
        for study in studies:
            for row in _rows_of_study(study):
                written += 1
                yield [row.get(column) for column in COLUMNS]

    write_table(path, COLUMNS, cells())
    return written
