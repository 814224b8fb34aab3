"""The subbands and shape of the selected polyp and of the pinned ones. Nothing is computed while nobody looks."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from qtpy.QtCore import QObject, Signal

from napari_polypcad.endoscopy.features.inspection import Inspection
from napari_polypcad.endoscopy.reporting.features import Decomposition
from napari_polypcad.endoscopy.reporting.wording import call_text
from napari_polypcad.endoscopy.view.crop import measurable_mask
from napari_polypcad.endoscopy.view.field import find_view
from napari_polypcad.endoscopy.view.region import Region
from napari_polypcad.widgets.endoscopy.state.player import Player
from napari_polypcad.widgets.jobs import Worker

SIDE_BY_SIDE = 2


@dataclass(frozen=True)
class Specimen:
    """A polyp in one frame, or with no `region` the whole view."""

    place: str
    region: Region | None
    pixels: np.ndarray = field(compare=False)
    opinion: str = field(default="", compare=False)

    @property
    def name(self) -> str:
        return f"{self.place}: {self.opinion}" if self.opinion else self.place

    def inspect(self, decomposition: Decomposition, channel: int) -> Inspection:
        view = find_view(self.pixels)
        mask = measurable_mask(view, self.region.mask(view.frame_shape)) if self.region else None
        return decomposition.inspect(view, view.inside if mask is None else mask, channel)


class Inspector(QObject):
    inspected = Signal()

    def __init__(self, player: Player) -> None:
        super().__init__(player)
        self.player, self.session, self.worker = player, player.session, Worker(self)
        self.decomposition, self.channel, self.band = Decomposition(), 0, 3
        self.selected: Specimen | None = None
        self.pinned: list[Specimen] = []
        self.lookers: list[Callable[[], bool]] = []
        """Each says whether a view of the features is on the screen."""
        self._inspections: dict[Specimen, Inspection] = {}
        self.worker.failed.connect(self.session.said)
        self.session.changed.connect(self.renew)

    @property
    def inspection(self) -> Inspection | None:
        """Of the selected polyp."""
        return self._inspections.get(self.selected) if self.selected else None

    @property
    def compared(self) -> list[tuple[str, Inspection]]:
        """The pinned polyps, and beside a single one the selected polyp."""
        specimens = list(dict.fromkeys(filter(None, [*self.pinned, self.selected])))[:SIDE_BY_SIDE]
        return [(each.name, self._inspections[each]) for each in specimens if each in self._inspections]

    def choose(self, decomposition: Decomposition, channel: int) -> None:
        self.decomposition, self.channel, self._inspections = decomposition, channel, {}
        self.renew()

    def choose_band(self, band: int) -> None:
        self.band = band
        self.inspected.emit()

    def toggle_pin(self) -> None:
        """A third pin pushes out the first."""
        if self.selected in self.pinned:
            self.pinned.remove(self.selected)
        elif self.selected:
            self.pinned = [*self.pinned, self.selected][-SIDE_BY_SIDE:]
        self.inspected.emit()

    def unpin_all(self) -> None:
        self.pinned = []
        self.inspected.emit()

    def _specimen(self) -> Specimen | None:
        session, case, lesion = self.session, self.session.case, self.session.lesion
        if case is None or session.pixels is None:
            return None
        place = Path(case.source.name).name + (f", frame {session.index}" if case.is_clip else "")
        specimen = Specimen(f"{place}, whole view", None, session.pixels)
        if lesion is None or session.index not in lesion.outlines:
            return specimen
        opinion = f"reader says {lesion.label}" if lesion.label else call_text(case, lesion)
        return replace(
            specimen, place=f"{place}, polyp {lesion.number}", region=lesion.outlines[session.index], opinion=opinion
        )

    def renew(self) -> None:
        if self.player.playing or not any(is_looking() for is_looking in self.lookers):
            return
        self.selected = self._specimen()
        wanted, known = list(filter(None, [*self.pinned, self.selected])), self._inspections
        decomposition, channel = self.decomposition, self.channel
        if all(each in known for each in wanted):
            self.worker.cancel()
            self._take(known)
        else:
            self.worker.start(
                lambda _: {each: known.get(each) or each.inspect(decomposition, channel) for each in wanted}, self._take
            )

    def _take(self, inspections: dict[Specimen, Inspection]) -> None:
        self._inspections = inspections
        if self.inspection:
            self.band = min(self.band, len(self.inspection.bands) - 1)
        self.inspected.emit()
