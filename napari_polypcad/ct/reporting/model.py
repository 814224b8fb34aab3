"""The report of a study. The Report tab and every file that is written show this one model."""

from dataclasses import dataclass
from typing import Any

from napari_polypcad.ct.reporting import conclusions
from napari_polypcad.ct.reporting.categories import (
    CATEGORIES,
    REPORTED_FROM_MM,
    confirmed_lesions,
    is_mass,
    open_lesions,
    size_of,
)
from napari_polypcad.ct.reporting.conclusions import Confirmation, Extracolonic
from napari_polypcad.ct.reporting.limitations import limitations
from napari_polypcad.ct.reporting.suggestion import Suggestion, suggest
from napari_polypcad.ct.reporting.unseen import searched_share, unseen_segments
from napari_polypcad.ct.reporting.wording import label_of, listed, sentence_case, time_in_words
from napari_polypcad.ct.review.lesions import Lesion, Sighting
from napari_polypcad.ct.review.position import Position
from napari_polypcad.ct.review.study import Study
from napari_polypcad.ct.scan import Details

TITLE = "CT colonography report (research use)"
FORMAT, FORMAT_VERSION = "polypcad report", 1
_SEGMENT_IN_WORDS = {None: "segment not known", "rectum": "rectum", "cecum": "cecum"}


@dataclass(frozen=True, eq=False)
class Finding:
    """A lesion as the report gives it. What is not known is None."""

    number: int
    size_mm: int | None
    kind: str
    """"polyp" or "mass"."""
    shape: str | None
    segment: str | None
    lesion: Lesion

    @classmethod
    def of(cls, number: int, lesion: Lesion) -> "Finding":
        kind = "mass" if is_mass(lesion) else "polyp"
        return cls(number, size_of(lesion), kind, lesion.shape or None, lesion.segment, lesion)

    @property
    def description(self) -> str:
        """As in `8 mm sessile polyp, sigmoid colon`."""
        size = "unmeasured" if self.size_mm is None else f"{self.size_mm} mm"
        what = f"{self.shape} {self.kind}" if self.shape and self.shape != self.kind else self.kind
        place = _SEGMENT_IN_WORDS.get(self.segment, f"{self.segment} colon")
        return f"{size} {what}, {place}"


@dataclass(frozen=True, eq=False)
class Report:
    study: Study
    anonymous: bool
    patients: tuple[Details, ...]
    """More than one only if the files of the positions disagree. Empty if anonymous."""
    findings: tuple[Finding, ...]
    open_marks: tuple[Finding, ...]
    """Unreviewed or unsure."""
    suggestion: Suggestion
    confirmation: Confirmation | None
    lapsed: Confirmation | None
    """A confirmation that no longer holds."""
    limitations: tuple[str, ...]
    extracolonic: Extracolonic
    readers_impression: str

    def label(self, position: Position) -> str:
        return label_of(self.study, position)

    def comment(self, sighting: Sighting) -> str:
        return "" if self.anonymous else sighting.row.mark.comment

    @property
    def recommendation(self) -> str | None:
        """That of the confirmed category. A suggestion recommends nothing."""
        return CATEGORIES[self.confirmation.category].recommendation if self.confirmation else None

    @property
    def headline(self) -> str:
        if self.confirmation:
            return f"C-RADS {self.confirmation.category}: {CATEGORIES[self.confirmation.category].meaning}"
        return f"Category NOT CONFIRMED by a reader. Suggested: {self.suggestion.category or 'none'}"

    @property
    def remarks_on_category(self) -> list[str]:
        """Who confirmed it and what speaks against it, or why there is none."""
        suggested = self.suggestion
        if self.confirmation is None:
            lapsed = f"{self.lapsed.category} was confirmed before, but needs confirming anew." if self.lapsed else ""
            return [remark for remark in (lapsed, suggested.reason) if remark]
        remarks = [f"Confirmed by {self.confirmation.reader}, {time_in_words(self.confirmation.time)}."]
        if suggested.category is None:
            remarks.append("The review left something open that could change it: see the limitations.")
        elif suggested.category != self.confirmation.category:
            remarks.append(f"The findings suggest {suggested.category}. {suggested.reason}")
        return remarks

    @property
    def impression(self) -> list[str]:
        """The findings that count, the wall that was not seen, and the reader's own words."""
        counting = [
            finding
            for finding in self.findings
            if finding.kind == "mass" or finding.size_mm is None or finding.size_mm >= REPORTED_FROM_MM
        ]
        lines = [f"{finding.number}. {sentence_case(finding.description)}." for finding in counting]
        if not lines:
            lines.append("No polyp of 6 mm or more is confirmed.")
        if unseen := unseen_segments(self.study):
            lines.append(f"Not fully seen in any position: {listed([each.segment for each in unseen])}.")
        if self.readers_impression:
            lines.append(self.readers_impression)
        return lines


def build_report(study: Study, *, anonymous: bool = False) -> Report:
    """Gather what a study's report says. No pixels are read, and nothing is stored.

    Parameters
    ----------
    study
        As one reader sees it.
    anonymous
        Leave out the patient's details, file and series names, and all free text, which may name the patient.
    """
    extracolonic = conclusions.extracolonic_of(study)
    confirmation = conclusions.standing_confirmation(study)
    details = [position.scan.details for position in study.acquisitions if position.scan]
    return Report(
        study=study,
        anonymous=anonymous,
        patients=() if anonymous else tuple(dict.fromkeys(each for each in details if each != Details())),
        findings=tuple(Finding.of(n, lesion) for n, lesion in enumerate(confirmed_lesions(study.lesions), 1)),
        open_marks=tuple(Finding.of(n, lesion) for n, lesion in enumerate(open_lesions(study.lesions), 1)),
        suggestion=suggest(study),
        confirmation=confirmation,
        lapsed=None if confirmation else conclusions.last_confirmation(study),
        limitations=tuple(limitations(study)),
        extracolonic=Extracolonic(extracolonic.category) if anonymous else extracolonic,
        readers_impression="" if anonymous else study.fact(conclusions.IMPRESSION) or "",
    )


def _sighting_record(report: Report, sighting: Sighting) -> dict[str, Any]:
    row = sighting.row
    return {
        "position": report.label(sighting.position),
        "centre_lps_mm": row.centre_lps_mm.round(2).tolist(),
        "size_mm": None if row.size_mm is None else round(row.size_mm, 1),
        "segment": sighting.segment,
        "distance_mm": sighting.distance_mm,
        "slice": sighting.position.slice_number(row),
        "comment": report.comment(sighting),
    }


def _finding_record(report: Report, finding: Finding) -> dict[str, Any]:
    return {
        "size_mm": finding.size_mm,
        "segment": finding.segment,
        "kind": finding.kind,
        "shape": finding.shape,
        "size_source": finding.lesion.size_source,
        "distance_mm": finding.lesion.distance_mm,
        "verdict": finding.lesion.verdict,
        "sightings": [_sighting_record(report, sighting) for sighting in finding.lesion.sightings],
    }


def report_record(report: Report) -> dict[str, Any]:
    """The object that `polypcad report --json` prints. It holds no details from the patient's files."""
    confirmation = report.confirmation
    return {
        "suggested": report.suggestion.category,
        "confirmed": confirmation and confirmation.category,
        "limitations": list(report.limitations),
        "findings": [_finding_record(report, finding) for finding in report.findings],
        "reason": report.suggestion.reason,
        "confirmed_by": confirmation and confirmation.reader,
        "confirmed_at": confirmation and confirmation.time,
        "lapsed": report.lapsed and report.lapsed.category,
        "impression": report.impression,
        "recommendation": report.recommendation,
        "extracolonic": report.extracolonic.as_fact(),
        "open_marks": [_finding_record(report, mark) for mark in report.open_marks],
        "reader": report.study.reader,
        "positions": [
            {
                "position": report.label(each),
                "in_reach": each.scan is not None,
                "model": each.model_name,
                "wall_searched": searched_share(each),
                "wall_flown": each.coverage,
            }
            for each in report.study.positions
        ],
        "format": FORMAT,
        "version": FORMAT_VERSION,
    }
