"""Following one outline through a clip by its looks, also where the network sees no polyp."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import takewhile

import numpy as np
from PIL import Image
from scipy import ndimage
from skimage.feature import match_template

from napari_polypcad.endoscopy.analysis import Models
from napari_polypcad.endoscopy.clips import Clip
from napari_polypcad.endoscopy.video.tracking import Sighting
from napari_polypcad.endoscopy.video.views import view_merit
from napari_polypcad.endoscopy.view.crop import measurable_mask
from napari_polypcad.endoscopy.view.field import find_view, resize_mask
from napari_polypcad.endoscopy.view.region import Region, overlap
from napari_polypcad.progress import Progress, silent

_TEMPLATE_PX, _WINDOW_PX = 48, 112
_CONTEXT = 1.5  # the template's side over the polyp's: a flat polyp is held by the vessels round it
_LEAST_SIDE = 0.12  # of the frame's height
_ZOOMS = (1.0, 0.95, 1.05)
_ALIKE = 0.55  # the least correlation; unrelated mucosa reaches about 0.4 somewhere in the window
_MEMORY = 0.7  # how much of the template each new frame leaves as it was
_PATIENCE_S = 0.5
_SAME_OUTLINE = 0.5  # the overlap from which the network's outline is taken for the followed one
_BRIGHTEST = 220  # glare moves with the lamp, not with the tissue
_CHUNK_FRAMES = 25


def _detail(picture: Image.Image, centre: np.ndarray, side: float, size: int) -> np.ndarray:
    """A square about the (row, column) `centre` at `size` pixels, without its shading."""
    top, left = np.rint(centre - side / 2).astype(int).tolist()
    square = picture.crop((left, top, left + round(side), top + round(side)))
    grey = np.minimum(np.asarray(square.resize((size, size), Image.Resampling.BILINEAR), np.float32), _BRIGHTEST)
    return grey - ndimage.gaussian_filter(grey, _TEMPLATE_PX / 8)


def _green(frame: np.ndarray) -> Image.Image:
    return Image.fromarray(frame).getchannel("G")  # where vessels and pits show best


class _Follower:
    def __init__(self, frame: np.ndarray, region: Region) -> None:
        self.restart(frame, region)

    def restart(self, frame: np.ndarray, region: Region) -> None:
        self.shape, self.zoom = region.pixels, 1.0
        self.centre = np.reshape(region.box, (2, 2)).mean(axis=0)
        self.side = max(_CONTEXT * np.sqrt(self.shape.size), _LEAST_SIDE * len(frame))
        self.template = _detail(_green(frame), self.centre, self.side, _TEMPLATE_PX)

    def find(self, frame: np.ndarray) -> Region | None:
        """Where the outline lies in the next frame, by normalised cross-correlation (Lewis 1995)."""
        picture, sides = _green(frame), [self.side * self.zoom * change for change in _ZOOMS]
        windows = [_detail(picture, self.centre, side * _WINDOW_PX / _TEMPLATE_PX, _WINDOW_PX) for side in sides]
        likeness = np.array([match_template(window, self.template) for window in windows])
        if likeness.max() < _ALIKE:
            return None
        best, *place = np.unravel_index(likeness.argmax(), likeness.shape)
        self.centre = self.centre + (np.array(place) - (_WINDOW_PX - _TEMPLATE_PX) / 2) * sides[best] / _TEMPLATE_PX
        self.zoom *= _ZOOMS[best]
        seen = _detail(picture, self.centre, sides[best], _TEMPLATE_PX)
        self.template = _MEMORY * self.template + (1 - _MEMORY) * seen
        size = np.ceil(self.zoom * np.array(self.shape.shape)).astype(int)
        top, left = np.rint(self.centre - size / 2).astype(int).tolist()
        return Region.placed(resize_mask(self.shape, tuple(size)), (top, left), frame.shape)


def _backwards(clip: Clip, before: int) -> Iterator[tuple[int, np.ndarray]]:
    for stop in range(before, 0, -_CHUNK_FRAMES):
        with closing(clip.frames(max(stop - _CHUNK_FRAMES, 0))) as frames:  # type: ignore[type-var]
            chunk = list(takewhile(lambda frame, stop=stop: frame[0] < stop, frames))  # type: ignore[misc]
        yield from reversed(chunk)


def _follow(
    clip: Clip, first: Sighting, start: np.ndarray, frames: Iterable[tuple[int, np.ndarray]], models: Models
) -> Iterator[Sighting]:
    follower, last = _Follower(start, first.region), first
    for index, frame in frames:
        seconds = float(clip.seconds[index])
        region, view = follower.find(frame), find_view(frame)
        if region is not None:
            for outline in models.outlines(view, thorough=False):
                drawn = Region.from_view(view, outline.mask)
                if drawn and overlap(drawn.box, region.box) > _SAME_OUTLINE:
                    follower.restart(frame, region := drawn)
                    break
        mask = None if region is None else measurable_mask(view, region.mask(frame.shape))
        if region is not None and mask is not None:
            yield (last := Sighting(index, seconds, region, merit=view_merit(view, mask)))
        elif abs(seconds - last.seconds) > _PATIENCE_S:
            return


def follow_polyp(
    clip: Clip, index: int, region: Region, models: Models, progress: Progress = silent
) -> tuple[Sighting, ...]:
    """Follow an outline forwards and backwards, until it has been lost for half a second.

    Parameters
    ----------
    clip : Clip
    index : int
        The frame in which the outline was drawn.
    region : Region
        The outline. Where the network draws nearly the same one, its outline is taken over.
    models : Models

    Returns
    -------
    sightings : tuple of Sighting
        In the order of time, with the given frame's among them.
    """
    start = clip.read(index)
    mask = measurable_mask(view := find_view(start), region.mask(start.shape))
    first = Sighting(index, float(clip.seconds[index]), region, merit=0 if mask is None else view_merit(view, mask))
    sightings = [first]
    later = clip.frames(index + 1) if index + 1 < len(clip.seconds) else ()
    for frames in (later, _backwards(clip, index)):
        for sighting in _follow(clip, first, start, frames, models):
            sightings.append(sighting)
            progress("Following the polyp", len(sightings) / len(clip.seconds))
    return tuple(sorted(sightings, key=lambda sighting: sighting.index))
