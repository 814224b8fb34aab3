"""Video, decoded a frame at a time."""

import hashlib
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import dropwhile
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np
from av.container import InputContainer

from napari_polypcad.endoscopy.pictures import check_size
from napari_polypcad.endoscopy.view.field import resize
from napari_polypcad.errors import InputError

VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".mts", ".m2ts", ".wmv")
MAX_FRAMES = 2_000_000
USUAL_RATE = 25.0

# Playlists are left out: one with a video's extension would open other files or addresses.
_CONTAINERS = "mov,avi,matroska,mpeg,mpegts,mpegvideo,asf,h264,hevc"
_FINGERPRINT_BYTES = 1 << 20


@dataclass(frozen=True)
class Clip(ABC):
    """Frames in time. Nothing is read until it is asked for, and any thread may ask."""

    path: Path

    @property
    def name(self) -> str:
        return str(self.path)

    @property
    @abstractmethod
    def seconds(self) -> np.ndarray:
        """The time of each frame."""

    @property
    def promised_frames(self) -> int:
        """How many frames the file says that it has."""
        return len(self.seconds)

    @abstractmethod
    def frames(self, start: int = 0, every: int = 1) -> Iterator[tuple[int, np.ndarray]]:
        """Indices and (rows, columns, 3) uint8 pixels, from `start` on. Frames that cannot be decoded are left out."""

    def read(self, index: int) -> np.ndarray:
        with closing(self.frames(index)) as frames:  # type: ignore[type-var]
            found, pixels = next(frames, (None, np.empty(0)))
        if found != index:
            raise InputError(f"Frame {index} of {self.path.name} is damaged or missing.")
        return pixels

    @cached_property
    def fingerprint(self) -> str:
        """The same for a renamed or moved file."""
        size = self.path.stat().st_size
        digest = hashlib.sha256(str(size).encode())
        with self.path.open("rb") as stream:
            for start in (0, size // 2):
                stream.seek(start)
                digest.update(stream.read(_FINGERPRINT_BYTES))
        return digest.hexdigest()


@dataclass(frozen=True)
class _Timing:
    stamps: np.ndarray
    """Of the packets, ascending."""
    keyframes: dict[float, int]
    """The checksum of each by its stamp."""
    by_decoding_order: bool
    """AVI stores no presentation times, so there a frame is known by the packet that releases it."""
    delay: int
    """The packets that come before the first frame is released."""
    seconds: np.ndarray
    promised: int

    def is_known_keyframe(self, packet: av.Packet) -> bool:
        """After a jump, some containers guess the first stamps wrongly."""
        stamp = packet.dts if self.by_decoding_order else packet.pts
        return stamp is not None and self.keyframes.get(stamp) == zlib.crc32(packet)


def _decoded(packets: Iterable[av.Packet]) -> Iterator[av.VideoFrame]:
    for packet in packets:
        try:
            yield from packet.decode()
        except av.InvalidDataError:
            continue


def _upright(frame: av.VideoFrame, pixel_aspect: float) -> np.ndarray:
    pixels = frame.to_ndarray(format="rgb24", width=round(frame.width * pixel_aspect))
    if frame.interlaced_frame:  # its two fields show different moments, and their comb would pass for texture
        pixels = resize(pixels[::2], pixels.shape)
    return np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90)))


@dataclass(frozen=True)
class Video(Clip):
    def _payload(self, file: BinaryIO) -> BinaryIO:
        return file

    @contextmanager
    def _opened(self) -> Iterator[InputContainer]:
        options = {"format_whitelist": _CONTAINERS}
        try:
            with (
                self.path.open("rb") as file,
                av.open(self._payload(file), "r", options=options, metadata_errors="ignore") as container,
            ):
                if not container.streams.video or container.streams.video[0].codec_context is None:
                    raise InputError(f"{self.path.name} holds no video in an encoding that can be read.")
                check_size(self.path.name, container.streams.video[0].height, container.streams.video[0].width)
                yield container
        except av.FFmpegError as error:
            raise InputError(f"{self.path.name} is damaged, cut short or no video.") from error
        except OSError as error:
            raise InputError(f"{self.path.name} cannot be read: {error.strerror}.") from error

    @cached_property
    def _timing(self) -> _Timing:
        with self._opened() as container:
            video, rows = container.streams.video[0], []
            for packet in container.demux(video):
                if packet.size:
                    checksum = zlib.crc32(packet) if packet.is_keyframe else -1
                    rows.append((packet.pts, packet.dts, checksum, packet.is_discard))
                if len(rows) > MAX_FRAMES:
                    raise InputError(f"{self.path.name} has more than the limit of {MAX_FRAMES:,} frames.")
            presented, decoded, checksums, hidden = np.array(rows, float).reshape(-1, 4).T
            by_decoding_order = container.format.name == "avi" or bool(np.isnan(presented).any())
            stamps = decoded if by_decoding_order else presented
            tick, rate = float(video.time_base or 0), float(video.guessed_rate or USUAL_RATE)
            promised = video.frames - int(hidden.sum())
        with self._opened() as container:
            first = next(_decoded(container.demux(video=0)), None)
        if first is None:
            raise InputError(f"No frame of {self.path.name} can be decoded.")
        if np.isnan(stamps).any():  # a bare stream: it can only be counted through
            return _Timing(np.empty(0), {}, True, 0, np.arange(len(stamps)) / rate, promised)
        shown = np.sort(stamps[hidden == 0])
        delay = int(np.searchsorted(shown, first.dts or 0)) if by_decoding_order else 0
        if by_decoding_order:  # AVI counts the empty packets that stand for repeated frames
            promised -= round((shown[-1] - shown[0]) * tick * rate) + 1 - len(shown)
        keyframes = {stamp: int(checksum) for stamp, checksum in zip(stamps, checksums, strict=True) if checksum >= 0}
        return _Timing(shown, keyframes, by_decoding_order, delay, (shown - shown[0]) * tick, promised)

    @property
    def seconds(self) -> np.ndarray:
        return self._timing.seconds

    @property
    def promised_frames(self) -> int:
        return max(self._timing.promised, len(self.seconds))

    def _numbered(self, container: InputContainer, keyframe: float | None) -> Iterator[tuple[int, av.VideoFrame]]:
        timing, index = self._timing, -1
        packets: Iterable[av.Packet] = container.demux(video=0)
        if keyframe is not None:
            container.seek(int(keyframe), stream=container.streams.video[0])
            packets = dropwhile(lambda packet: not timing.is_known_keyframe(packet), packets)
        for frame in _decoded(packets):
            stamp = frame.dts if timing.by_decoding_order else frame.pts
            known = stamp is not None and len(timing.stamps)
            index = max(int(np.searchsorted(timing.stamps, stamp or 0)) - timing.delay if known else 0, index + 1)
            if index < len(timing.seconds):
                yield index, frame

    def frames(self, start: int = 0, every: int = 1) -> Iterator[tuple[int, np.ndarray]]:
        timing = self._timing
        before = sorted(stamp for stamp in timing.keyframes if stamp <= timing.stamps[start])
        # Some containers seek only roughly. Where one lands too late, go further back, at last to the beginning.
        for keyframe in (*before[:0:-1][:3], None):
            with self._opened() as container:
                aspect, landed = float(container.streams.video[0].sample_aspect_ratio or 1), keyframe is None
                for index, frame in self._numbered(container, keyframe):
                    if not landed and (index > start or not frame.key_frame or frame.dts is None):
                        break
                    landed = True
                    if index >= start and (index - start) % every == 0:
                        yield index, _upright(frame, aspect)
                if landed:
                    return
