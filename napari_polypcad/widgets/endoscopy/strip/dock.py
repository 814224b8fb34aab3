"""What lies under the picture: a clip's controls and timeline, and the thumbnails."""

from functools import partial

from qtpy.QtWidgets import QLabel, QSizePolicy, QVBoxLayout, QWidget

from napari_polypcad.endoscopy.clips import Clip
from napari_polypcad.endoscopy.reporting.wording import caption, clock
from napari_polypcad.widgets.controls import button, choice, column, row, text_label
from napari_polypcad.widgets.endoscopy.pacing import at_most_every
from napari_polypcad.widgets.endoscopy.panels.source_bar import menu_button
from napari_polypcad.widgets.endoscopy.state.outlining import Outlining
from napari_polypcad.widgets.endoscopy.state.player import SPEEDS, Player
from napari_polypcad.widgets.endoscopy.strip.filmstrip import DISAGREED, DONE, Filmstrip
from napari_polypcad.widgets.endoscopy.strip.timeline import Timeline

_COUNT_MS = 150
_MERGE_CHOICES = 12  # the lesions nearest in time


class Strip(QWidget):
    def __init__(self, player: Player, outlining: Outlining) -> None:
        super().__init__()
        self.player, self.outlining, self.session = player, outlining, player.session
        session = self.session
        self.timeline, self.filmstrip, self.progress, self.time = (
            Timeline(session),
            Filmstrip(session),
            text_label(),
            QLabel(),
        )
        self.progress.setFixedSize(130, self.filmstrip.height())
        self.time.setSizePolicy(
            QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred
        )  # or each frame would lay all out
        self.play = button("Play", "Play or pause (Space). Shift+Left and Shift+Right skip a second.", player.toggle)
        self.play.setFixedWidth(56)
        self.speed = choice([f"{speed:g}×" for speed in SPEEDS], "How fast the video plays")
        self.speed.setMinimumContentsLength(2)
        self.speed.setCurrentIndex(SPEEDS.index(1))
        self.speed.currentIndexChanged.connect(lambda line: player.set_speed(SPEEDS[line]))
        self.merge, self.merge_menu = menu_button("Merge", "Make this polyp one with another; M takes the one before")
        self.track_buttons = (
            button("Key frame", "Show and classify this polyp by this frame (K)", outlining.choose_key_frame),
            button("Split", "From this frame on it is another polyp (S)", outlining.split),
            self.merge,
            button("Follow", "Follow this outline into the frames that lack it", outlining.follow),
        )
        stepping = (
            button("◀ Polyp", "The polyp before (Up)", partial(session.step_lesion, -1)),
            button("Polyp ▶", "The next polyp (Down)", partial(session.step_lesion, 1)),
        )
        zooming = (
            button("−", "Show more of the video (−)", partial(self.timeline.zoom, -1)),
            button("+", "Zoom the timeline (+)", partial(self.timeline.zoom, 1)),
        )
        controls = row(self.play, self.speed, *stepping, self.time, *self.track_buttons, *zooming, stretch=self.time)
        self.video, self.files = (
            column(controls, self.timeline),
            row(self.progress, self.filmstrip, stretch=self.filmstrip),
        )
        layout = QVBoxLayout(self)
        layout.setContentsMargins(4, 0, 4, 2)
        layout.setSpacing(4)
        layout.addWidget(self.video)
        layout.addWidget(self.files)
        count_soon = at_most_every(_COUNT_MS, self._count, self)
        self.merge_menu.aboutToShow.connect(self._offer_merges)
        player.toggled.connect(lambda: self.play.setText("Pause" if player.playing else "Play"))
        session.moved.connect(self._show_place)
        session.changed.connect(self._show_selection)
        for signal in (session.library.changed, session.library.retuned):
            signal.connect(count_soon)

    @property
    def has_content(self) -> bool:
        return isinstance(self.session.source, Clip) or len(self.session.library.batch.sources) > 1

    def _show_place(self) -> None:
        session, seconds = self.session, self.session.seconds
        shown = (isinstance(session.source, Clip), len(session.library.batch.sources) > 1)
        if shown != (not self.video.isHidden(), not self.files.isHidden()) or self.minimumHeight() == 0:
            self.video.setVisible(shown[0])
            self.files.setVisible(shown[1])
            self.setFixedHeight(self.sizeHint().height())
        place = (
            f"{clock(seconds[session.index])} of {clock(seconds[-1])}, frame {session.index}" if len(seconds) else ""
        )
        self.time.setText(f"  {place}")

    def _show_selection(self) -> None:
        for control in self.track_buttons:
            control.setEnabled(self.session.lesion is not None)

    def _count(self) -> None:
        library = self.session.library
        statuses = [self.filmstrip.files.status(position) for position in library.cases]
        differing = statuses.count(DISAGREED)
        done = f"{statuses.count(DONE) + differing} of {len(library.batch.sources)} reviewed"
        done += f" by {library.viewpoint.reader}"
        self.progress.setText(done + (f"\n≠ model: {differing}" if differing else ""))

    def _offer_merges(self) -> None:
        session, case, lesion = self.session, self.session.case, self.session.lesion
        self.merge_menu.clear()
        if case and lesion:
            others = [each for each in case.lesions if each is not lesion]
            nearest = sorted(others, key=lambda each: abs(each.key_index - lesion.key_index))[:_MERGE_CHOICES]
            for other in sorted(nearest, key=lambda each: each.span):
                words = f"With {caption(case, other)}, from {clock(session.seconds[other.span[0]])}"
                self.merge_menu.addAction(words, partial(self.outlining.merge, other.number))
