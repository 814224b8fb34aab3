"""Running the two ONNX networks: one outlines polyps, the other describes what a picture looks like."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime

from napari_polypcad.errors import InputError
from napari_polypcad.storage.archive import SHIPPED_MODELS, check_format

FORMAT_VERSION = 1
OUTLINE_KIND, APPEARANCE_KIND = "endoscopy outline network", "endoscopy appearance network"
SHIPPED_OUTLINER = SHIPPED_MODELS / "endoscopy-outlines.onnx"
SHIPPED_APPEARANCE = SHIPPED_MODELS / "endoscopy-appearance.onnx"

_IMAGENET_MEAN, _IMAGENET_SPREAD = np.array([[123.7, 116.3, 103.5], [58.4, 57.1, 57.4]], np.float32)


@dataclass(frozen=True, eq=False)
class OnnxNetwork:
    session: onnxruntime.InferenceSession

    def __call__(self, pixels: np.ndarray) -> list[np.ndarray]:
        """From float32 (rows, columns, 3) to maps (channels, rows, columns) of fewer pixels."""
        batch = np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32)
        return [maps[0] for maps in self.session.run(None, {"pixels": batch})]


def load_network(path: Path, kind: str) -> OnnxNetwork:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    # Idle threads that spin would take the cores from the NumPy work between two calls.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        session = onnxruntime.InferenceSession(path.read_bytes(), options, ["CPUExecutionProvider"])
        stated = session.get_modelmeta().custom_metadata_map
        header = {"format": stated["format"], "version": int(stated["version"])}
    except FileNotFoundError as error:
        raise InputError(f"There is no file {path.name}.") from error
    except Exception as error:  # onnxruntime's errors share no narrower base
        raise InputError(f"{path.name} is damaged or is no {kind} file.") from error
    check_format(path.name, header, kind, FORMAT_VERSION)
    return OnnxNetwork(session)


@cache
def shipped_outliner() -> OnnxNetwork:
    return load_network(SHIPPED_OUTLINER, OUTLINE_KIND)


@cache
def _appearance_network() -> OnnxNetwork:
    return load_network(SHIPPED_APPEARANCE, APPEARANCE_KIND)


def appearance_maps(rgb: np.ndarray) -> list[np.ndarray]:
    """The second and third stage of a ConvNeXt that was trained on ImageNet only, at strides 8 and 16."""
    return _appearance_network()((rgb.astype(np.float32) - _IMAGENET_MEAN) / _IMAGENET_SPREAD)
