"""A whole clip: one class for each polyp, from its best views."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace

import numpy as np

from napari_polypcad.endoscopy.analysis import NO_POLYP, Models
from napari_polypcad.endoscopy.classifier import Prediction, pooled
from napari_polypcad.endoscopy.clips import Clip
from napari_polypcad.endoscopy.outlining.outlines import Outline
from napari_polypcad.endoscopy.outlining.quality import Flaw, find_flaw
from napari_polypcad.endoscopy.video.tracking import LONGEST_GAP_S, Sighting, Tracker, Trail
from napari_polypcad.endoscopy.video.views import view_merit
from napari_polypcad.endoscopy.view.crop import cut_crop
from napari_polypcad.endoscopy.view.field import View, find_view
from napari_polypcad.endoscopy.view.region import Region
from napari_polypcad.parallel.threads import ordered_map
from napari_polypcad.progress import Progress, silent

_BEST_VIEWS = 5
_GLIMPSE_FRAMES, _GLIMPSE_S = 3, 0.15


@dataclass(frozen=True)
class Track:
    number: int
    sightings: tuple[Sighting, ...]
    best_views: tuple[int, ...]
    """The indices of the frames that it is classified from, the best first."""
    prediction: Prediction | None
    brief: bool
    """Seen in so few frames that it is more likely a false mark. It is listed, without a class."""
    doubtful: bool = False
    """It lasts, but may well be no polyp. It is listed, without a class."""

    def outline_at(self, index: int, outlines: np.ndarray) -> int | None:
        """Which of that frame's numbered outlines this polyp is: 0 if none, and None if it was not seen there."""
        if not self.sightings[0].index <= index <= self.sightings[-1].index:
            return None
        for row0, column0, row1, column1 in (seen.box for seen in self.sightings if seen.index == index):
            under = outlines[row0:row1, column0:column1]
            return int(np.bincount(under[under > 0], minlength=1).argmax())
        return None


@dataclass(frozen=True, eq=False)
class ClipAnalysis:
    tracks: tuple[Track, ...]
    flaws: dict[int, Flaw | None]
    """For each frame that was looked at."""
    notes: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class _Look:
    sighting: Sighting
    view: View
    mask: np.ndarray
    merit: float


def _look(view: View, outline: Outline, index: int, seconds: float) -> _Look:
    merit = view_merit(view, outline.mask) * outline.confidence**4
    region = Region.from_view(view, outline.mask) or Region.of(np.ones((1, 1), bool))
    return _Look(Sighting(index, seconds, region, outline.confidence, merit), view, outline.mask, merit)


def _track(trail: Trail, looks: list[_Look], flaws: dict[int, Flaw | None], models: Models, short: bool) -> Track:
    seen = trail.sightings
    brief = not short and (len(seen) < _GLIMPSE_FRAMES or seen[-1].seconds - seen[0].seconds < _GLIMPSE_S)
    sound = [] if brief else [look for look in looks if flaws[look.sighting.index] is None]
    views = [models.classifier.predict(cut_crop(look.view, look.mask)) for look in sound]
    prediction = pooled(views)
    return Track(0, tuple(seen), tuple(look.sighting.index for look in looks), prediction, brief)


def _notes(clip: Clip, flaws: dict[int, Flaw | None], every: int, tracks: list[Track]) -> tuple[str, ...]:
    notes = []
    if (lost := len(range(0, clip.promised_frames, every)) - len(flaws)) > 0:
        notes.append(f"{lost} frames are damaged or missing, and were not searched.")
    if every > 1:
        notes.append(f"Only one frame in {every} was searched.")
    for flaw, count in Counter(filter(None, flaws.values())).items():
        outcome = "give no class" if flaw is Flaw.GREY else "were skipped"
        notes.append(f"{count} of {len(flaws)} frames {outcome}: each {flaw.value}.")
    if not tracks and {None, Flaw.GREY} & set(flaws.values()):
        notes.append(NO_POLYP)
    return tuple(notes)


def analyse_clip(
    clip: Clip, *, models: Models | None = None, every: int = 1, progress: Progress = silent
) -> ClipAnalysis:
    """Search one frame in `every`. Pixels are kept only for the best views of the polyps now in sight."""
    chosen, seconds = models or Models(), clip.seconds
    short = len(seconds) < 2 * _GLIMPSE_FRAMES * every

    def search(frame: tuple[int, np.ndarray]) -> tuple[int, Flaw | None, list[_Look]]:
        index, view = frame[0], find_view(frame[1])
        flaw = find_flaw(view)
        outlines = chosen.outlines(view, thorough=False) if flaw in (None, Flaw.GREY) else []
        return index, flaw, [_look(view, outline, index, float(seconds[index])) for outline in outlines]

    tracker, tracks = Tracker(), []
    flaws: dict[int, Flaw | None] = {}
    best: dict[Trail, list[_Look]] = defaultdict(list)
    before = 0.0
    for index, flaw, looks in ordered_map(search, clip.frames(every=every)):
        progress("Searching the video", index / len(seconds))
        flaws[index] = flaw
        # However sparse the frames, a polyp may be followed from one to the next.
        lost = tracker.close_before(min(seconds[index], before + LONGEST_GAP_S / 2))
        tracks += [_track(trail, best.pop(trail), flaws, chosen, short) for trail in lost]
        for trail, look in zip(tracker.follow([look.sighting for look in looks]), looks, strict=True):
            best[trail] = sorted([*best[trail], look], key=lambda look: -look.merit)[:_BEST_VIEWS]
        before = seconds[index]
    tracks += [_track(trail, best[trail], flaws, chosen, short) for trail in tracker.open]
    tracks.sort(key=lambda track: (track.brief, track.sightings[0].index))
    numbered = tuple(replace(track, number=number) for number, track in enumerate(tracks, 1))
    return ClipAnalysis(numbered, flaws, _notes(clip, flaws, every, tracks))
