"""Judge the network's outlines: where each meets the lumen, and how sure it is."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from napari_polypcad.ct.geometry.sampling import sample_points
from napari_polypcad.ct.masses.bodies import with_faint_edge
from napari_polypcad.ct.masses.cells import DENSITY, HU_A_DENSITY, LUMEN, Cells, is_at_wall
from napari_polypcad.ct.masses.network import RING, TRAIT_CELLS

FLAGGED_SCORE = 0.5
_FACE_CELLS, _FLAGGED_LOGIT = 20, 0.5
"""A mass is flagged if so many of its cells at the wall reach this logit. An organ nearby has few there."""
_CLOSING_FACE_CELLS = 5
_CLOSING_CELLS, _CLOSING_LOGIT = 60, -1.0
"""A ring that closes the colon has few at the wall too. It is flagged if so many of all its cells reach this logit."""
_WALL_BETWEEN_CELLS = 0.8
"""A step in the share of lumen, where a wall runs between two cells and through neither."""
_FATTY_HU = -30
"""An outline that is mostly below this is a lipoma or the ileocecal valve."""


@dataclass(frozen=True, eq=False)
class Tumour:
    """An outline that is not yet measured."""

    body: np.ndarray
    """(n, 3) cells."""
    face: np.ndarray
    """(m, 3): those that lie at the wall."""
    normals: np.ndarray
    """(m, 3), from the face into the lumen."""
    ring_logit: float
    """That it goes all round."""
    hu: float
    face_logit: float
    score: float

    @property
    def is_flagged(self) -> bool:
        return self.score >= FLAGGED_SCORE

    @property
    def is_ring(self) -> bool:
        return self.ring_logit > 0

    def holds(self, other: "Tumour") -> bool:
        """Whether another outline, drawn at a higher level, is a part of this one."""
        return bool((self.body == other.body[0]).all(axis=1).any())


@dataclass(frozen=True, eq=False)
class Outlines:
    """What `looking.tumour_logits` gave for some cells."""

    cells: Cells
    logits: np.ndarray
    traits: np.ndarray

    def _face(self, body: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The cells of a body that lie at the wall, and their normals into the lumen."""
        lumen = self.cells.planes[LUMEN]
        ahead, behind = (sample_points(lumen, body[:, None] + way * np.eye(3)) for way in (1, -1))
        own = lumen[*body.T]
        is_face = is_at_wall(own) | (np.maximum(ahead, behind).max(axis=1) - own > _WALL_BETWEEN_CELLS)
        return body[is_face], (ahead - behind)[is_face]

    def _logit_of_best(self, cells: np.ndarray, count: int) -> float:
        """The highest logit that `count` of the cells reach."""
        return float(np.sort(self.logits[*cells.T])[-count])

    def tumour(self, body: np.ndarray, face_cells: int = _FACE_CELLS) -> Tumour | None:
        """None if the outline has fewer than `face_cells` at the wall, or is fat."""
        face, normals = self._face(body)
        hu = HU_A_DENSITY * float(np.median(self.cells.planes[DENSITY, *body.T]))
        if len(face) < face_cells or hu < _FATTY_HU:
            return None
        ring_logit = float(self.traits[RING, *(body // TRAIT_CELLS).T].mean())
        face_logit = self._logit_of_best(face, face_cells)
        return Tumour(body, face, normals, ring_logit, hu, face_logit, float(expit(face_logit - _FLAGGED_LOGIT)))

    def tumour_at_closure(self, body: np.ndarray) -> Tumour | None:
        """For one of `closures.closing_bodies`. None also if it is no ring."""
        tumour = self.tumour(body, _CLOSING_FACE_CELLS)
        if tumour is None or not tumour.is_ring:
            return None
        return replace(tumour, score=float(expit(self._logit_of_best(body, _CLOSING_CELLS) - _CLOSING_LOGIT)))

    def to_its_edge(self, tumour: Tumour) -> Tumour:
        """The same tumour, with the outline that it is measured by."""
        body = with_faint_edge(tumour.body, self.logits)
        face, normals = self._face(body)
        return replace(tumour, body=body, face=face, normals=normals)
