"""The summary as tables, for the window, the terminal, HTML and PDF."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from napari_polypcad.ct.reporting.analysis.accuracy import Accuracy
from napari_polypcad.ct.reporting.analysis.agreement import Agreement
from napari_polypcad.ct.reporting.analysis.summary import Summary
from napari_polypcad.ct.reporting.wording import counted
from napari_polypcad.ct.review.marks import Verdict
from napari_polypcad.documents.pages import Block, Heading, Table, write_html
from napari_polypcad.documents.pdf import write_pdf
from napari_polypcad.errors import InputError

TITLE = "Summary of CT reviews"
_NONE = "–"


def _minutes(seconds: float | None) -> str:
    return _NONE if seconds is None else "{}:{:02}".format(*divmod(round(seconds), 60))


def _share(part: int, whole: int) -> str:
    return f"{part} of {whole} ({part / whole:.0%})" if whole else _NONE


def _agreement(what: str, agreements: list[Agreement]) -> Iterator[Block]:
    rows = [
        (*each.readers, _share(each.agreed, each.rated), _NONE if each.kappa is None else f"{each.kappa:.2f}")
        for each in agreements
    ]
    if rows:
        yield from (Heading(f"Agreement on {what}"), Table(("Reader", "Other reader", "Agreed", "Cohen's κ"), rows))


def _against_detector(summary: Summary) -> Iterator[Block]:
    verdicts = (Verdict.POLYP, Verdict.FALSE, Verdict.UNSURE, Verdict.NONE)
    rows = [
        (name, *(reader.flagged[verdict] for verdict in verdicts), reader.polyps_not_flagged)
        for name, reader in summary.readers.items()
    ]
    yield Heading("Verdicts on the detector's marks")
    yield Table(("Reader", *(verdict.capitalize() for verdict in verdicts), "Polyps with no mark"), rows)
    second_reads = [
        (name, reader.polyps_before_marks, reader.polyps_after_marks)
        for name, reader in summary.readers.items()
        if reader.polyps_before_marks or reader.polyps_after_marks
    ]
    if second_reads:
        yield Heading("Polyps found before and after the marks were shown")
        yield Table(("Reader", "Before", "Only after"), second_reads)


def _reasons(summary: Summary) -> Iterator[Block]:
    totals = sum((reader.reasons for reader in summary.readers.values()), Counter[str]())
    rows = [
        (reason, *(each.reasons[reason] for each in summary.readers.values())) for reason, _ in totals.most_common()
    ]
    if rows:
        yield from (Heading("False positives by reason"), Table(("Reason", *summary.readers), rows))


def _accuracy(name: str, accuracy: Accuracy) -> tuple[object, ...]:
    return (
        name,
        accuracy.scans,
        _share(accuracy.found_from_6_mm, accuracy.polyps_from_6_mm),
        _share(accuracy.found, accuracy.polyps),
        f"{accuracy.false_positives / accuracy.scans:.1f}" if accuracy.scans else _NONE,
    )


def summary_blocks(summary: Summary) -> list[Block]:
    """Tables that would be empty, such as agreement with one reader, are left out."""
    if not summary.studies:
        return ["No study has been read yet."]
    times = [
        (name, each.studies, len(each.seconds), _minutes(each.median_seconds)) for name, each in summary.readers.items()
    ]
    blocks: list[Block] = [
        f"Studies read: {summary.studies}.",
        Heading("Reading time"),
        Table(("Reader", "Studies", "Timed", "Median (min:s)"), times),
        *_against_detector(summary),
        *_reasons(summary),
        *_agreement("lesions", summary.verdict_agreement),
    ]
    if summary.disputed:
        blocks.append(f"Disputed, with no consensus yet: {counted(summary.disputed, 'lesion')}.")
    blocks += _agreement("categories", summary.category_agreement)
    if summary.detector.scans:
        rows = [_accuracy(name, reader.accuracy) for name, reader in summary.readers.items()]
        header = ("Reader", "Scans", "Found, 6 mm or more", "Found, any size", "False positives per scan")
        blocks.append(Heading("Against the table of true polyps"))
        blocks.append(Table(header, [*rows, _accuracy("the detector", summary.detector)]))
    return blocks


def write_summary(path: Path, summary: Summary) -> None:
    """As HTML or PDF, by the name's ending."""
    if path.suffix.lower() == ".html":
        write_html(path, TITLE, summary_blocks(summary))
    elif path.suffix.lower() == ".pdf":
        write_pdf(path, TITLE, summary_blocks(summary))
    else:
        raise InputError(f"{path.name} must end in .html or .pdf.")
