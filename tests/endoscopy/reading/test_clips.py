import io

import av
import imagecodecs
import numpy as np
import pytest
from pydicom import encaps, uid

from napari_polypcad.endoscopy.sources.generated import write_video
from tests.frames import COUNTING, RGB, number_of, only, write_dicom


def test_multi_frame_dicom_and_a_cut_one(tmp_path):
    path = write_dicom(tmp_path / "a.dcm", np.array(COUNTING), change=lambda data: setattr(data, "FrameTime", 100))
    clip = only(path)
    assert [number_of(frame) for _, frame in clip.frames()] == list(range(45))
    assert (number_of(clip.read(31)), clip.seconds[31]) == (31, pytest.approx(3.1))
    path.write_bytes(path.read_bytes()[: -5 * COUNTING[0].size - 9])
    assert [index for index, _ in only(path).frames()] == list(range(39))


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        *(("a.mp4", "libx264"), ("a.AVI", "libx264"), ("a.avi", "mpeg4"), ("b.avi", "mpeg2video")),
        *(("a.mkv", "libx264"), ("a.mts", "libx264"), ("a.mpg", "mpeg2video"), ("a.wmv", "wmv2")),
        *(("a.ts", "libx264"), ("a.TS", "mpeg2video"), ("a.flv", "libx264"), ("a.vob", "mpeg2video")),
    ],
)
def test_jumping_gives_the_frame_that_playing_does(tmp_path, name, codec):
    write_video(
        tmp_path / name, COUNTING, codec, g="8", bf="0" if codec == "wmv2" else "2", qmax="3", sc_threshold="1000000000"
    )
    clip = only(tmp_path)
    assert [(index, number_of(frame)) for index, frame in clip.frames()] == [(index, index) for index in range(45)]
    assert [number_of(clip.read(index)) for index in range(45)] == list(range(45))
    assert (clip.promised_frames, clip.seconds[25]) == (45, pytest.approx(1))


def test_mpeg_in_dicom(tmp_path):
    write_video(tmp_path / "a.mp4", COUNTING, "libx264", g="8", qmax="3")
    stream = (tmp_path / "a.mp4").read_bytes()

    def wrap(data):
        data.file_meta.TransferSyntaxUID = uid.MPEG4HP41F
        data.PixelData, data.NumberOfFrames = encaps.encapsulate([stream], 3, has_bot=False), 45
        data["PixelData"].is_undefined_length = True

    clip = only(write_dicom(tmp_path / "a.dcm", COUNTING[0], change=wrap))
    assert (len(clip.seconds), number_of(clip.read(37))) == (45, 37)


def test_anamorphic_video_gets_square_pixels(tmp_path):
    with av.open(tmp_path / "a.mp4", "w") as container:
        stream = container.add_stream("libx264", 25, {"x264-params": "sar=2/1"}, width=64, height=48)
        container.mux([*stream.encode(av.VideoFrame.from_ndarray(COUNTING[0], "rgb24")), *stream.encode()])
    assert only(tmp_path).read(0).shape == (48, 128, 3)


def test_a_title_in_a_recorders_own_encoding_does_not_stop_the_video(tmp_path):
    with av.open(path := tmp_path / "a.avi", "w") as container:
        container.metadata["title"] = "Mxller"
        stream = container.add_stream("mpeg4", 25, width=64, height=48)
        container.mux([*stream.encode(av.VideoFrame.from_ndarray(COUNTING[0], "rgb24")), *stream.encode()])
    assert b"Mxller" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"Mxller", "Müller".encode("latin-1")))
    assert only(tmp_path).read(0).shape == (48, 64, 3)


def encoded(frames, container, codec="libx264", first_stamp=0, preview=None):
    with av.open(data := io.BytesIO(), "w", format=container) as file:
        small = None if preview is None else file.add_stream("mjpeg", 25, width=320, height=240, pix_fmt="yuvj420p")
        options = {"g": "5", "bf": "2", "qmax": "3", "sc_threshold": "1000000000"}
        stream = file.add_stream(codec, 25, options, width=64, height=48)
        if small:
            file.mux([*small.encode(av.VideoFrame.from_ndarray(preview, "rgb24")), *small.encode()])
        for number, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts = first_stamp + number
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return data.getvalue()


def assert_counts(clip, numbers):
    assert [(index, number_of(frame)) for index, frame in clip.frames()] == list(enumerate(numbers))
    assert [number_of(clip.read(index)) for index in range(len(numbers))] == list(numbers)
    assert clip.promised_frames == len(numbers)
    np.testing.assert_allclose(clip.seconds, np.arange(len(numbers)) / 25, atol=1e-3)


@pytest.mark.parametrize("first_stamps", [(0, 0, 0), (9000, 0, 5), (0, 90000, 0)])
@pytest.mark.parametrize(
    ("name", "container", "codec"),
    [("a.mts", "mpegts", "libx264"), ("a.ts", "mpegts", "mpeg2video"), ("a.mpg", "mpeg", "mpeg2video")],
)
def test_recordings_that_were_joined_play_on_one_clock(tmp_path, name, container, codec, first_stamps):
    parts = [encoded(COUNTING[12 * n : 12 * n + 12], container, codec, first) for n, first in enumerate(first_stamps)]
    (tmp_path / name).write_bytes(b"".join(parts))
    assert_counts(only(tmp_path), range(36))


def test_a_recording_joined_to_its_own_copy(tmp_path):
    (tmp_path / "a.ts").write_bytes(2 * encoded(COUNTING[:12], "mpegts"))
    assert_counts(only(tmp_path), [*range(12), *range(12)])


@pytest.mark.parametrize(("name", "container"), [("a.mkv", "matroska"), ("a.mov", "mov")])
def test_a_preview_track_is_not_the_video(tmp_path, name, container):
    (tmp_path / name).write_bytes(encoded(COUNTING[:12], container, preview=RGB))
    assert_counts(only(tmp_path), range(12))


def test_a_cover_picture_is_not_the_video(tmp_path):
    def atom(name, *content):
        return (8 + sum(map(len, content))).to_bytes(4) + name + b"".join(content)

    jpeg = atom(b"data", (13).to_bytes(4), bytes(4), imagecodecs.jpeg8_encode(np.tile(RGB, (9, 9, 1))))
    meta = atom(b"meta", bytes(4), atom(b"hdlr", bytes(8), b"mdir", bytes(13)), atom(b"ilst", atom(b"covr", jpeg)))
    media, _, tracks = encoded(COUNTING[:12], "mp4").rpartition(b"moov")
    (tmp_path / "a.mp4").write_bytes(media[:-4] + atom(b"moov", atom(b"udta", meta), tracks))
    with av.open(tmp_path / "a.mp4") as file:
        assert file.streams.video[0].codec_context.width == 360
    assert_counts(only(tmp_path), range(12))


@pytest.mark.slow
def test_a_frame_that_aborts_its_decoder_costs_only_itself(tmp_path):
    frames = [bytearray(imagecodecs.jpegls_encode(pixels)) for pixels in COUNTING[:6]]
    frames[2][frames[2].index(b"\xff\xf7") + 4] ^= 0x40  # its bits a sample

    def wrap(data):
        data.file_meta.TransferSyntaxUID, data.PixelData = (
            uid.JPEGLSLossless,
            encaps.encapsulate(list(map(bytes, frames))),
        )
        data["PixelData"].is_undefined_length = True

    clip = only(write_dicom(tmp_path / "a.dcm", np.array(COUNTING[:6]), change=wrap))
    assert [(index, number_of(frame)) for index, frame in clip.frames()] == [(n, n) for n in (0, 1, 3, 4, 5)]
    assert number_of(clip.read(4)) == 4
