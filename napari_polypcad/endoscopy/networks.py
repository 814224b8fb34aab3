"""Running the ONNX networks: those that outline polyps, and those that describe what a picture looks like."""

import hashlib
import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from napari_polypcad.parallel.cores import thread_count
from napari_polypcad.storage.archive import SHIPPED_MODELS, check_format, naming_damage

FORMAT_VERSION = 2
"""Version 2 outline networks take a square of the card's `side_px`, and the card holds their `calibration`."""
OUTLINE_KIND, APPEARANCE_KIND = "endoscopy outline network", "endoscopy appearance network"
SHIPPED_OUTLINER = SHIPPED_MODELS / "endoscopy-outlines.onnx"
SHIPPED_APPEARANCE = SHIPPED_MODELS / "endoscopy-appearance.onnx"

_IMAGENET_MEAN, _IMAGENET_SPREAD = np.array([[123.7, 116.3, 103.5], [58.4, 57.1, 57.4]], np.float32)


@dataclass(frozen=True, eq=False)
class OnnxNetwork:
    session: onnxruntime.InferenceSession
    version: int
    card: dict[str, Any]
    digest: str
    """The start of the file's SHA-256."""

    def __call__(self, pixels: np.ndarray) -> list[np.ndarray]:
        """From float32 (rows, columns, 3) to the network's outputs, such as maps (channels, rows, columns)."""
        batch = np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32)
        return [maps[0] for maps in self.session.run(None, {"pixels": batch})]


@dataclass(frozen=True)
class Outliner:
    """A careful network for stills, and a quick one for every frame of a video. They may be the same."""

    careful: OnnxNetwork
    quick: OnnxNetwork


def load_network(path: Path, kind: str) -> OnnxNetwork:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = thread_count()
    # Idle threads that spin would take the cores from the NumPy work between two calls.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    with naming_damage(path, kind):
        content = path.read_bytes()
        try:
            session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise ValueError("no network") from error
        stated = session.get_modelmeta().custom_metadata_map
        version = int(stated["version"])
        check_format(path.name, {"format": stated["format"], "version": version}, kind, FORMAT_VERSION)
        return OnnxNetwork(session, version, json.loads(stated["card"]), hashlib.sha256(content).hexdigest()[:8])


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
    return _appearance_network()((rgb.astype(np.float32) - _IMAGENET_MEAN) / _IMAGENET_SPREAD)
