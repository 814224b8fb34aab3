"""A small network on a candidate's wall profiles and features. It gives a score, or a correction of the size.

Each spoke is read with its two neighbours and the spoke opposite, and the spokes are then pooled, so turning or
mirroring a candidate changes nothing. It is plain NumPy so that training needs nothing beyond the default install.
"""

from dataclasses import dataclass, fields

import numpy as np

from napari_polypcad.ct.candidates.profiles import CHANNELS, STATIONS
from napari_polypcad.ct.candidates.walking import SPOKES

LOGIT, LOG_SIZE_FACTOR = range(2)
"""The outputs."""
_ROWS_A_BLOCK = 256
_SPOKES = np.eye(SPOKES, dtype=np.float32)
NEIGHBOURS = (np.roll(_SPOKES, 1, axis=0) + np.roll(_SPOKES, -1, axis=0)) / 2
OPPOSITE = np.roll(_SPOKES, SPOKES // 2, axis=0)


@dataclass(frozen=True, eq=False)
class Network:
    """Each layer's weights, with its bias as the last row."""

    spoke: np.ndarray
    ring: np.ndarray
    head: np.ndarray
    out: np.ndarray

    @property
    def layers(self) -> list[np.ndarray]:
        return [getattr(self, part.name) for part in fields(self)]

    def forward(self, x: np.ndarray, profiles: np.ndarray) -> list[np.ndarray]:
        """Each layer's input and output in turn; the last is (n, 2), LOGIT and LOG_SIZE_FACTOR."""
        channels = (len(self.spoke) - 1) // (2 * STATIONS)
        own = profiles[..., :channels].astype(np.float32).reshape(len(x), SPOKES, -1)
        spoke_in = np.concatenate([own, NEIGHBOURS @ own], axis=2)
        spoke = np.maximum(_dense(spoke_in, self.spoke), 0)
        ring_in = np.concatenate([spoke, NEIGHBOURS @ spoke, OPPOSITE @ spoke], axis=2)
        ring = np.maximum(_dense(ring_in, self.ring), 0)
        head_in = np.concatenate([ring.mean(axis=1), ring.max(axis=1), x.astype(np.float32)], axis=1)
        head = np.maximum(_dense(head_in, self.head), 0)
        return [spoke_in, spoke, ring_in, ring, head_in, head, _dense(head, self.out)]

    def check(self, feature_count: int) -> None:
        """Raises ValueError if the layers do not fit each other."""
        self.forward(np.zeros((1, feature_count)), np.zeros((1, SPOKES, STATIONS, CHANNELS)))

    def __call__(self, x: np.ndarray, profiles: np.ndarray) -> np.ndarray:
        """In blocks, which stay in the processor's cache."""
        blocks = [slice(first, first + _ROWS_A_BLOCK) for first in range(0, len(x), _ROWS_A_BLOCK)]
        return np.concatenate([np.empty((0, 2)), *(self.forward(x[rows], profiles[rows])[-1] for rows in blocks)])


def _dense(values: np.ndarray, layer: np.ndarray) -> np.ndarray:
    return (values.reshape(-1, values.shape[-1]) @ layer[:-1] + layer[-1]).reshape(*values.shape[:-1], -1)
