"""Drawn endoscopy frames and clips, for the demo, the tests and the manual's pictures."""

from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from napari_polypcad.storage.files import replacing

_SHAPE = (480, 640)
_FIELD_RADIUS = 290
_CLIP_TRAVEL_PX = 120
_VESSEL_TREES = 36


def _noise(random: np.random.Generator, shape: tuple[int, int], grain: float) -> np.ndarray:
    """Smooth, with unit spread."""
    step = max(1, int(grain / 2))
    coarse = ndimage.gaussian_filter(random.standard_normal([side // step + 1 for side in shape]), grain / step)
    field = np.asarray(Image.fromarray(coarse.astype(np.float32)).resize(shape[::-1], Image.Resampling.BICUBIC))
    return field / field.std()


def _vessels(random: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """Wandering lines that fork into thinner ones, from 0 to 1."""
    pen = ImageDraw.Draw(picture := Image.new("L", shape[::-1]))
    stems = [(complex(*random.random(2) * shape[::-1]), random.uniform(0, 2 * np.pi), 3) for _ in range(_VESSEL_TREES)]
    while stems:
        start, angle, width = stems.pop()
        angles = angle + np.cumsum(random.normal(0, 0.1, 12 * width)) + random.normal(0, 0.4, 12 * width)
        path = start + np.cumsum(3.5 * np.exp(1j * angles))
        pen.line(path.view(float).tolist(), fill=110 + 45 * width, width=width)
        forks = random.integers(len(path), size=3 if width > 1 else 0)
        stems += [(path[at], angles[at] + random.choice([-0.7, 0.7]), width - 1) for at in forks]
    return ndimage.gaussian_filter(np.asarray(picture) / 255, 0.9)


def _scene(seed: int, neoplastic: bool | None, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """A wet, folded wall that recedes into the lumen, lit from the camera."""
    random = np.random.default_rng(seed)

    def noise(grain: float) -> np.ndarray:
        return _noise(random, shape, grain)

    rows, columns = np.indices(shape, np.float32) - np.array(shape, np.float32)[:, None, None] / 2
    place = columns + 1j * rows
    heading = np.exp(1j * (random.uniform(-0.6, 0.6) + np.pi * random.integers(2)))
    from_lumen = np.abs(place - 190 * heading) * (1 + 0.05 * noise(60))
    fold = (2.6 * np.log(from_lumen + 25) + 0.1 * noise(70)) % 1
    folds = ndimage.gaussian_filter(np.exp(-4 * fold), 1.5) * np.exp(-((from_lumen / 230) ** 2))
    light = (0.12 + 0.88 * (1 - np.exp(-((from_lumen / 170) ** 2)))) * (1 + 0.7 * folds) * (1 + 0.04 * noise(45))
    light *= 1 - 0.25 * (np.abs(place) / _FIELD_RADIUS) ** 2
    vessels = _vessels(random, shape)
    blood = 0.3 * vessels * np.clip(0.6 + 0.5 * noise(30), 0, 1.3) + 0.03 * noise(14) + 0.012 * noise(1)
    shine = (noise(2) > 2.3) & (noise(30) > 1.3)
    mask = np.zeros(shape, bool)
    if neoplastic is not None:
        radius = random.uniform(58, 78) if neoplastic else random.uniform(20, 27)
        offset = (place + random.uniform(50, 90) * heading * np.exp(0.6j * random.normal())) / radius
        lobes = 1 + (0.05 * noise(18) if neoplastic else 0)
        reach = np.abs(offset + 0.08 * offset.conj() * np.exp(6.3j * random.random())) * lobes
        mask = reach < 1
        cover, dome = ndimage.gaussian_filter(mask * 1.0, 1.3), np.sqrt(np.clip(1 - reach**2, 0, 1))
        towards_lumen = (offset * heading.conjugate()).real
        light *= 1 - (1 - cover) * np.exp(-np.abs(reach - 1) * 7) * np.clip(0.2 + 0.25 * towards_lumen, 0, 1)
        light *= 1 + cover * (0.26 * dome - 0.1 - 0.07 * towards_lumen)
        pits = (
            0.2 + 0.17 * np.exp(-((noise(2.6) / 0.5) ** 2)) + 0.04 * noise(8) if neoplastic else -0.09 + 0.01 * noise(1)
        )
        blood = blood * (1 - cover) + pits * cover
        shine = np.where(mask, np.abs(offset + 0.25 * heading) + 0.05 * noise(1.5) < 0.09, shine)
    tissue = np.array([232, 152, 128]) * np.exp(-blood[..., None] * [0.3, 1.25, 1.15])
    rgb = tissue * light[..., None] ** [0.9, 1.1, 1.15] + 330 * ndimage.gaussian_filter(shine * 1.0, 0.8)[..., None]
    return np.clip(rgb + random.normal(0, 1.2, rgb.shape), 0, 255).astype(np.uint8), mask


def _recorded(rgb: np.ndarray) -> np.ndarray:
    """As a recorder shows it: a round field, and text beside it."""
    rows, columns = np.indices(_SHAPE) - np.array(_SHAPE)[:, None, None] / 2
    picture = Image.fromarray(rgb * (np.hypot(rows, columns) < _FIELD_RADIUS)[..., None])
    ImageDraw.Draw(picture).text((6, 6), "GENERATED\nno patient", fill=(220, 220, 220), font_size=12)
    return np.array(picture)


def generate_frame(seed: int = 0, *, neoplastic: bool | None = True) -> tuple[np.ndarray, np.ndarray]:
    """A frame and its mask: a red, pitted polyp, a small pale one, or with None a bare wall."""
    rgb, mask = _scene(seed, neoplastic, _SHAPE)
    return _recorded(rgb), mask


def generate_clip(seed: int = 0, count: int = 25, *, neoplastic: bool | None = True) -> Iterator[np.ndarray]:
    """Frames in which the scope pans across one scene."""
    rgb, _ = _scene(seed, neoplastic, (_SHAPE[0], _SHAPE[1] + _CLIP_TRAVEL_PX))
    for left in np.linspace(0, _CLIP_TRAVEL_PX, count).astype(int):
        yield _recorded(rgb[:, left : left + _SHAPE[1]])


def write_video(path: Path, frames: list[np.ndarray], codec: str = "mpeg4", **options: str) -> None:
    with replacing(path) as scratch, av.open(scratch, "w") as container:
        stream = container.add_stream(codec, 25, options or {"qmax": "3"})
        assert isinstance(stream, av.VideoStream)
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())


def demo_frames() -> list[np.ndarray]:
    scenes = {0: True, 1: False, 2: True, 7: False, 10: None}
    return [generate_frame(seed, neoplastic=kind)[0] for seed, kind in scenes.items()]


def write_demo(folder: Path) -> None:
    """Five frames, and a clip with two polyps."""
    for number, frame in enumerate(demo_frames(), 1):
        with replacing(folder / f"generated-{number}.png") as scratch:
            Image.fromarray(frame).save(scratch)
    scenes = (generate_clip(0, 25), generate_clip(7, 30, neoplastic=None), generate_clip(1, 25, neoplastic=False))
    write_video(folder / "generated-clip.mp4", [frame for scene in scenes for frame in scene])
