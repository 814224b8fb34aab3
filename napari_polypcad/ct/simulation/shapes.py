"""Random polyp shapes, as signed distances in a frame whose third axis points out of the wall."""

from dataclasses import dataclass

import numpy as np

from napari_polypcad.ct.geometry.raycast import unit

SHAPES = ("sessile", "stalked", "flat", "mass")


@dataclass(frozen=True, eq=False)
class Shape:
    kind: str
    centre_mm: np.ndarray
    semi_axes_mm: np.ndarray
    squareness: float
    """2 is an ellipsoid; more gives a plateau with a steeper edge."""
    lobes: np.ndarray
    """(n, 5): wave vector, phase and amplitude of the ripples on the surface."""
    stalk_radius_mm: float

    @property
    def reach_mm(self) -> float:
        return float(np.linalg.norm(self.centre_mm) + 1.25 * self.semi_axes_mm.max())

    def head(self, points_mm: np.ndarray) -> np.ndarray:
        """Roughly the signed distance to the head, negative inside."""
        offsets = points_mm - self.centre_mm.astype(np.float32)
        scaled = offsets / self.semi_axes_mm.astype(np.float32)
        across, up = np.hypot(scaled[..., 0], scaled[..., 1]), np.abs(scaled[..., 2])
        norm = (across**self.squareness + up**self.squareness) ** (1 / self.squareness) + 1e-6
        directions = scaled / (np.hypot(across, up) + 1e-6)[..., None]
        lobes = self.lobes.astype(np.float32)
        ripple = np.cos(directions @ lobes[:, :3].T + lobes[:, 3]) @ lobes[:, 4]
        steepness = np.linalg.norm(directions / self.semi_axes_mm.astype(np.float32), axis=-1) + 1e-6
        return (norm - 1 - ripple) / steepness

    def stalk(self, points_mm: np.ndarray) -> np.ndarray:
        if not self.stalk_radius_mm:
            return np.full(points_mm.shape[:-1], np.inf, np.float32)
        along = np.clip(points_mm @ self.centre_mm / (self.centre_mm @ self.centre_mm), 0, 1)
        from_axis = np.linalg.norm(points_mm - along[..., None] * self.centre_mm, axis=-1)
        # It tapers away beneath the wall, or it would come out of the back of a fold as a second polyp.
        return from_axis - self.stalk_radius_mm * (1.25 - 0.4 * along) + 1.2 * np.maximum(-points_mm[..., 2], 0)


def random_shape(kind: str, size_mm: float, rng: np.random.Generator) -> Shape:
    """A shape of one of SHAPES, about `size_mm` across where it stands on a plane."""
    radius = size_mm / 2
    width = radius * rng.uniform(0.65, 1.0)
    waves = rng.normal(size=(6, 3))
    waves *= rng.uniform(2.5, 7, (6, 1)) / np.linalg.norm(waves, axis=1, keepdims=True)
    lobulation = rng.uniform(0.03, 0.07) if kind == "mass" or rng.random() < 0.35 else rng.uniform(0, 0.02)
    lobes = np.column_stack([waves, rng.uniform(0, 2 * np.pi, 6), lobulation * rng.uniform(0.3, 1, 6)])
    if kind == "stalked":
        tall = radius * rng.uniform(0.75, 1.0)
        lean = unit(np.array([*rng.normal(0, 0.7, 2), 1.0]))
        centre = lean * (tall + rng.uniform(1, 3 + 0.6 * size_mm))
        centre[2] = max(centre[2], 0.9 * tall)
        return Shape(
            kind, centre, np.array([radius, width, tall]), 2.0, lobes, max(0.8, width * rng.uniform(0.25, 0.5))
        )
    if kind == "flat":
        height = rng.uniform(min(1.2 + size_mm / 25, 2), min(2.9, 0.4 * size_mm))
        squareness, sunk = rng.uniform(2, 3.5), rng.uniform(0, 0.6)
    else:
        height = max(size_mm * rng.uniform(0.3, 0.55 if kind == "mass" else 0.8), min(3.0, 0.5 * size_mm))
        squareness, sunk = 2.0, float(np.clip(1 - height / radius, -0.6, 0.5) + rng.uniform(-0.1, 0.15))
    # `sunk` is the share of the vertical semi-axis by which the centre lies beneath the wall.
    tall = height / (1 - sunk)
    widening = (1 - max(sunk, 0) ** squareness) ** (-1 / squareness)
    return Shape(
        kind,
        np.array([0, 0, -sunk * tall]),
        np.array([radius * widening, width * widening, tall]),
        squareness,
        lobes,
        0.0,
    )


def random_kind_and_size(rng: np.random.Generator) -> tuple[str, float]:
    kind = str(rng.choice(SHAPES, p=[0.54, 0.2, 0.2, 0.06]))
    low, high = {"sessile": (3, 20), "stalked": (5, 24), "flat": (5, 24), "mass": (20, 46)}[kind]
    return kind, float(np.exp(rng.uniform(np.log(low), np.log(high))))
