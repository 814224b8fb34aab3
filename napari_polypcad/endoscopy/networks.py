"""The endoscopy networks: those that outline polyps, and those that describe what a picture looks like."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from napari_polypcad.networks.running import OnnxNetwork, read_network
from napari_polypcad.storage.archive import SHIPPED_MODELS

FORMAT_VERSION = 2
"""Version 2 outline networks take a square of the card's `side_px`, and the card holds their `calibration`."""
OUTLINE_KIND, APPEARANCE_KIND = "endoscopy outline network", "endoscopy appearance network"
SHIPPED_OUTLINER = SHIPPED_MODELS / "endoscopy-outlines.onnx"
SHIPPED_APPEARANCE = SHIPPED_MODELS / "endoscopy-appearance.onnx"

IMAGENET_MEAN, IMAGENET_SPREAD = (123.7, 116.3, 103.5), (58.4, 57.1, 57.4)


@dataclass(frozen=True)
class Outliner:
    """A careful network for stills, and a quick one for every frame of a video. They may be the same."""

    careful: OnnxNetwork
    quick: OnnxNetwork


def load_network(path: Path, kind: str) -> OnnxNetwork:
    return read_network(path, kind, FORMAT_VERSION)


def video_companion(path: Path) -> Path:
    """Where the quick network lies that belongs to the careful one at `path`."""
    return path.with_stem(f"{path.stem}-video")


def load_outliner(path: Path | None = None) -> Outliner:
    """Load the outline networks that `polypcad train outlines` wrote.

    Parameters
    ----------
    path : Path, optional
        An `.onnx` file; by default the shipped one. If `NAME-video.onnx` lies beside it, that searches video.
    """
    if path is None:
        return shipped_outliner()
    careful, companion = load_network(path, OUTLINE_KIND), video_companion(path)
    return Outliner(careful, load_network(companion, OUTLINE_KIND) if companion.exists() else careful)


@cache
def shipped_outliner() -> Outliner:
    return load_outliner(SHIPPED_OUTLINER)


@cache
def _appearance_network() -> OnnxNetwork:
    return load_network(SHIPPED_APPEARANCE, APPEARANCE_KIND)


def appearance_maps(rgb: np.ndarray) -> list[np.ndarray]:
    """The second and third stage of a ConvNeXt that was trained on ImageNet only, at strides 8 and 16."""
    mean, spread = np.array([IMAGENET_MEAN, IMAGENET_SPREAD], np.float32)
    return _appearance_network()((rgb - mean) / spread)
