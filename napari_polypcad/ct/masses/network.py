"""The network that outlines cancers in the cells."""

from functools import cache

from napari_polypcad.networks.running import OnnxNetwork, read_network
from napari_polypcad.storage.archive import SHIPPED_MODELS

KIND, FORMAT_VERSION = "CT mass network", 2
SHIPPED = SHIPPED_MODELS / "ct-masses.onnx"
TRAIT_CELLS = 4
"""What a tumour is like as a whole is said once for each cube of this side."""
RING, TO_MIDDLE, TRAIT_COUNT = 0, slice(1, 4), 4
"""These traits: the logit that it goes all round, and the way from the cube's middle to its own, in UNIT_MM."""
UNIT_MM = 45


@cache
def load_mass_network() -> OnnxNetwork:
    return read_network(SHIPPED, KIND, FORMAT_VERSION)
