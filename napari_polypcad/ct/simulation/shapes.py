"""Random lesion shapes, as signed distances in a frame whose third axis points out of the wall.

Flat lesions rise less than 3 mm, and carpets are flat lesions of 30 mm or more, as in CT colonography practice. The
other ranges are wide on purpose, and take in the few real polyps that were at hand.
"""

from dataclasses import dataclass

import numpy as np

from napari_polypcad.ct.geometry.raycast import unit

SIZES_MM = {"sessile": (3, 20), "stalked": (5, 24), "flat": (5, 26), "mass": (20, 60), "carpet": (30, 55)}
_SHARES = {"sessile": 0.52, "stalked": 0.21, "flat": 0.22, "mass": 0.025, "carpet": 0.025}
_MAX_FLAT_HEIGHT_MM = 2.9
_LOBULATED_SHARE, _LYING_SHARE, _NODULAR_SHARE, _DIPPED_SHARE = 0.35, 0.4, 0.4, 0.15
_WAVES = 6
_MOST_RIPPLE = 1.25  # how far lobules can reach, in radii
FAR_MM = 10.0
"""Stands for any distance from a shape that is too large to matter."""


def _random_waves(wavenumbers: tuple[float, float], amplitude: float, rng: np.random.Generator) -> np.ndarray:
    """(_WAVES, 5): wave vector, phase and amplitude."""
    vectors = rng.normal(size=(_WAVES, 3))
    vectors *= rng.uniform(*wavenumbers, (_WAVES, 1)) / np.linalg.norm(vectors, axis=1, keepdims=True)
    phases, amplitudes = rng.uniform(0, 2 * np.pi, _WAVES), amplitude * rng.uniform(0.3, 1, _WAVES)
    return np.column_stack([vectors, phases, amplitudes]).astype(np.float32)


def _ripple(waves: np.ndarray, points: np.ndarray) -> np.ndarray:
    return np.cos(points @ waves[:, :3].T + waves[:, 3]) @ waves[:, 4]


def _length(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("...i,...i->...", vectors, vectors)) + np.float32(1e-6)


@dataclass(frozen=True, eq=False)
class Lump:
    """A lobulated head, sunk in the wall or on a stalk."""

    centre_mm: np.ndarray
    semi_axes_mm: np.ndarray
    squareness: float
    """2 is an ellipsoid; less tends to a cone, and more to a drum."""
    lobes: np.ndarray
    stalk_radius_mm: float = 0.0

    @property
    def radius_mm(self) -> float:
        """Of a ball around `centre_mm` that holds the head."""
        return _MOST_RIPPLE * float(self.semi_axes_mm.max())

    def head(self, points_mm: np.ndarray) -> np.ndarray:
        """Roughly the signed distance of (n, 3) points to the head, negative inside."""
        semi_axes = self.semi_axes_mm.astype(np.float32)
        scaled = (points_mm - self.centre_mm.astype(np.float32)) / semi_axes
        across, up = _length(scaled[:, :2]), np.abs(scaled[:, 2])
        norm = (across**self.squareness + up**self.squareness) ** (1 / self.squareness)
        directions = scaled / _length(scaled)[:, None]
        near = np.abs(norm - 1) < 0.5  # lobules matter nowhere else
        norm[near] -= _ripple(self.lobes, directions[near])
        return (norm - 1) / _length(directions / semi_axes)

    def stalk(self, points_mm: np.ndarray) -> np.ndarray:
        if not self.stalk_radius_mm:
            return np.full(len(points_mm), FAR_MM, np.float32)
        tip = self.centre_mm.astype(np.float32)
        along = np.clip(points_mm @ tip / (tip @ tip), 0, 1)
        radius = self.stalk_radius_mm * (1.25 - 0.4 * along)
        # It tapers away beneath the wall, or it would come out of the back of a fold as a second polyp.
        return _length(points_mm - along[:, None] * tip) - radius + 1.2 * np.maximum(-points_mm[:, 2], 0)


@dataclass(frozen=True, eq=False)
class Layer:
    """A flat lesion or a carpet. It follows the wall, so a point's third coordinate is its distance from the wall."""

    semi_axes_mm: np.ndarray
    height_mm: float
    squareness: float
    """2 is a dome; more gives a plateau."""
    feathering: float
    """0.5 meets the wall upright; from 1 on, the edge runs out gently."""
    dip: float
    """The share of the height that is missing at the centre."""
    lobes: np.ndarray
    nodules: np.ndarray

    @property
    def radius_mm(self) -> float:
        return _MOST_RIPPLE * float(self.semi_axes_mm.max())

    def head(self, points_mm: np.ndarray) -> np.ndarray:
        """Roughly the signed distance of (n, 3) points to the lesion, negative inside."""
        along_wall = points_mm * np.array([1, 1, 0], np.float32)
        scaled = along_wall / np.append(self.semi_axes_mm, 1).astype(np.float32)
        outward = _length(scaled) / (1 + _ripple(self.lobes, scaled / _length(scaled)[:, None]))
        profile = np.maximum(1 - outward**self.squareness, 0) ** self.feathering
        profile *= 1 - self.dip * np.exp(-((outward / 0.4) ** 2)) + _ripple(self.nodules, along_wall)
        past_edge_mm = (outward - 1) * float(self.semi_axes_mm.mean())
        return np.maximum(points_mm[:, 2] - self.height_mm * profile, past_edge_mm)


def _random_layer(size_mm: float, rng: np.random.Generator) -> Layer:
    lowest_mm = min(1.3 + size_mm / 25, 2.2)
    is_nodular = size_mm >= SIZES_MM["carpet"][0] or rng.random() < _NODULAR_SHARE
    return Layer(
        semi_axes_mm=size_mm / 2 * np.array([1, rng.uniform(0.6, 1)]),
        height_mm=rng.uniform(lowest_mm, max(lowest_mm, min(_MAX_FLAT_HEIGHT_MM, 0.4 * size_mm))),
        squareness=rng.uniform(2, 4 + size_mm / 8),
        feathering=rng.uniform(0.35, 1.15),
        dip=rng.uniform(0.2, 0.5) if size_mm > 10 and rng.random() < _DIPPED_SHARE else 0.0,
        lobes=_random_waves((2, 6), rng.uniform(0, 0.06), rng),
        nodules=_random_waves((0.6, 1.6), rng.uniform(0.04, 0.16) if is_nodular else 0.0, rng),
    )


def _random_stalked(size_mm: float, lobes: np.ndarray, rng: np.random.Generator) -> Lump:
    radius = size_mm / 2
    width, tall = radius * rng.uniform(0.6, 1, 2)
    if rng.random() < _LYING_SHARE:
        # The head rests on the wall, or floats just off it with a film of fluid between.
        turn = rng.normal(0, 0.7)
        aside = radius + rng.uniform(0, 0.8 * size_mm)
        centre = np.array([aside * np.cos(turn), aside * np.sin(turn), tall + rng.uniform(-0.3, 2.2)])
    else:
        centre = unit(np.array([*rng.normal(0, 0.7, 2), 1.0])) * (tall + rng.uniform(1, 3 + 0.6 * size_mm))
        centre[2] = max(centre[2], 0.9 * tall)
    return Lump(centre, np.array([radius, width, tall]), 2.0, lobes, max(0.8, width * rng.uniform(0.2, 0.5)))


def _random_sessile(size_mm: float, most_height: float, lobes: np.ndarray, rng: np.random.Generator) -> Lump:
    radius = size_mm / 2
    height = max(size_mm * rng.uniform(0.3, most_height), min(3.0, radius))
    squareness = rng.uniform(1.6, 2.5)
    # The share of the vertical semi-axis by which the centre lies beneath the wall.
    sunk = float(np.clip(1 - height / radius, -0.6, 0.5) + rng.uniform(-0.1, 0.15))
    tall = height / (1 - sunk)
    across = radius * (1 - max(sunk, 0) ** squareness) ** (-1 / squareness)
    semi_axes = np.array([across, across * rng.uniform(0.62, 1), tall])
    return Lump(np.array([0, 0, -sunk * tall]), semi_axes, squareness, lobes)


def random_shape(kind: str, size_mm: float, rng: np.random.Generator) -> Lump | Layer:
    """A shape of one of the kinds in SIZES_MM, about `size_mm` across where it stands on a plane."""
    if kind in ("flat", "carpet"):
        return _random_layer(size_mm, rng)
    is_lobulated = kind == "mass" or rng.random() < _LOBULATED_SHARE
    lobes = _random_waves((2.5, 7), rng.uniform(0.03, 0.07) if is_lobulated else rng.uniform(0, 0.02), rng)
    if kind == "stalked":
        return _random_stalked(size_mm, lobes, rng)
    return _random_sessile(size_mm, 0.55 if kind == "mass" else 0.8, lobes, rng)


def random_kind_and_size(rng: np.random.Generator) -> tuple[str, float]:
    """Sizes are uniform in their logarithm, so small ones are the most common."""
    kind = str(rng.choice(list(_SHARES), p=list(_SHARES.values())))
    return kind, float(np.exp(rng.uniform(*np.log(SIZES_MM[kind]))))
