import numpy as np
import pytest
from PIL import Image

from napari_polypcad.endoscopy import clips, pictures
from napari_polypcad.endoscopy.sources import finding as sources
from napari_polypcad.endoscopy.sources.finding import find_sources, looks_like_frames
from napari_polypcad.endoscopy.sources.generated import write_video
from napari_polypcad.errors import InputError
from tests.frames import COUNTING, RGB, only, write_dicom


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif", "a.dcm", "a.mp4", "a.avi", "a.txt"])
@pytest.mark.parametrize("content", [b"", b"no picture" * 50])
def test_damaged_files_are_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=name):
        source = only(tmp_path / name)
        source.read(0) if isinstance(source, clips.Clip) else source.read()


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


def test_a_named_file_is_known_by_its_content_and_typescript_is_no_video(tmp_path):
    write_video(tmp_path / "a.mp4", COUNTING[:3])
    Image.fromarray(RGB).save(tmp_path / "b.png")
    (tmp_path / "viewer.ts").write_text("export const viewer = 1;")
    assert len(find_sources([tmp_path])) == 2
    assert len(only((tmp_path / "a.mp4").rename(tmp_path / "a.001")).seconds) == 3
    assert np.array_equal(only((tmp_path / "b.png").rename(tmp_path / "b")).read(), RGB)


def frames_of(path):
    found = find_sources([path])
    return [
        frame
        for each in found
        for frame in (dict(each.frames()).values() if isinstance(each, clips.Clip) else [each.read()])
    ]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif", "a.bmp", "a.dcm", "a.mp4", "a.avi", "a.mkv", "a.ts"])
def test_damage_gives_frames_or_a_sentence_and_a_cut_file_never_passes_for_whole(tmp_path, name):
    path, random = tmp_path / name, np.random.default_rng(0)
    if path.suffix in clips.VIDEO_SUFFIXES:
        write_video(path, COUNTING[:9])
    elif name == "a.dcm":
        write_dicom(path, np.array(COUNTING[:2]))
    else:
        Image.fromarray(RGB).save(path)
    sound, whole = np.frombuffer(path.read_bytes(), np.uint8), frames_of(path)
    for trial in range(45):
        is_cut = trial % 3 == 0
        damaged = sound[: random.integers(1, len(sound))].copy() if is_cut else sound.copy()
        if not is_cut:
            damaged[random.integers(min(len(sound), 200 << trial % 6), size=6)] = random.integers(256, size=6)
        path.write_bytes(damaged.tobytes())
        try:
            frames = frames_of(path)
        except InputError as error:
            assert name in str(error) or "compression" in str(error)
            continue
        assert all(frame.dtype == np.uint8 and frame.shape[2] == 3 for frame in frames)
        if is_cut:
            assert len(frames) < len(whole) or np.abs(np.subtract(frames, whole, dtype=int)).mean() < 1
