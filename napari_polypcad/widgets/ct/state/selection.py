"""Which rows are listed, in what order, and the one that the reader has chosen."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from napari_polypcad.ct.review.lesions import Pair
from napari_polypcad.ct.review.marks import Verdict
from napari_polypcad.ct.review.position import PLAUSIBLE_SCORE
from napari_polypcad.ct.review.rows import MarkRow, RowKey, counterparts, match_by_place
from napari_polypcad.widgets.ct.state.open_scan import OpenScan

if TYPE_CHECKING:
    from napari_polypcad.widgets.ct.state.session import Session

_SURE_SCORE = 0.9
_BY_URGENCY = (Verdict.POLYP, Verdict.UNSURE, Verdict.NONE, Verdict.FALSE)
SORTS: dict[str, Callable[[MarkRow], float]] = {
    "By score": lambda row: -(row.score or 0),
    "By size": lambda row: -row.extent_mm,
    "By verdict": lambda row: _BY_URGENCY.index(row.mark.verdict),
}
SCORES: dict[str, Callable[[MarkRow], bool]] = {
    "Flagged": lambda row: row.is_listed,
    f"Score ≥ {_SURE_SCORE}": lambda row: (row.score or 0) >= _SURE_SCORE,
    f"Score ≥ {PLAUSIBLE_SCORE}": lambda row: row.is_listed or (row.score or 0) >= PLAUSIBLE_SCORE,
    "Any score": lambda row: True,
}
SIZES = {"Any size": 0.0, "≥ 6 mm": 5.45, "≥ 10 mm": 9.45}
"""Sizes are shown in tenths and reported in whole mm, so 5.45 counts as 6."""
VERDICTS = {"Any verdict": None, **{verdict.capitalize(): verdict for verdict in Verdict}}


@dataclass(frozen=True)
class Filter:
    """Each field is a key of the table above that has its name."""

    sort: str = "By score"
    scores: str = "Flagged"
    sizes: str = "Any size"
    verdicts: str = "Any verdict"

    def passes(self, row: MarkRow) -> bool:
        """A confirmed polyp always does."""
        is_large = row.size_mm is None or row.size_mm >= SIZES[self.sizes]
        has_verdict = VERDICTS[self.verdicts] in (None, row.mark.verdict)
        return row.mark.verdict == Verdict.POLYP or (SCORES[self.scores](row) and is_large and has_verdict)


class Selection:
    """`current` is one of `listed`, or None. When its row goes, no other takes its place."""

    def __init__(self, session: "Session") -> None:
        self._session = session
        self.filter = Filter()
        self.listed: list[MarkRow] = []
        """The active scan's rows, filtered and sorted."""
        self.current: MarkRow | None = None
        self._last: RowKey | None = None
        self._let_through: RowKey | None = None
        """A row that was asked for by name, such as a pair's other half, is listed for as long as it is chosen."""
        self._visited: MarkRow | None = None

    def listed_in(self, scan: OpenScan) -> list[MarkRow]:
        rows = self._session.position_of(scan).rows
        if (visited := self._visited) and visited.key == self._let_through and visited.scan_key == scan.key:
            rows = rows if any(row.key == visited.key for row in rows) else [*rows, visited]
        passing = [row for row in rows if self.filter.passes(row) or row.key == self._let_through]
        return sorted(passing, key=SORTS[self.filter.sort])

    def renew(self) -> bool:
        """Look the rows up in the session's new snapshot. Returns whether another row, or none, is now chosen."""
        scan, before = self._session.active, self.current
        self.listed = self.listed_in(scan) if scan else []
        self.current = self._find(before.key) if before else None
        if before and scan and self.current is None and before.scan_key == scan.key and before.mark.is_blank:
            # A new search gives the same candidate another id.
            found_again = counterparts([before], self._session.position_of(scan).rows)
            self.current = next((row for row in found_again if row in self.listed), None)
        return before is not None and (self.current is None or self.current.key != before.key)

    def _find(self, key: RowKey | None) -> MarkRow | None:
        return next((row for row in self.listed if row.key == key), None)

    def set_filter(self, **choices: Any) -> None:
        self.filter, self._let_through = replace(self.filter, **choices), None
        self._session.show_rows()

    def select(self, row: MarkRow | None) -> None:
        """Choose a row of either open scan, or none."""
        scan = self._session.scan_of(row) if row else None
        if scan and scan is not self._session.active:
            self._session.activate(scan, row)
            return
        key = row.key if row and scan else None
        hidden = key if key and (key == self._let_through or self._find(key) is None) else None
        if hidden != self._let_through:
            self._let_through, self.current = hidden, None
            self._session.show_rows()
        self.current = self._find(key)
        self._last = key or self._last
        self._session.current_changed.emit()

    def visit(self, theirs: MarkRow | None) -> None:
        """Choose the place of another reader's row. If this reader has no row there, one is listed for the while."""
        if theirs is None or (scan := self._session.scan_of(theirs)) is None:
            self.select(None)
            return
        rows = self._session.position_of(scan).rows
        own = [rows[index] for index in match_by_place([theirs.mark], [row.mark for row in rows])]
        self._visited = None if own else MarkRow(scan.key, theirs.mark.unsaid().changed(added=theirs.mark.added))
        self.select(own[0] if own else self._visited)

    def first_waiting(self) -> MarkRow | None:
        """The first listed row without a verdict, or else the first."""
        return min(self.listed, key=lambda row: row.is_judged, default=None)

    def waiting_after(self, row: MarkRow) -> list[MarkRow]:
        """The other listed rows without a verdict, from this one on and round again."""
        place = self.listed.index(row)
        return [other for other in self.listed[place + 1 :] + self.listed[:place] if not other.is_judged]

    def step(self, by: int) -> None:
        """Go on or back. With nothing chosen, going back returns to the row that was chosen last."""
        last = self._find(self._last)
        if self.current:
            self.select(self.listed[(self.listed.index(self.current) + by) % len(self.listed)])
        else:
            self.select(last if last and by < 0 else self.first_waiting())

    @property
    def is_paired(self) -> bool:
        study = self._session.study
        return bool(study and self.current and len(study.lesion_of(self.current).sightings) > 1)

    @property
    def pair(self) -> Pair | None:
        """The current row first, and then its partner: the one that it is joined with, or else the likeliest."""
        if not ((study := self._session.study) and self.current):
            return None
        own = study.sighting(self.current)
        others = [each for each in study.lesion_of(self.current).sightings if each.row.key != self.current.key]
        return Pair(own, others[0]) if others else study.question_on(self.current)

    @property
    def question(self) -> Pair | None:
        """What "Same lesion?" is about. Two confirmed polyps stay in question while the reader goes on."""
        study, pair = self._session.study, self.pair
        is_reading_on = self.current is None or not self.current.is_judged
        if study and study.undecided_pairs and (pair is None or is_reading_on):
            return study.question_on(study.undecided_pairs[0].first.row)
        return pair
