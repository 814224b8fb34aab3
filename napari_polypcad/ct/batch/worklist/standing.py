"""How far each listed study has got, according to the review store."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from napari_polypcad.ct.batch.worklist.listing import ListedStudy, ScanPlace, place_of
from napari_polypcad.ct.learning.annotations import read_annotations
from napari_polypcad.ct.reporting.analysis.accuracy import TruePolyps
from napari_polypcad.ct.reporting.analysis.summary import has_judged_all
from napari_polypcad.ct.reporting.conclusions import standing_confirmation
from napari_polypcad.ct.review.opening import stored_studies
from napari_polypcad.ct.review.store import current_reader
from napari_polypcad.ct.review.study import Study
from napari_polypcad.progress import Progress, silent


@dataclass(frozen=True)
class Standing:
    """As one reader sees it. The default is a study that the store does not know."""

    is_searched: bool = False
    marks: int | None = None
    """Flagged by the detector, in all positions. None until searched, and during the reader's own search."""
    readers: tuple[str, ...] = ()
    is_read: bool = False
    """Whether this reader has confirmed a category, or has given a verdict and left no mark unreviewed."""
    category: str | None = None
    """This reader's, while it holds."""


def standing_of(listed: ListedStudy, studies: Sequence[Study]) -> Standing:
    """`studies` is one, or one for each position while nobody has said that volume files belong together."""
    searched = [position for study in studies for position in study.acquisitions if position.is_searched]
    is_searched = len(searched) >= len(listed.sources)
    has_begun = any(study.reader in study.readers for study in studies)
    confirmation = standing_confirmation(studies[0]) if has_begun and len(studies) == 1 else None
    is_finished = has_begun and (confirmation is not None or all(map(has_judged_all, studies)))
    shows_marks = is_searched and not any(study.is_own_search for study in studies)
    return Standing(
        is_searched=is_searched,
        marks=sum(row.flagged for position in searched for row in position.rows) if shows_marks else None,
        readers=tuple(sorted({reader for study in studies for reader in study.readers})),
        is_read=is_searched and is_finished,
        category=confirmation.category if confirmation else None,
    )


def matched(listed: Sequence[ListedStudy], studies: Iterable[Study]) -> Iterator[tuple[ListedStudy, Study]]:
    """Each listed study that is stored: DICOM by its examination, wherever it has moved; the rest by path."""
    by_key = {each.key: each for each in listed}
    by_place = {place: each for each in listed for place in each.places}
    for study in studies:
        found = [
            by_key.get(record.examination or "") or by_place.get((record.path, record.name)) for record in study.records
        ]
        yield from ((each, study) for each in dict.fromkeys(found) if each)


def standings(listed: Sequence[ListedStudy], studies: Iterable[Study]) -> dict[ListedStudy, Standing]:
    """Of the listed studies that are among `studies`, which come last opened first, as `stored_studies` gives them."""
    found: dict[ListedStudy, Standing] = {}
    parts: dict[ListedStudy, list[Study]] = defaultdict(list)
    for each, study in matched(listed, studies):
        # A path may have held another scan before.
        taken = {(record.path, record.name) for part in parts.get(each, ()) for record in part.records}
        if each in found or any((record.path, record.name) in taken for record in study.records):
            continue
        parts[each].append(study)
        if sum(len(part.acquisitions) for part in parts[each]) >= len(each.sources):
            found[each] = standing_of(each, parts.pop(each))
    return found | {each: standing_of(each, own) for each, own in parts.items()}


def stored_among(listed: Sequence[ListedStudy] | None, progress: Progress = silent) -> Iterator[Study]:
    """The stored studies that are listed; with None, all of them."""
    # With no reader named, a study that several have read would come with a consensus filled in.
    every = stored_studies(current_reader())
    studies = every if listed is None else (study for _, study in matched(listed, every))
    # Two listed studies, such as a folder and its conversion, may be one stored study.
    for done, (study, _) in enumerate(itertools.groupby(studies)):
        progress(f"{done} studies", done / len(listed) if listed else 0.0)
        yield study


def true_polyps(table: Path, listed: Sequence[ListedStudy] | None) -> TruePolyps:
    """Read a table of true polyps, as for training, and find its scans in the store."""
    truths = read_annotations(table, [source for each in listed or () for source in each.sources])
    keys: dict[ScanPlace, str] = {}
    for study in stored_among(None):
        for record in study.records:
            keys.setdefault((record.path, record.name), record.key)
            keys.setdefault((record.examination or "", record.name), record.key)
    found = [
        (keys.get(place_of(truth.source)) or keys.get((truth.source.study_key, truth.source.description)), truth)
        for truth in truths
    ]
    return {key: truth.polyps for key, truth in found if key}
