import av
import numpy as np
import pytest
import tifffile
from PIL import Image
from pydicom import Dataset, FileMetaDataset, encaps, uid

from napari_polypcad.endoscopy import clips, pictures
from napari_polypcad.endoscopy.batch import Batch
from napari_polypcad.endoscopy.sources import finding as sources
from napari_polypcad.endoscopy.sources.finding import find_sources, looks_like_frames
from napari_polypcad.endoscopy.sources.generated import write_video
from napari_polypcad.endoscopy.sources.masks import read_mask, split_polyps
from napari_polypcad.endoscopy.sources.matching import match_masks
from napari_polypcad.errors import InputError

RGB = np.random.default_rng(0).integers(0, 256, (30, 40, 3), np.uint8)
GREY = np.dstack([RGB[..., 0]] * 3)
MASK = np.zeros((120, 160), np.uint8)
MASK[20:60, 30:70], MASK[80:100, 110:140] = 1, 1
COUNTING = [np.full((48, 64, 3), 5 * index + 10, np.uint8) for index in range(45)]


def only(path):
    (source,) = find_sources([path])
    return source


def number_of(frame):
    return round((frame.mean() - 9.5) / 5)


def write_dicom(path, pixels, photometric="RGB", bits=8, modality="ES", change=lambda data: None):
    data = Dataset()
    data.file_meta = FileMetaDataset()
    data.SOPClassUID, data.Modality = uid.VLEndoscopicImageStorage, modality
    data.set_pixel_data(pixels, photometric, bits)
    change(data)
    data.save_as(path, enforce_file_format=True)
    return path


@pytest.mark.parametrize(
    ("name", "pixels", "expected"),
    [
        ("a.PNG", RGB, RGB),
        ("a.bmp", RGB, RGB),
        ("a.TIF", RGB, RGB),
        ("grey.png", RGB[..., 0], GREY),
        ("deep.png", RGB[..., 0].astype(np.uint16) * 257, GREY),
        ("ten bits.png", np.rint(RGB[..., 0] * (1023 / 255)).astype(np.uint16), GREY),
        ("float.tiff", RGB[..., 0].astype(np.float32) / 255, GREY),
        ("opaque.png", np.dstack([RGB, np.full((30, 40), 255, np.uint8)]), RGB),
        ("unset alpha.png", np.dstack([RGB, np.zeros((30, 40), np.uint8)]), RGB),
    ],
)
def test_pictures_of_every_kind_give_the_same_pixels(tmp_path, name, pixels, expected):
    Image.fromarray(pixels).save(tmp_path / name)
    assert np.array_equal(only(tmp_path).read(), expected)


@pytest.mark.parametrize("white", [4095, 65535])
def test_deep_colour(tmp_path, white):
    tifffile.imwrite(tmp_path / "a.tif", np.rint(RGB * (white / 255)).astype(np.uint16), photometric="rgb")
    assert np.array_equal(only(tmp_path).read(), RGB)


def test_palette_and_pages(tmp_path):
    (palette := Image.fromarray(RGB).quantize(200)).save(tmp_path / "a.png")
    Image.fromarray(RGB).save(tmp_path / "b.tif", save_all=True, append_images=[Image.fromarray(GREY)])
    read = [source.read() for source in find_sources([tmp_path])]
    assert np.array_equal(read, [np.asarray(palette.convert("RGB")), RGB, GREY])


@pytest.mark.parametrize(("orientation", "stored"), [(6, np.rot90(RGB)), (3, RGB[::-1, ::-1]), (2, RGB[:, ::-1])])
@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_exif_orientation(tmp_path, orientation, stored, name):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(stored).save(tmp_path / name, exif=exif)
    assert np.array_equal(only(tmp_path).read(), RGB)


def test_dicom_pictures(tmp_path):
    assert np.array_equal(only(write_dicom(tmp_path / "IM1", RGB)).read(), RGB)
    packed = write_dicom(tmp_path / "b.dcm", RGB, modality="OT", change=lambda data: data.compress(uid.RLELossless))
    assert np.array_equal(only(packed).read(), RGB)
    inverted = np.rint((255 - RGB[..., 0]) * (4095 / 255)).astype(np.uint16)
    assert np.array_equal(only(write_dicom(tmp_path / "c.dcm", inverted, "MONOCHROME1", 12)).read(), GREY)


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


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif", "a.dcm", "a.mp4", "a.avi", "a.txt"])
@pytest.mark.parametrize("content", [b"", b"no picture" * 50])
def test_damaged_files_are_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=name):
        source = only(tmp_path / name)
        source.read(0) if isinstance(source, clips.Clip) else source.read()


def test_a_cut_picture_is_refused(tmp_path, adenoma):
    Image.fromarray(adenoma[0]).save(path := tmp_path / "a.jpg")
    path.write_bytes(path.read_bytes()[:9000])
    with pytest.raises(InputError, match="cut short"):
        only(path).read()


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_limits(tmp_path, monkeypatch):
    for name, side in (("large.png", 8100), ("larger.png", 11000), ("largest.png", 14000)):
        Image.new("1", (side, side)).save(tmp_path / name)
        with pytest.raises(InputError, match="64 million"):
            pictures.read_picture(tmp_path / name)
    write_video(tmp_path / "a.mp4", COUNTING)
    monkeypatch.setattr(clips, "MAX_FRAMES", 10)
    monkeypatch.setattr(sources, "MAX_FILES", 2)
    with pytest.raises(InputError, match="limit of 10 frames"):
        only(tmp_path / "a.mp4").read(0)
    with pytest.raises(InputError, match="limit of 2 files"):
        find_sources([tmp_path])


def test_folders_are_listed_in_natural_order_without_masks(tmp_path):
    for name in ("f10.png", "f2.JPG", "._f2.JPG", "f2_mask.png", "notes.txt", "Masks/f2.png", "día 2/f1.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert [source.path.name for source in find_sources([tmp_path])] == ["f2.JPG", "f10.png", "f1.png"]


def test_ct_is_not_taken_for_frames(tmp_path):
    assert not looks_like_frames(tmp_path)
    assert looks_like_frames(write_dicom(tmp_path / "screenshot", RGB, modality="OT"))
    assert looks_like_frames(tmp_path)
    (tmp_path / "series").mkdir()
    ct = write_dicom(tmp_path / "series" / "1", RGB[..., 0], "MONOCHROME2", modality="CT")
    assert not looks_like_frames(ct) and not looks_like_frames(tmp_path)
    with pytest.raises(InputError, match="no endoscopy"):
        find_sources([ct])


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("ones.png", lambda: Image.fromarray(MASK)),
        ("bits.png", lambda: Image.fromarray(MASK > 0)),
        ("deep.png", lambda: Image.fromarray(MASK.astype(np.uint16) * 1000)),
        ("white.jpg", lambda: Image.fromarray(MASK * 255)),
        ("red.jpg", lambda: Image.fromarray(MASK[..., None] * np.uint8([255, 0, 0]))),
        ("palette.png", lambda: Image.fromarray(MASK[..., None] * np.uint8([0, 128, 0])).quantize()),
        ("alpha.png", lambda: Image.fromarray(MASK[..., None] * np.uint8([0, 0, 0, 255]))),
        ("half.png", lambda: Image.fromarray(MASK[::2, ::2] * 2)),
        ("smooth.png", lambda: Image.fromarray(MASK * 255).resize((400, 300), Image.Resampling.BICUBIC)),
        ("square.png", lambda: Image.fromarray(MASK).resize((256, 256), Image.Resampling.NEAREST)),
    ],
)
def test_masks_of_every_kind_give_the_same_polyps(tmp_path, name, make):
    make().save(tmp_path / name)
    polyps = split_polyps(read_mask(tmp_path / name, MASK.shape))
    assert polyps.max() == 2
    assert np.sum((polyps > 0) != MASK) < 0.04 * MASK.sum()


def test_touching_polyps_stay_two_and_rings_are_filled():
    mask = np.zeros((20, 30), int)
    mask[2:12, 2:12], mask[2:12, 12:20], mask[4:10, 4:10] = 1, 2, 0
    assert np.bincount(split_polyps(mask).ravel())[1:].tolist() == [100, 80]


@pytest.mark.parametrize(
    ("name", "mask", "cause"),
    [("a.png", MASK.T, "turned"), ("a.jpg", MASK * 2, "faint")],
)
def test_ambiguous_masks_are_refused(tmp_path, name, mask, cause):
    Image.fromarray(mask).save(tmp_path / name)
    with pytest.raises(InputError, match=cause):
        read_mask(tmp_path / name, MASK.shape)


def test_no_frame_gets_another_patients_mask(tmp_path):
    for name in (
        "f/a/1.jpg",
        "f/b/1.jpg",
        "f/c/1.jpg",
        "f/c/X.jpg",
        "f/drawn/a/1.png",
        "f/drawn/b/1.png",
        "f/drawn/x_mask.png",
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    batch = Batch(find_sources([tmp_path / "f"])).with_masks(tmp_path / "f/drawn")
    assert len(batch.sources) == 4
    pairs = {
        frame.relative_to(tmp_path).as_posix(): mask.relative_to(tmp_path).as_posix()
        for frame, mask in batch.masks.items()
    }
    assert pairs == {"f/a/1.jpg": "f/drawn/a/1.png", "f/b/1.jpg": "f/drawn/b/1.png", "f/c/X.jpg": "f/drawn/x_mask.png"}
    (tmp_path / "f/drawn/b/2.png").touch()
    assert list(match_masks([tmp_path / "f/a/1.jpg", tmp_path / "f/a/2.jpg"], tmp_path / "f/drawn")) == [
        tmp_path / "f/a/1.jpg"
    ]
    with pytest.raises(InputError, match="Several"):
        match_masks([tmp_path / "f/c/1.jpg", tmp_path / "f/d/1.jpg"], tmp_path / "f/drawn/a")


def test_jpeg_in_dicom_keeps_its_colours(tmp_path, adenoma):
    Image.fromarray(adenoma[0]).save(tmp_path / "a.jpg", quality=95)

    def wrap(data):
        data.file_meta.TransferSyntaxUID, data.PhotometricInterpretation = uid.JPEGBaseline8Bit, "YBR_FULL_422"
        data.PixelData = encaps.encapsulate([(tmp_path / "a.jpg").read_bytes()])
        data["PixelData"].is_undefined_length = True

    read = only(write_dicom(tmp_path / "a.dcm", adenoma[0], change=wrap)).read()
    assert np.abs(read - adenoma[0].astype(int)).mean() < 2


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif", "a.bmp", "a.dcm", "a.mp4", "a.avi", "a.mkv"])
def test_random_damage_gives_frames_or_a_sentence(tmp_path, name):
    path, random, refused = tmp_path / name, np.random.default_rng(0), 0
    if path.suffix in clips.VIDEO_SUFFIXES:
        write_video(path, COUNTING[:9])
    else:
        write_dicom(path, np.array(COUNTING[:2])) if name == "a.dcm" else Image.fromarray(RGB).save(path)
    sound = np.frombuffer(path.read_bytes(), np.uint8)
    for trial in range(60):
        damaged = sound[: random.integers(1, len(sound)) if trial % 3 == 0 else None].copy()
        damaged[random.integers(min(len(damaged), 200 << trial % 6), size=6)] = random.integers(256, size=6)
        path.write_bytes(damaged.tobytes())
        try:
            for source in find_sources([path]):
                frames = dict(source.frames()).values() if isinstance(source, clips.Clip) else [source.read()]
                assert all(frame.dtype == np.uint8 and frame.shape[2] == 3 for frame in frames)
        except InputError as error:
            refused += name in str(error)
    assert refused
