"""A whole clip: one class for each polyp, from its best views."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from napari_polypcad.endoscopy.analysis import NO_POLYP, Models
from napari_polypcad.endoscopy.classifier import Prediction, pooled
from napari_polypcad.endoscopy.clips import Clip
from napari_polypcad.endoscopy.outlining.outlines import SURE_CONFIDENCE
from napari_polypcad.endoscopy.outlining.quality import COLOUR_FLAWS, Flaw, find_flaw
from napari_polypcad.endoscopy.video.camera import Camera, Pose, thumbnail
from napari_polypcad.endoscopy.video.joining import Chain, Joiner
from napari_polypcad.endoscopy.video.tracking import Look, Sighting, Tracker
from napari_polypcad.endoscopy.video.views import has_leaked, second_look, view_merit
from napari_polypcad.endoscopy.view.crop import cut_crop
from napari_polypcad.endoscopy.view.field import View, find_view
from napari_polypcad.endoscopy.view.region import Region
from napari_polypcad.parallel.threads import ordered_map
from napari_polypcad.progress import Progress, silent

_BEST_VIEWS = 5
_FAINTER_MARKS = 0.3  # added to the sensitivity: persistence and the second look weed out more than one frame can
_GLIMPSE_FRAMES, _GLIMPSE_S = 3, 0.3  # a mark counts once it is seen this often and for this long in all
_CHECKED_EVERY = 12  # searched frames; within a scene, a picture does not stop being endoscopy any sooner
_SEARCHABLE = (None, *COLOUR_FLAWS)
_STRETCH_S = 10.0  # of video, at least


@dataclass(frozen=True)
class Track:
    """One lesion, wherever it was seen in a clip."""

    number: int
    sightings: tuple[Sighting, ...]
    """In the order of time, at most one a frame."""
    best_views: tuple[int, ...]
    """The indices of the frames that it is classified from, the best first."""
    prediction: Prediction | None
    brief: bool
    """Seen in so few frames that it is more likely a false mark. It is listed, without a class."""
    doubtful: bool = False
    """It lasts, but at a second look may well be no polyp. It is listed, without a class."""


@dataclass(frozen=True, eq=False)
class ClipAnalysis:
    tracks: tuple[Track, ...]
    """Those that count come first, each kind in the order of time."""
    flaws: dict[int, Flaw | None]
    """For each frame that was looked at."""
    notes: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Stretch:
    """A part of a clip that is finished: no lesion in it goes on in the next."""

    tracks: list[Track]
    """Not numbered yet."""
    flaws: dict[int, Flaw | None]
    is_last: bool = False


def _looks(view: View, index: int, seconds: float, models: Models) -> Iterator[Look]:
    lenient = replace(models, sensitivity=models.sensitivity + _FAINTER_MARKS)
    for outline in lenient.outlines(view, thorough=False):
        if region := Region.from_view(view, outline.mask):
            merit = view_merit(view, outline.mask) * outline.confidence**2
            yield Look(Sighting(index, seconds, region, outline.confidence, merit), view, outline.mask)


def _searched(
    clip: Clip, models: Models, start: int, every: int
) -> Iterator[tuple[int, Flaw | None, Pose, list[Look]]]:
    """Each frame's index, flaw, pose and marks."""

    def search(frame: tuple[int, np.ndarray]) -> tuple[int, View, Flaw | None, np.ndarray | None, list[Look]]:
        index, view = frame[0], find_view(frame[1])
        flaw = find_flaw(view, known_endoscopy=True)
        looks = list(_looks(view, index, float(clip.seconds[index]), models)) if flaw in _SEARCHABLE else []
        return index, view, flaw, None if flaw is Flaw.DARK else thumbnail(view), looks

    camera, checked, foreign = Camera(), None, False
    for index, view, flaw, picture, looks in ordered_map(search, clip.frames(start, every)):
        pose = camera.see(picture, view.box)
        stretch = pose.scene, index // (_CHECKED_EVERY * every)
        if flaw in _SEARCHABLE and (foreign or checked != stretch):
            checked, foreign = stretch, find_flaw(view) is Flaw.FOREIGN
        yield (index, Flaw.FOREIGN, pose, []) if foreign and flaw in _SEARCHABLE else (index, flaw, pose, looks)


def _fewest_sightings(seconds: np.ndarray, every: int) -> int:
    """How often a mark must be seen to count. A clip that is too short for the rule must show it half the time."""
    searched = seconds[::every]
    interval = float(np.median(np.diff(searched))) if len(searched) > 1 else 0
    usual = max(_GLIMPSE_FRAMES, math.ceil(_GLIMPSE_S / interval) if interval > 0 else 0)
    return min(usual, math.ceil(len(searched) / 2))


def _track(chain: Chain, flaws: dict[int, Flaw | None], models: Models, fewest: int) -> Track:
    sightings = tuple(chain.seen[index] for index in sorted(chain.seen))
    whole = [look for look in chain.looks if not has_leaked(look, sightings)]
    looks = (whole or chain.looks)[:_BEST_VIEWS]
    brief = len(sightings) < fewest
    doubtful = not brief and second_look(looks, sightings, models) < SURE_CONFIDENCE
    sound = [] if brief or doubtful else [look for look in looks if flaws[look.sighting.index] is None]
    prediction = pooled([models.classifier.predict(cut_crop(look.view, look.mask)) for look in sound])
    return Track(0, sightings, tuple(look.sighting.index for look in looks), prediction, brief, doubtful)


def clip_notes(clip: Clip, flaws: Mapping[int, Flaw | None], every: int, *, has_tracks: bool) -> tuple[str, ...]:
    notes = []
    if (lost := len(range(0, clip.promised_frames, every)) - len(flaws)) > 0:
        notes.append(f"{lost} frames are damaged or missing, and were not searched.")
    if every > 1:
        notes.append(f"Only one frame in {every} was searched.")
    for flaw, count in Counter(filter(None, flaws.values())).items():
        outcome = "give no class" if flaw in COLOUR_FLAWS else "were skipped"
        notes.append(f"{count} of {len(flaws)} frames {outcome}: each {flaw.value}.")
    if not has_tracks and set(_SEARCHABLE) & set(flaws.values()):
        notes.append(NO_POLYP)
    return tuple(notes)


def _last_gap(tracks: list[Track], before: int) -> int:
    """The last frame up to `before` that no track runs into from the frames before it."""
    for track in sorted(tracks, key=lambda track: -track.sightings[-1].index):
        if track.sightings[-1].index >= before:
            before = min(before, track.sightings[0].index)
    return before


def search_stretches(
    clip: Clip, models: Models, *, start: int = 0, every: int = 1, progress: Progress = silent
) -> Iterator[Stretch]:
    """The clip from frame `start` on, stretch by stretch. A search that is stopped can go on after any of them."""
    seconds, fewest = clip.seconds, _fewest_sightings(clip.seconds, every)
    tracker, joiner, tracks = Tracker(), Joiner(), list[Track]()
    flaws: dict[int, Flaw | None] = {}
    for index, flaw, pose, looks in _searched(clip, models, start, every):
        progress("Searching the video", index / len(seconds))
        flaws[index] = flaw
        for trail in tracker.close(seconds[index], pose):
            joiner.add(trail)
        tracker.follow(looks, pose)
        followed_since = min([index, *(trail.sightings[0].index for trail in tracker.open)])
        tracks += [_track(chain, flaws, models, fewest) for chain in joiner.close_before(seconds[followed_since])]
        gap = _last_gap(tracks, min([followed_since, *(min(chain.seen) for chain in joiner.open)]))
        if seconds[gap] - seconds[start] >= _STRETCH_S:
            finished = [track for track in tracks if track.sightings[0].index < gap]
            yield Stretch(finished, {at: flaws.pop(at) for at in list(flaws) if at < gap})
            tracks, start = [track for track in tracks if track.sightings[0].index >= gap], gap
    for trail in tracker.open:
        joiner.add(trail)
    yield Stretch(tracks + [_track(chain, flaws, models, fewest) for chain in joiner.open], flaws, is_last=True)


def analyse_clip(
    clip: Clip, *, models: Models | None = None, every: int = 1, progress: Progress = silent
) -> ClipAnalysis:
    """Find the lesions of a clip, and give each one class.

    The quick network outlines each frame. Marks are followed by their place and the camera's motion, and their trails
    are joined by their looks. A lesion that lasts gets a second look by the careful network, and then its class.

    Parameters
    ----------
    clip : Clip
        Such as a `Video`. Pixels are kept only for the best views of the last few seconds' lesions.
    models : Models, optional
        By default the shipped ones.
    every : int
        Search one frame in this many.
    progress : callable
        Called with a stage's name and the fraction done; it may raise `Cancelled`.

    Returns
    -------
    analysis : ClipAnalysis
    """
    stretches = list(search_stretches(clip, models or Models(), every=every, progress=progress))
    tracks = [track for stretch in stretches for track in stretch.tracks]
    flaws = {index: flaw for stretch in stretches for index, flaw in stretch.flaws.items()}
    tracks.sort(key=lambda track: (track.brief, track.doubtful, track.sightings[0].index))
    numbered = tuple(replace(track, number=number) for number, track in enumerate(tracks, 1))
    return ClipAnalysis(numbered, flaws, clip_notes(clip, flaws, every, has_tracks=bool(tracks)))
