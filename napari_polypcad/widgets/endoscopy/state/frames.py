"""The pixels of frames near the reader's place, so that a step costs no search through the file."""

from collections import OrderedDict
from collections.abc import Iterator
from threading import Lock

import numpy as np

from napari_polypcad.endoscopy.clips import Clip
from napari_polypcad.endoscopy.sources.finding import Source

_KEPT_BYTES = 200_000_000
_DECODED_ON_THE_WAY = 30  # frames; reading on for so many is quicker than a jump to a keyframe
_STEPS_BACK = 12  # frames decoded for one step back, since video can only be decoded forwards


class FrameCache:
    """Any thread may ask what is `kept`; only one may `read`."""

    def __init__(self) -> None:
        self._frames: OrderedDict[tuple[Source, int], np.ndarray] = OrderedDict()
        self._lock = Lock()
        self._stream: Iterator[tuple[int, np.ndarray]] = iter(())
        self._stream_at: tuple[Source | None, int] = (None, 0)

    def kept(self, source: Source, index: int) -> np.ndarray | None:
        with self._lock:
            return self._frames.get((source, index))

    def keep(self, source: Source, index: int, pixels: np.ndarray) -> None:
        with self._lock:
            self._frames[source, index] = pixels
            while len(self._frames) > 1 and sum(frame.nbytes for frame in self._frames.values()) > _KEPT_BYTES:
                self._frames.popitem(last=False)

    def read(self, source: Source, index: int) -> np.ndarray:
        if (pixels := self.kept(source, index)) is None:
            pixels = self._decode(source, index) if isinstance(source, Clip) else source.read()
            self.keep(source, index, pixels)
        return pixels

    def _decode(self, clip: Clip, index: int) -> np.ndarray:
        streamed, last = self._stream_at
        if streamed != clip or not last < index <= last + _DECODED_ON_THE_WAY:
            is_going_back = self.kept(clip, index + 1) is not None
            self._stream = clip.frames(max(index - _STEPS_BACK, 0) if is_going_back else index)
        self._stream_at = (None, 0)
        for found, pixels in self._stream:
            self.keep(clip, found, pixels)
            if found == index:
                self._stream_at = (clip, index)
                return pixels
            if found > index:
                break
        return clip.read(index)  # which says that it is damaged
