"""Outline sensitivity and the uncertain band, with their effect shown at once; and who is reading."""

from dataclasses import replace
from typing import Any

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLabel, QVBoxLayout, QWidget
from superqt import QDoubleRangeSlider, QDoubleSlider
from superqt.utils import signals_blocked

from napari_polypcad.endoscopy.classifier import UNCERTAIN, UNCERTAIN_BAND
from napari_polypcad.endoscopy.outlining.outlines import DEFAULT_SENSITIVITY
from napari_polypcad.endoscopy.reporting.wording import counted
from napari_polypcad.storage.reader_name import remember_reader
from napari_polypcad.widgets.controls import button, check_box, choice, row, text_label
from napari_polypcad.widgets.endoscopy.pacing import at_most_every
from napari_polypcad.widgets.endoscopy.panels.model_panel import ModelPanel
from napari_polypcad.widgets.endoscopy.state.history import History
from napari_polypcad.widgets.endoscopy.state.opening import Opener

_SENSITIVITY_STEP = 0.05
_RETUNE_MS = 60


def _title() -> QLabel:
    label = text_label()
    label.setStyleSheet("font-weight: bold")
    return label


class TuningPanel(QWidget):
    def __init__(self, opener: Opener, history: History) -> None:
        super().__init__()
        self.opener, self.history, self.session, self.library = opener, history, opener.session, opener.library
        self.sensitivity: Any = QDoubleSlider(Qt.Orientation.Horizontal)
        self.band: Any = QDoubleRangeSlider(Qt.Orientation.Horizontal)
        self.sensitivity.setToolTip("Further right, fewer polyps are missed and there are more false marks")
        self.band.setToolTip("Between these probabilities the model says 'uncertain' instead of a class")
        self.sensitivity.setRange(0, 1)
        self.band.setRange(0.01, 0.99)
        self._titles = {slider: _title() for slider in (self.sensitivity, self.band)}
        self.sensitivity_note, self.band_note = text_label(), text_label()
        self.search_again = button(
            "Search this video again", "At this sensitivity. Your labels stay.", self._search_again
        )
        self.defaults = button("Default settings", "Put sensitivity and band back", self._use_defaults)
        self.reader = choice([], "The name under which your labels are stored. Type a new one, and press Enter.")
        self.reader.setEditable(True)
        self.blinded = check_box("Hide other readers' labels", "And the polyps that only they found", self._blind)
        self.models = ModelPanel(opener)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(6, 6, 6, 6)
        layout.setSpacing(4)
        for group in (
            (self._titles[self.sensitivity], self.sensitivity, self.sensitivity_note, self.search_again),
            (self._titles[self.band], self.band, self.band_note, self.defaults),
            (self.models,),
            (row(text_label("Reader"), self.reader, stretch=self.reader), self.blinded),
        ):
            for part in group:
                layout.addWidget(part)
            layout.addSpacing(10)
        layout.addStretch()
        retune_soon = at_most_every(_RETUNE_MS, self._retune, self)
        self._use_defaults()
        for slider in self._titles:
            slider.valueChanged.connect(retune_soon)
        self.reader.textActivated.connect(self.set_reader)
        self.session.changed.connect(self._show)
        self.library.opened.connect(retune_soon)
        opener.remembered.connect(self._list_readers)
        self._list_readers()

    def _use_defaults(self) -> None:
        self.sensitivity.setValue(DEFAULT_SENSITIVITY)
        self.band.setValue(UNCERTAIN_BAND)
        self._show()

    def _chosen(self) -> tuple[float, tuple[float, float]]:
        """The band always holds 0.5, so that the less probable class is never called."""
        low, high = self.band.value()
        steps = round((self.sensitivity.value() - DEFAULT_SENSITIVITY) / _SENSITIVITY_STEP)
        sensitivity = min(max(round(DEFAULT_SENSITIVITY + steps * _SENSITIVITY_STEP, 2), 0), 1)
        return sensitivity, (round(min(low, 0.5), 2), round(max(high, 0.5), 2))

    def _retune(self) -> None:
        sensitivity, band = self._chosen()
        self.library.set_sensitivity(sensitivity)
        if band != self.library.viewpoint.band:
            self.library.set_viewpoint(replace(self.library.viewpoint, band=band))
        self._show()

    def _search_again(self) -> None:
        self.library.search([self.session.position])

    def _show(self) -> None:
        (sensitivity, (low, high)), case = self._chosen(), self.session.case
        self._titles[self.sensitivity].setText(f"Outline sensitivity {sensitivity:.2f}")
        self._titles[self.band].setText(f"Uncertain between p {low:.2f} and {high:.2f}")
        self.defaults.setEnabled((sensitivity, (low, high)) != (DEFAULT_SENSITIVITY, UNCERTAIN_BAND))
        is_stale_clip = bool(case and case.is_clip and not self.library.is_current(self.session.position))
        self.search_again.setVisible(is_stale_clip)
        self.sensitivity_note.setText(self._sensitivity_effect(is_stale_clip))
        calls = [case.call(lesion) for lesion in case.lesions if case.call(lesion)] if case else []
        effect = f"Uncertain here: {calls.count(UNCERTAIN)} of {len(calls)}. " if calls else ""
        self.band_note.setText(effect + "The band moves the word, not the probability.")

    def _sensitivity_effect(self, is_stale_clip: bool) -> str:
        case = self.session.case
        if case is None:
            return ""
        if is_stale_clip:
            searched = f"was searched at {case.search.sensitivity:.2f}" if case.search.done else "is not searched yet"
            return f"This video {searched}, and does not follow the slider by itself."
        if case.source.path in self.library.batch.masks:
            return "This frame's outlines are from your masks, so they do not follow the slider."
        if case.review.whole_frames and not case.is_clip:
            return "You corrected all of this frame's outlines, so they do not follow the slider."
        own = " Those that you labelled or drew stay as they are." if case.review.lesions else ""
        return f"The model finds {counted(len(case.search.lesions), 'outline')} here.{own}"

    def _list_readers(self) -> None:
        viewpoint = self.library.viewpoint
        with signals_blocked(self.blinded):
            self.blinded.setChecked(viewpoint.blinded)
        names = sorted({*self.opener.readers, viewpoint.reader})
        if not self.reader.hasFocus():
            self.reader.clear()
            self.reader.addItems(names)
            self.reader.setCurrentIndex(names.index(viewpoint.reader))

    def set_reader(self, name: str) -> None:
        """The steps of the reader before can no longer be undone, or they would count as the new one's."""
        if (name := " ".join(name.split())) and name != self.library.viewpoint.reader:
            self.opener.settle()
            self.history.forget()
            self.opener.readers.append(self.library.viewpoint.reader)
            self.library.set_viewpoint(replace(self.library.viewpoint, reader=name))
            self.opener.files.submit(lambda: remember_reader(name))
        self.setFocus()
        self._list_readers()

    def _blind(self, blinded: bool) -> None:
        self.library.set_viewpoint(replace(self.library.viewpoint, blinded=blinded))
        self.opener.change_preferences(lambda preferences: replace(preferences, blinded=blinded))
