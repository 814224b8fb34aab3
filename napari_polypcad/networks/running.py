"""Running an ONNX network that carries its kind, its format's version and a card."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from napari_polypcad.parallel.cores import thread_count
from napari_polypcad.storage.archive import check_format, naming_damage


@dataclass(frozen=True, eq=False)
class OnnxNetwork:
    session: onnxruntime.InferenceSession
    version: int
    card: dict[str, Any]
    digest: str
    """The start of the file's SHA-256."""

    def run(self, planes: np.ndarray) -> list[np.ndarray]:
        """From one input (channels, ...) to the network's outputs for it."""
        batch = np.ascontiguousarray(planes[None], np.float32)
        return [maps[0] for maps in self.session.run(None, {"pixels": batch})]

    def __call__(self, pixels: np.ndarray) -> list[np.ndarray]:
        """The same for a picture (rows, columns, 3)."""
        return self.run(pixels.transpose(2, 0, 1))


def read_network(path: Path, kind: str, newest_version: int) -> OnnxNetwork:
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
        check_format(path.name, {"format": stated["format"], "version": version}, kind, newest_version)
        return OnnxNetwork(session, version, json.loads(stated["card"]), hashlib.sha256(content).hexdigest()[:8])
