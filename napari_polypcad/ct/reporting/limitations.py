"""What someone who acts on a report must know of what was not seen, not judged or not measured."""

from collections import defaultdict
from collections.abc import Iterator

from napari_polypcad.ct.reporting.categories import confirmed_lesions, open_lesions
from napari_polypcad.ct.reporting.unseen import unseen_segments
from napari_polypcad.ct.reporting.wording import counted, label_of, listed, sentence_case
from napari_polypcad.ct.review.marks import Verdict
from napari_polypcad.ct.review.rows import MarkRow
from napari_polypcad.ct.review.study import Study
from napari_polypcad.ct.settings import DEFAULTS


def of_the_wall(study: Study) -> list[str]:
    """A sentence for the segments that no position shows whole; those hidden for one reason share one."""
    by_reason = defaultdict(list)
    for unseen in unseen_segments(study):
        by_reason[unseen.why].append(unseen.segment)
    return [f"Not fully seen in any position: {', '.join(segments)} ({why})." for why, segments in by_reason.items()]


def _of_the_review(study: Study) -> Iterator[str]:
    if study.is_own_search:
        yield "The detector's marks have not been looked at yet."
    undecided = open_lesions(study.lesions)
    for verdict in (Verdict.NONE, Verdict.UNSURE):
        if count := sum(lesion.verdict == verdict for lesion in undecided):
            yield f"{counted(count, 'mark')} {'is' if count == 1 else 'are'} {verdict}."
    confirmed = confirmed_lesions(study.lesions)
    numbers = {each.row.key: number for number, lesion in enumerate(confirmed, 1) for each in lesion.sightings}
    pairs = {
        tuple(sorted([numbers[pair.first.row.key], numbers[pair.second.row.key]])) for pair in study.undecided_pairs
    }
    for first, second in sorted(pairs):
        yield f"Findings {first} and {second} may be one lesion, seen in two positions."
    for number, lesion in enumerate(confirmed, 1):
        if lesion.size_mm is None:
            yield f"Finding {number} has not been measured."
        if lesion.segment is None:
            yield f"The segment of finding {number} is not known."
        segments = sorted({each.segment for each in lesion.sightings if each.segment})
        if len(segments) > 1 and not any(each.mark.segment for each in lesion.sightings):
            yield f"The positions place finding {number} in different segments: {listed(segments)}."


def _is_hidden_by_tuning(row: MarkRow) -> bool:
    candidate = row.candidate
    return bool(candidate and not row.is_listed and DEFAULTS.operating_point.flags(candidate.score, candidate.size_mm))


def _of_the_scans(study: Study) -> Iterator[str]:
    if len(study.acquisitions) == 1:
        yield "Only one position was read."
    for position in study.acquisitions:
        label = sentence_case(label_of(study, position))
        if not position.is_searched:
            yield f"{label}: not searched for polyps."
        if position.scan is None:
            yield f"{label}: the files are out of reach. Its stored findings count, but have no pictures."
        if hidden := sum(map(_is_hidden_by_tuning, position.rows)):
            yield f"{label}: stricter settings hid {counted(hidden, 'mark')} that the defaults would show."
        yield from (f"{label}: {note}" for note in position.notes)


def limitations(study: Study) -> list[str]:
    """Sentences, the gravest first. None holds a name of the patient, a file or a series."""
    return [*of_the_wall(study), *study.doubts, *_of_the_review(study), *_of_the_scans(study)]
