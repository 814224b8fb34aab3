"""The open worklist: its order, the study that comes next, and the work done ahead of the reader."""

from collections.abc import Callable, Sequence
from pathlib import Path

from qtpy.QtCore import QObject, QSortFilterProxyModel, Qt, Signal

from napari_polypcad.ct.batch.worklist.listing import ListedStudy, list_studies
from napari_polypcad.ct.batch.worklist.searching import Searcher
from napari_polypcad.ct.batch.worklist.standing import Standing, standing_of, standings
from napari_polypcad.ct.batch.worklist.stored import matched
from napari_polypcad.ct.reading import ScanSource
from napari_polypcad.ct.scan import Details, Scan
from napari_polypcad.errors import InputError
from napari_polypcad.progress import Progress
from napari_polypcad.storage.crashes import failure_message
from napari_polypcad.widgets.controls import delayed
from napari_polypcad.widgets.ct.state.session import Session
from napari_polypcad.widgets.ct.worklist.table import WorklistTable
from napari_polypcad.widgets.jobs import Worker

OpenSources = Callable[[list[ScanSource], list[Scan] | None], None]
_STUDIES_AHEAD = 3
"""Searched before the reader gets to them. A search takes seconds and a reading minutes."""
_AFTER_VERDICTS_MS = 300


def _details(studies: Sequence[ListedStudy], progress: Progress) -> dict[ListedStudy, Details]:
    details: dict[ListedStudy, Details] = {}
    for study in studies:
        progress("Reading names", len(details) / len(studies))
        details[study] = study.details()
    return details


def _read(study: ListedStudy, progress: Progress) -> list[Scan] | None:
    """None if that fails; opening the study will then say why."""
    try:
        scans = [source.read(progress) for source in study.sources]
    except InputError:
        return None
    return scans if all(scan.key for scan in scans) else None  # hashing is done ahead too


class Worklist(QObject):
    changed = Signal()
    listed = Signal()

    def __init__(self, session: Session, open_sources: OpenSources) -> None:
        super().__init__(session)
        self.session, self._open_sources = session, open_sources
        self.table, self.shown = WorklistTable(self), QSortFilterProxyModel(self)
        self.shown.setSourceModel(self.table)
        self.shown.setFilterKeyColumn(-1)
        self.shown.setFilterCaseSensitivity(Qt.CaseSensitivity.CaseInsensitive)
        self.shown.setSortCaseSensitivity(Qt.CaseSensitivity.CaseInsensitive)
        self.paths: list[Path] = []
        self.errors: list[str] = []
        self.current: ListedStudy | None = None
        self.searches_all = False
        self.lister, self.namer, self.searching, self.reading_ahead = (Worker(self) for _ in range(4))
        self._searcher = Searcher()
        self._ahead: tuple[ListedStudy | None, list[Scan] | None] = None, None
        self._reader = session.readers.name
        self.table.hides_unread_marks = session.readers.is_second_reader
        self._following = delayed(self, self._follow_session)
        for worker in (self.lister, self.namer):
            worker.failed.connect(session.said)
        session.rows_changed.connect(lambda: self._following.start(_AFTER_VERDICTS_MS))
        session.readers.changed.connect(self._follow_reader)

    def open_paths(self, paths: list[Path]) -> None:
        """List the studies there; with the same paths, again."""
        reader = self._reader = self.session.readers.name

        def work(progress: Progress) -> tuple[list[ListedStudy], list[InputError], dict[ListedStudy, Standing]]:
            studies, errors = list_studies(paths, progress)
            if errors and not studies:
                raise errors[0]
            return studies, errors, standings(studies, reader, progress)

        def done(result: tuple[list[ListedStudy], list[InputError], dict[ListedStudy, Standing]]) -> None:
            studies, errors, known = result
            self.paths, self.errors, self.current = paths, [str(error) for error in errors], None
            self.table.set_studies(studies, known, str(paths[0].absolute()) if len(paths) == 1 else "")
            self.namer.start(lambda progress: _details(studies, progress), self._take_details)
            self.listed.emit()
            self._follow_session()

        self.lister.start(work, done)

    def _take_details(self, details: dict[ListedStudy, Details]) -> None:
        self.table.details = details
        self.table.renew()

    def _follow_reader(self) -> None:
        if self.paths and self.session.readers.name != self._reader:
            self.open_paths(self.paths)
        self.table.hides_unread_marks = self.session.readers.is_second_reader
        self.table.renew()

    def _follow_session(self) -> None:
        session = self.session
        if session.study and self.table.studies and session.readers.name == self._reader:
            studies = {study.records[0].key: study for study in map(session.study_of, session.scans)}
            found = matched(self.table.studies, [study.records for study in studies.values()])
            self.current = next(iter(found), None)
            for each, parts in found.items():
                # With only one of its positions open, the store knows more of a study than the window does.
                if (standing := standing_of(each, [studies[own[0].key] for own in parts])).is_searched:
                    self.table.standings[each] = standing
            self.table.renew(found)
        self._renew()

    def _renew(self) -> None:
        self.work_ahead()
        self.changed.emit()

    def study_at(self, shown_row: int) -> ListedStudy:
        return self.table.studies[self.shown.mapToSource(self.shown.index(shown_row, 0)).row()]

    def upcoming(self) -> list[ListedStudy]:
        """The unread studies that the table shows, in its order, from the open one on and round again."""
        order = [self.study_at(row) for row in range(self.shown.rowCount())]
        if self.current in order:
            here = order.index(self.current)
            order = order[here + 1 :] + order[:here]
        unread = [study for study in order if not self.table.standing(study).is_read]
        # Those that could not be searched come last, so that a damaged one does not bar the way.
        return sorted(unread, key=lambda study: study in self.table.troubles)

    def open(self, study: ListedStudy) -> None:
        if self._following.isActive():
            self._following.stop()
            self._follow_session()
        read_ahead, scans = self._ahead
        self.current, self._ahead = study, (None, None)
        self.reading_ahead.cancel()
        self._open_sources(list(study.sources), scans if read_ahead is study else None)
        self.changed.emit()

    def open_next_unread(self) -> None:
        if upcoming := self.upcoming():
            self.open(upcoming[0])
        elif self.table.studies:
            self.session.said.emit("There is no other unread study in the worklist.")

    def work_ahead(self) -> None:
        """Search the next few studies, and read the very next into memory."""
        upcoming = [study for study in self.upcoming() if study not in self.table.troubles]
        near = upcoming if self.searches_all else upcoming[:_STUDIES_AHEAD]
        waiting = [study for study in near if not self.table.standing(study).is_searched]
        if waiting and not self.searching.busy:
            self._search(waiting[0])
        if upcoming and self._ahead[0] is not upcoming[0]:
            following = upcoming[0]
            self._ahead = following, None
            self.reading_ahead.start(
                lambda progress: _read(following, progress), lambda scans: setattr(self, "_ahead", (following, scans))
            )

    def _search(self, listed: ListedStudy) -> None:
        reader, searcher = self._reader, self._searcher

        def work(progress: Progress) -> Standing | str:
            try:
                searcher.search(listed.sources)
                standing = standings([listed], reader).get(listed, Standing())
            except Exception as error:  # one study's trouble must not stop the others
                return failure_message(error)
            return standing if standing.is_searched else "Its series are copies of one position."

        def done(result: Standing | str) -> None:
            self.table.searching = None
            if isinstance(result, str):
                self.table.troubles[listed] = result
            elif reader == self._reader and not self.table.standing(listed).is_searched:
                self.table.standings[listed] = result
            self.table.renew([listed])
            self._renew()

        self.table.searching = listed
        self.table.renew([listed])
        self.searching.start(work, done)

    def close(self) -> None:
        """Stop all work, and forget the list and its names."""
        for worker in (self.lister, self.namer, self.searching, self.reading_ahead):
            worker.cancel()
        self._searcher.close()
        self._searcher, self._ahead = Searcher(), (None, None)
        self.paths, self.errors, self.current = [], [], None
        self.table.set_studies([], {}, "")
        self.changed.emit()
