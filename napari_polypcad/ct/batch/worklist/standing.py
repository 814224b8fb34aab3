"""How far each listed study has got, according to the review store."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from napari_polypcad.ct.batch.worklist.listing import ListedStudy
from napari_polypcad.ct.batch.worklist.stored import Records, matched
from napari_polypcad.ct.reporting.analysis.summary import has_judged_all
from napari_polypcad.ct.reporting.conclusions import standing_confirmation
from napari_polypcad.ct.review import store
from napari_polypcad.ct.review.opening import stored_studies
from napari_polypcad.ct.review.study import Study
from napari_polypcad.errors import InputError
from napari_polypcad.progress import Progress, silent
from napari_polypcad.storage.archive import reading_json, write_json
from napari_polypcad.storage.home import data_folder

FORMAT, FORMAT_VERSION = "polypcad standings", 1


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
    is_searched = sum(each.is_searched for study in studies for each in study.positions) >= len(listed.sources)
    has_begun = any(study.reader in study.readers for study in studies)
    confirmation = standing_confirmation(studies[0]) if has_begun and len(studies) == 1 else None
    is_finished = has_begun and is_searched and all(map(has_judged_all, studies))
    shows_marks = is_searched and not any(study.is_own_search for study in studies)
    return Standing(
        is_searched=is_searched,
        marks=sum(row.flagged for position in searched for row in position.rows) if shows_marks else None,
        readers=tuple(sorted({reader for study in studies for reader in study.readers})),
        is_read=is_finished or confirmation is not None,
        category=confirmation.category if confirmation else None,
    )


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]


def _stamps(found: dict[ListedStudy, list[Records]], outlines: Sequence[Records]) -> dict[ListedStudy, str]:
    """For each study, a text that changes with anything that its standing rests on."""
    changes, program = store.change_stamps(), version("napari-polypcad")
    # A polyp in a scan of the patient that may or may not belong makes a confirmation lapse too.
    strays = defaultdict(list)
    for record in (record for records in outlines for record in records if not record.examination):
        strays[record.patient].append(record.key)
    stamps = {}
    for each, parts in found.items():
        keys = {key for own in parts for record in own for key in (record.key, *strays[record.patient])}
        stamps[each] = _digest([program, len(each.sources), [(key, changes.get(key)) for key in sorted(keys)]])
    return stamps


def _recalled(path: Path) -> dict[str, Any]:
    with suppress(InputError), reading_json(path, FORMAT, FORMAT_VERSION) as content:
        return dict(content["studies"])
    return {}


def standings(listed: Sequence[ListedStudy], reader: str, progress: Progress = silent) -> dict[ListedStudy, Standing]:
    """Of those that the store knows. Each is remembered, so only the reviews that have changed since are read."""
    outlines = store.outlines()
    found = matched(listed, outlines)
    stamps, path = _stamps(found, outlines), data_folder() / "listings" / f"standings-{_digest(reader)}.json"
    known = _recalled(path)
    changed = [each for each in found if known.get(each.key, [""])[0] != stamps[each]]
    studies = stored_studies(reader, [records for each in changed for records in found[each]])
    for done, each in enumerate(changed):
        progress("Reading reviews", done / len(changed))
        known[each.key] = stamps[each], astuple(standing_of(each, [next(studies) for _ in found[each]]))
    if changed:
        with suppress(InputError):  # a read-only data folder only costs time
            write_json(path, FORMAT, FORMAT_VERSION, {"studies": known})
    return {each: _restored(*known[each.key][1]) for each in found}


def _restored(is_searched: bool, marks: int | None, readers: Sequence[str], *rest: Any) -> Standing:
    return Standing(is_searched, marks, tuple(readers), *rest)
