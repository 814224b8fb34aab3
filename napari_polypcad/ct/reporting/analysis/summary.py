"""What the readers of many studies found, how long they took, and how far they agree."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any

from napari_polypcad.ct.reporting.analysis.accuracy import Accuracy, TruePolyps
from napari_polypcad.ct.reporting.analysis.agreement import Agreement, Ratings
from napari_polypcad.ct.reporting.categories import confirmed_lesions, open_lesions
from napari_polypcad.ct.reporting.conclusions import standing_confirmation
from napari_polypcad.ct.review.consensus import Comparison, compare
from napari_polypcad.ct.review.lesions import Lesion
from napari_polypcad.ct.review.marks import Verdict
from napari_polypcad.ct.review.study import Study

FORMAT, FORMAT_VERSION = "polypcad summary", 1
NO_REASON = "no reason given"


@dataclass
class ReaderSummary:
    """Lesions are counted once, however many positions show them."""

    studies: int = 0
    seconds: list[float] = field(default_factory=list)
    """For each study whose reading was timed."""
    flagged: Counter[str] = field(default_factory=Counter)
    """The reader's verdicts on what the detector flagged."""
    polyps_not_flagged: int = 0
    reasons: Counter[str] = field(default_factory=Counter)
    """Of the flagged marks that the reader called false positives."""
    polyps_before_marks: int = 0
    polyps_after_marks: int = 0
    """These two are of studies that the reader searched alone first."""
    accuracy: Accuracy = field(default_factory=Accuracy)

    @property
    def median_seconds(self) -> float | None:
        return statistics.median(self.seconds) if self.seconds else None


@dataclass(frozen=True)
class Summary:
    studies: int
    """That at least one reader has read."""
    readers: dict[str, ReaderSummary]
    verdict_agreement: list[Agreement]
    category_agreement: list[Agreement]
    disputed: int
    """Lesions on which readers disagree, and that have no consensus yet."""
    detector: Accuracy


def reason_of(lesion: Lesion) -> str:
    return next((each.row.mark.reason for each in lesion.sightings if each.row.mark.reason), "")


def was_found_unaided(lesion: Lesion) -> bool:
    return any(each.row.mark.unaided_verdict == Verdict.POLYP for each in lesion.sightings)


def _count_reading(summary: ReaderSummary, view: Study, true_polyps: TruePolyps) -> None:
    summary.studies += 1
    if view.reading_seconds:
        summary.seconds.append(view.reading_seconds)
    for lesion in (each for each in view.lesions if each.flagged):
        summary.flagged[lesion.verdict] += 1
        if lesion.verdict == Verdict.FALSE:
            summary.reasons[reason_of(lesion) or NO_REASON] += 1
    confirmed = confirmed_lesions(view.lesions)
    if not view.is_own_search:
        summary.polyps_not_flagged += sum(not lesion.flagged for lesion in confirmed)
    if view.had_own_search:
        unaided = sum(map(was_found_unaided, confirmed))
        summary.polyps_before_marks += unaided
        summary.polyps_after_marks += len(confirmed) - unaided
    summary.accuracy.add(true_polyps, [lesion.sightings for lesion in confirmed])


def _ratings_of(comparison: Comparison, finished: set[str]) -> dict[str, str]:
    """A reader who finished the study and passed over another's lesion has called it no polyp."""
    return {
        reader: Verdict.FALSE if verdict == Verdict.NONE else verdict
        for reader, verdict in comparison.verdicts.items()
        if verdict != Verdict.NONE or reader in finished
    }


def has_judged_all(view: Study) -> bool:
    return not view.is_own_search and all(lesion.verdict != Verdict.NONE for lesion in open_lesions(view.lesions))


def summarise(studies: Iterable[Study], true_polyps: TruePolyps | None = None) -> Summary:
    """Summarise the studies that anyone has read.

    Parameters
    ----------
    studies
        As from `stored_studies`. They are taken one at a time.
    true_polyps
        What is known to be in each scan, by scan key.
    """
    readers: dict[str, ReaderSummary] = defaultdict(ReaderSummary)
    verdicts, categories, detector = Ratings(), Ratings(), Accuracy()
    count = disputed = 0
    for study in (each for each in studies if each.readers):
        count += 1
        truth = {each.key: true_polyps[each.key] for each in study.positions if true_polyps and each.key in true_polyps}
        views = {reader: study.as_reader(reader) for reader in study.readers}
        for reader, view in views.items():
            _count_reading(readers[reader], view, truth)
        confirmations = {reader: standing_confirmation(view) for reader, view in views.items()}
        categories.add({reader: each.category for reader, each in confirmations.items() if each})
        finished = {reader for reader, view in views.items() if has_judged_all(view)}
        comparisons = compare(study)
        for comparison in (each for each in comparisons if each.by_reader):
            verdicts.add(_ratings_of(comparison, finished))
            disputed += comparison.is_disputed and comparison.consensus is None
        detector.add(truth, [[each] for comparison in comparisons for each in comparison.sightings if each.row.flagged])
    return Summary(
        count, dict(sorted(readers.items())), verdicts.agreements(), categories.agreements(), disputed, detector
    )


def summary_record(summary: Summary) -> dict[str, Any]:
    """The object that `polypcad summary --json` prints."""
    return {
        "studies": summary.studies,
        "disputed": summary.disputed,
        "readers": {
            name: {**vars(reader), "median_seconds": reader.median_seconds, "accuracy": asdict(reader.accuracy)}
            for name, reader in summary.readers.items()
        },
        "verdict_agreement": list(map(asdict, summary.verdict_agreement)),
        "category_agreement": list(map(asdict, summary.category_agreement)),
        "detector": asdict(summary.detector),
        "format": FORMAT,
        "version": FORMAT_VERSION,
    }
