"""The network that outlines cancers in the cells."""

from functools import cache

from napari_polypcad.networks.running import OnnxNetwork, read_network
from napari_polypcad.storage.archive import SHIPPED_MODELS

KIND, FORMAT_VERSION = "CT mass network", 1
SHIPPED = SHIPPED_MODELS / "ct-masses.onnx"
RING_CELLS = 4
"""Whether a tumour goes all round is said once for each cube of this side."""


@cache
def load_mass_network() -> OnnxNetwork:
    return read_network(SHIPPED, KIND, FORMAT_VERSION)
