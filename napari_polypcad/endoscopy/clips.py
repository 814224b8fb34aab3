"""Video, decoded a frame at a time."""

import hashlib
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import dropwhile
from pathlib import Path
from typing import BinaryIO, NamedTuple, cast

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from av.video.stream import VideoStream

from napari_polypcad.endoscopy.pictures import check_size
from napari_polypcad.endoscopy.view.field import resize
from napari_polypcad.errors import InputError

VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".3gp", ".avi", ".mkv", ".webm", ".wmv", ".asf", ".flv", ".mxf", ".ogv", ".dv"),
    *(".mpg", ".mpeg", ".m2v", ".vob", ".ts", ".m2t", ".mts", ".m2ts", ".h264", ".h265", ".hevc"),
)
MAX_FRAMES = 2_000_000
USUAL_RATE = 25.0

# Playlists are left out: one with a video's extension would open other files or addresses.
_CONTAINERS = "mov,avi,matroska,mpeg,mpegts,mpegvideo,asf,h264,hevc,flv,mxf,ogg,dv"
_BROADCAST_CONTAINERS = ("mpeg", "mpegts")
"""Their clock may start anew at any packet, and they can be entered at any byte."""
_LONGEST_PAUSE_S = 60.0  # in a broadcast container, a longer jump is a new clock
_FINGERPRINT_BYTES = 1 << 20
_JUMPS = 3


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


class _Keyframe(NamedTuple):
    number: int
    """Among the stream's packets."""
    stamp: float
    """As in the file."""
    checksum: int
    byte: float
    """NaN if the container does not say."""

    def is_packet(self, packet: av.Packet) -> bool:
        return (np.isnan(self.byte) or packet.pos == self.byte) and zlib.crc32(packet) == self.checksum


@dataclass(frozen=True)
class _Timing:
    stream: int
    stamps: np.ndarray
    """Of the frames that are shown, ascending, on one clock."""
    restamped: np.ndarray | None
    """Each packet's presentation and decoding time on that clock, if the file's own clock jumps."""
    keyframes: dict[float, _Keyframe]
    """By their stamp on that clock."""
    by_decoding_order: bool
    """AVI stores no presentation times, so there a frame is known by the packet that releases it."""
    delay: int
    """The packets that come before the first frame is released."""
    seconds: np.ndarray
    promised: int

    def is_known_keyframe(self, packet: av.Packet) -> bool:
        """After a jump, some containers guess the first stamps wrongly."""
        stamp = packet.dts if self.by_decoding_order else packet.pts
        return stamp in self.keyframes and self.keyframes[stamp].checksum == zlib.crc32(packet)


def _demuxed(container: InputContainer, *streams: int) -> Iterator[av.Packet]:
    with suppress(IndexError):  # PyAV's, on finding at the end that a track began in the middle of the file
        yield from container.demux(*streams)


def _packets(container: InputContainer, name: str) -> tuple[VideoStream, np.ndarray]:
    """The video track, and a row for each of its packets. Cover pictures and previews are tracks too."""
    streams = [stream for stream in container.streams.video if stream.codec_context is not None]
    if not streams:
        raise InputError(f"{name} holds no video in an encoding that can be read.")
    rows: dict[int, list[tuple[float | None, ...]]] = {stream.index: [] for stream in streams}
    for packet in _demuxed(container, *rows):
        own = rows[packet.stream_index]
        if packet.size:
            checksum = zlib.crc32(packet) if packet.is_keyframe else -1
            own.append((packet.pts, packet.dts, checksum, packet.is_discard, packet.pos))
        if len(own) > MAX_FRAMES:
            raise InputError(f"{name} has more than the limit of {MAX_FRAMES:,} frames.")

    def merit(stream: VideoStream) -> tuple[bool, int]:
        count = len(rows[stream.index])
        return count > 1, count * stream.codec_context.width * stream.codec_context.height

    video = max(streams, key=merit)
    check_size(name, video.codec_context.height, video.codec_context.width)
    if video.disposition & Disposition.attached_pic:
        raise InputError(f"{name} holds a cover picture, but no video.")
    return video, np.array(rows[video.index], float).reshape(-1, 5)


def _clock_offsets(stamps: np.ndarray, jumps: np.ndarray, frame_ticks: float) -> np.ndarray:
    """What to add to each packet's stamps so that after each jump the clock goes on from where it was."""
    offsets, end = np.zeros(len(stamps)), None
    for stretch in np.split(np.arange(len(stamps)), np.flatnonzero(jumps) + 1):
        offsets[stretch] = 0 if end is None else round(end + frame_ticks - stamps[stretch].min())
        end = stamps[stretch].max() + offsets[stretch[0]]
    return offsets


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
    """A video file, such as `Video(Path("exam.mp4"))`.

    Frames are counted from 0 in the order in which they are shown. They come upright, with square pixels and
    without interlacing. Of several video tracks the one with the most to see is read.
    """

    def _payload(self, file: BinaryIO) -> BinaryIO:
        return file

    @contextmanager
    def _opened(self) -> Iterator[InputContainer]:
        options = {"format_whitelist": _CONTAINERS}
        try:
            with (
                self.path.open("rb") as file,
                av.open(self._payload(file), "r", options=options) as container,
            ):
                yield container
        except av.FFmpegError as error:
            raise InputError(f"{self.path.name} is damaged, cut short or no video.") from error
        except OSError as error:
            raise InputError(f"{self.path.name} cannot be read: {error.strerror}.") from error

    def _first_frame(self, stream: int) -> av.VideoFrame:
        with self._opened() as container:
            first = next(_decoded(_demuxed(container, stream)), None)
        if first is None:
            raise InputError(f"No frame of {self.path.name} can be decoded.")
        return first

    @cached_property
    def _timing(self) -> _Timing:
        with self._opened() as container:
            video, packets = _packets(container, self.path.name)
            presented, decoded, checksums, hidden, places = packets.T
            stream, kind, promised = video.index, container.format.name, video.frames - int(hidden.sum())
            tick, rate = float(video.time_base or 0), float(video.guessed_rate or USUAL_RATE)
        first = self._first_frame(stream)
        is_misstamped = np.isnan(presented) | (np.abs(presented - decoded) * tick > _LONGEST_PAUSE_S)
        by_decoding_order = kind == "avi" or bool(is_misstamped.any())
        own_stamps = decoded if by_decoding_order else presented
        if np.isnan(own_stamps).any() or not tick or hidden.all():  # a bare stream: it can only be counted through
            return _Timing(stream, np.empty(0), None, {}, True, 0, np.arange(len(packets)) / rate, promised)

        # Recordings that were joined end to end each bring their own clock.
        if kind in _BROADCAST_CONTAINERS:
            jumps = (np.diff(decoded) < 0) | (np.abs(np.diff(own_stamps)) * tick > _LONGEST_PAUSE_S)
        else:
            jumps = (checksums[1:] >= 0) & (np.diff(own_stamps) < 0) & ~(np.diff(decoded) > 0)
        offsets = _clock_offsets(own_stamps, jumps, 1 / (rate * tick))
        restamped = packets[:, :2] + offsets[:, None] if jumps.any() else None
        stamps = own_stamps + offsets
        keyframes = {
            stamps[number]: _Keyframe(number, own_stamps[number], int(checksums[number]), places[number])
            for number in np.flatnonzero(checksums >= 0).tolist()
        }
        shown = np.sort(stamps[hidden == 0])
        delay = int(np.searchsorted(shown, first.dts or 0)) if by_decoding_order else 0
        if by_decoding_order:  # AVI counts the empty packets that stand for repeated frames
            promised -= round((shown[-1] - shown[0]) * tick * rate) + 1 - len(shown)
        return _Timing(
            stream, shown, restamped, keyframes, by_decoding_order, delay, (shown - shown[0]) * tick, promised
        )

    @property
    def seconds(self) -> np.ndarray:
        return self._timing.seconds

    @property
    def promised_frames(self) -> int:
        return max(self._timing.promised, len(self.seconds))

    def _packets_from(self, container: InputContainer, keyframe: _Keyframe | None) -> Iterator[av.Packet]:
        """From the first known keyframe after a jump to this one, with their stamps on one clock."""
        timing = self._timing
        packets: Iterator[av.Packet] = _demuxed(container, timing.stream)
        if timing.restamped is None:
            if keyframe is not None:
                container.seek(int(keyframe.stamp), stream=container.streams[timing.stream])
                packets = dropwhile(lambda packet: not timing.is_known_keyframe(packet), packets)
            yield from packets
            return
        number = 0
        if keyframe is not None:  # its stamp may occur twice in the file, so it is found by its place
            if container.format.name in _BROADCAST_CONTAINERS and np.isfinite(keyframe.byte):
                container.seek(int(keyframe.byte), unsupported_byte_offset=True)
            packets, number = dropwhile(lambda packet: not keyframe.is_packet(packet), packets), keyframe.number
        for packet in packets:
            if packet.size and number < len(timing.restamped):
                packet.pts, packet.dts = (None if np.isnan(stamp) else int(stamp) for stamp in timing.restamped[number])
                number += 1
            yield packet

    def _numbered(self, packets: Iterable[av.Packet]) -> Iterator[tuple[int, av.VideoFrame]]:
        timing, index = self._timing, -1
        for frame in _decoded(packets):
            stamp = frame.dts if timing.by_decoding_order else frame.pts
            is_stamped = stamp is not None and len(timing.stamps) > 0
            by_stamp = int(np.searchsorted(timing.stamps, stamp or 0)) - timing.delay if is_stamped else 0
            index = max(by_stamp, index + 1)
            if index < len(timing.seconds):
                yield index, frame

    def frames(self, start: int = 0, every: int = 1) -> Iterator[tuple[int, np.ndarray]]:
        timing = self._timing
        if start >= len(timing.seconds):
            return
        before = sorted(stamp for stamp in timing.keyframes if stamp <= timing.stamps[start])
        # Some containers seek only roughly. Where one lands too late, go further back, at last to the beginning.
        for keyframe in (*(timing.keyframes[stamp] for stamp in before[:0:-1][:_JUMPS]), None):
            with self._opened() as container:
                video = cast(VideoStream, container.streams[timing.stream])
                aspect, landed = float(video.sample_aspect_ratio or 1), keyframe is None
                for index, frame in self._numbered(self._packets_from(container, keyframe)):
                    if not landed and (index > start or not frame.key_frame or frame.dts is None):
                        break
                    landed = True
                    if index >= start and (index - start) % every == 0:
                        check_size(self.path.name, frame.height, round(frame.width * aspect))
                        yield index, _upright(frame, aspect)
                if landed:
                    return
