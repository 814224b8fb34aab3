"""The rows of every frame and clip that has been classified."""

from collections import deque
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from string import ascii_lowercase

from qtpy.QtCore import QObject, Signal

from napari_polypcad.endoscopy.analysis import Polyp
from napari_polypcad.endoscopy.clips import Clip
from napari_polypcad.endoscopy.records import NOT_SEARCHED, Row, write_rows
from napari_polypcad.endoscopy.review.corrections import review_frame, reviewed_clip_rows
from napari_polypcad.endoscopy.video.search import ClipAnalysis, analyse_clip
from napari_polypcad.errors import InputError
from napari_polypcad.parallel.threads import ordered_map
from napari_polypcad.progress import Progress
from napari_polypcad.widgets.endoscopy.session import Session
from napari_polypcad.widgets.jobs import Worker

_Found = tuple[int, list[Row], ClipAnalysis | None]


class Results(QObject):
    changed = Signal()
    clip_changed = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.session = session
        self.rows: dict[int, list[Row]] = {}
        self.clips: dict[int, ClipAnalysis] = {}
        """Both by the source's position."""
        self.worker, self.renewer = Worker(self), Worker(self)
        self._found: deque[_Found] = deque()
        self._offered: set[int] = set()
        self._outdated: set[int] = set()
        self.worker.progressed.connect(self._collect)
        self.worker.busy_changed.connect(self._collect)
        for worker in (self.worker, self.renewer):
            worker.failed.connect(session.said)
        session.opened.connect(self._forget)
        session.frame_changed.connect(self._take_frame)
        session.corrected.connect(self._take_correction)

    def _forget(self) -> None:
        self._found = deque()  # a cancelled job may still add to the old one
        self.worker.cancel()
        self.renewer.cancel()
        self.rows, self.clips, self._offered, self._outdated = {}, {}, set(), set()
        self.changed.emit()

    def _take_frame(self) -> None:
        frame, position = self.session.frame, self.session.position
        if frame and not isinstance(frame.source, Clip):
            self.rows[position] = frame.rows
            self.changed.emit()
        elif frame and position not in self._offered and not self.worker.busy:
            self._offered.add(position)  # once, so that a cancelled search stays cancelled
            self.classify([position])

    def _take_correction(self) -> None:
        session = self.session
        if isinstance(session.source, Clip):
            self._outdated.add(session.position)
            self._renew_clips()

    def _renew_clips(self) -> None:
        sources, models, clips = self.session.batch.sources, self.session.models, dict(self.clips)
        outdated = {position: clip for position in self._outdated if isinstance(clip := sources[position], Clip)}

        def renewed(rows: dict[int, list[Row]]) -> None:
            self.rows |= rows
            self._outdated -= rows.keys()
            self.clip_changed.emit()
            self.changed.emit()

        if models:
            self.renewer.start(
                lambda _: {at: reviewed_clip_rows(clip, clips.get(at), models) for at, clip in outdated.items()},
                renewed,
            )

    def classify_all(self) -> None:
        self.classify(range(len(self.session.batch.sources)))

    def classify(self, positions: Sequence[int]) -> None:
        """Results arrive one by one, and those that did are kept on cancelling."""
        batch, models, found = self.session.batch, self.session.models, self._found
        if models is None:
            return
        judged = {at for at, rows in self.rows.items() if any(row.label for row in rows)}
        wanted = [at for at in positions if at not in (self.clips if isinstance(batch.sources[at], Clip) else judged)]

        def work(progress: Progress) -> None:
            def classified(position: int) -> _Found:
                source = batch.sources[position]
                try:
                    if isinstance(source, Clip):
                        clip = analyse_clip(source, models=models, progress=progress)
                        return position, reviewed_clip_rows(source, clip, models), clip
                    return position, review_frame(batch, source, 0, source.read(), models).rows, None
                except InputError as error:
                    return position, [Row(source.name, notes=str(error))], None

            done = 0
            for is_clip, run in groupby(wanted, lambda at: isinstance(batch.sources[at], Clip)):
                for result in (map if is_clip else ordered_map)(classified, run):
                    found.append(result)
                    done += 1
                    progress(f"Classified {done} of {len(wanted)}", done / len(wanted))

        self.worker.start(work, lambda _: None)

    def _collect(self) -> None:
        while self._found:
            position, rows, clip = self._found.popleft()
            known = self.rows.get(position, [])
            if clip:
                self.clips[position], self.rows[position] = clip, rows
                self.clip_changed.emit()
                if known or position in self._outdated:  # corrected while it was being searched
                    self._outdated.add(position)
                    self._renew_clips()
            elif not known or _outlined(known) == _outlined(rows):  # else the reader was quicker than the worker
                self.rows[position] = rows
            self.changed.emit()

    def followed(self, polyp: Polyp) -> Row | None:
        """The row of the clip's polyp that one in the frame on the screen is a view of."""
        session = self.session
        if not (clip := self.clips.get(session.position)) or not session.frame:
            return None
        for track, row in zip(clip.tracks, self.rows[session.position], strict=False):
            if track.outline_at(session.index, session.frame.analysis.outlines) == polyp.number:
                return row
        return None

    def name_of(self, polyp: Polyp) -> str:
        """Its number in the table. In a clip, an outline that was not followed has a letter."""
        if not isinstance(self.session.source, Clip):
            return str(polyp.number)
        return str(row.polyp) if (row := self.followed(polyp)) else ascii_lowercase[(polyp.number - 1) % 26]

    def export(self, path: Path) -> None:
        """Every source gets a row, so that one that was never searched cannot pass for one with no polyp."""
        sources = self.session.batch.sources
        rows = (self.rows.get(at) or [Row(source.name, notes=NOT_SEARCHED)] for at, source in enumerate(sources))
        write_rows(path, (row for part in rows for row in part))


def _outlined(rows: list[Row]) -> list[tuple[object, ...]]:
    return [(row.row0, row.col0, row.row1, row.col1, row.reader_label) for row in rows]
