"""A stretch of a real colon in coordinates of its own, and the means to change what the scan shows there."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from napari_polypcad.ct.colon.centreline import Centreline
from napari_polypcad.ct.colon.routes import nearest_stations
from napari_polypcad.ct.geometry.sampling import blur, regrid
from napari_polypcad.ct.scan import UNSEEN, Grid, Scan, box_around, corner_of
from napari_polypcad.ct.segmentation.field import SATURATION
from napari_polypcad.ct.segmentation.lumen import HALF_HEIGHT, Lumen
from napari_polypcad.ct.simulation.abdomen import nearest_on_path
from napari_polypcad.ct.simulation.appearance import correlated_noise

_REACH_MM = 52
"""From the axis: the widest cecum, and a tumour around it."""
_ROOM_MM = 14
"""Around the lumen, for pouches and tumours."""
_OVERLAP_MM = 35
"""Coordinates run on this far past both ends."""
EXTRA_BLUR_MM = 0.6
"""With the blur of resampling, this makes an edge as soft as the real scans' edges."""
_SHARE_STEPS = 10_000
_NOISE_RANGE_HU = (10, 45)


@dataclass(frozen=True, eq=False)
class Stretch:
    """The volumes cover `box` of the lumen's arrays."""

    box: tuple[slice, ...]
    grid: Grid
    own: np.ndarray
    """This loop's lumen."""
    other: np.ndarray
    """The lumen of other loops."""
    axis: np.ndarray
    """(n, 3) indices, 1 mm apart, from _OVERLAP_MM before the start to as far after the end."""
    frames: np.ndarray
    """(n, 3, 3): at each point of the axis, the direction along it and two across it."""
    first_mm: int
    """Where `axis` begins, counted from the stretch's start."""
    nearest: np.ndarray
    """The nearest row of `axis`, or -1 far from it."""

    def coordinates(self, where: np.ndarray) -> tuple[tuple[np.ndarray, ...], np.ndarray, np.ndarray]:
        """For the voxels of a mask: their indices, mm along from the start, and complex mm across from the axis."""
        places = np.nonzero(where & (self.nearest >= 0))
        rows = self.nearest[places]
        local = np.einsum("nij,nj->ni", self.frames[rows], np.column_stack(places).astype(np.float32) - self.axis[rows])
        return places, self.first_mm + rows + local[:, 0], local[:, 1] + 1j * local[:, 2]

    def index_of(self, along_mm: float, across_mm: complex) -> np.ndarray:
        row = int(np.clip(round(along_mm) - self.first_mm, 0, len(self.axis) - 1))
        return self.axis[row] + across_mm.real * self.frames[row, 1] + across_mm.imag * self.frames[row, 2]

    def with_wall(self) -> np.ndarray:
        """This loop's lumen and the 2 mm or so around it, into which its contents are blurred."""
        return (blur(self.own, 1.4) > 0.02) & (self.own | (blur(self.own, 1.0) >= blur(self.other, 1.0)))

    def clear_of_others(self) -> np.ndarray:
        """1 away from other loops, falling to 0 in their walls."""
        return np.clip(1 - 12 * blur(self.other, 1.5), 0, 1)

    def volume_of(self, places: tuple[np.ndarray, ...], depth_mm: np.ndarray) -> np.ndarray:
        """The share of each voxel that a body fills, from how deep inside it the voxels at `places` lie."""
        share = np.zeros(self.own.shape, np.float32)
        share[places] = np.clip(0.5 + depth_mm, 0, 1)
        return blur(share, EXTRA_BLUR_MM)


def _frames(axis: np.ndarray) -> np.ndarray:
    """Carried along the axis without a twist."""
    frames = np.empty((len(axis), 3, 3), np.float32)
    side = np.array([0.53, 0.64, 0.56])
    for row, ahead in enumerate(np.gradient(axis, axis=0)):
        ahead /= np.linalg.norm(ahead) + 1e-9
        side -= (side @ ahead) * ahead
        side /= np.linalg.norm(side)
        frames[row] = ahead, side, np.cross(ahead, side)
    return frames


def _smooth_axis(points: np.ndarray, first: int, last: int, smoothing_mm: float) -> tuple[np.ndarray, np.ndarray]:
    """Points 1 mm apart between two stations, and the station of each."""
    smooth = ndimage.gaussian_filter1d(points, smoothing_mm, axis=0, mode="nearest")[first:last]
    along = np.concatenate([[0], np.cumsum(np.linalg.norm(np.diff(smooth, axis=0), axis=1))])
    steps = np.arange(along[-1])
    axis = np.column_stack([np.interp(steps, along, line) for line in smooth.T])
    return axis, first + np.interp(steps, along, np.arange(len(along)))


def stretch_of(
    lumen: Lumen, centreline: Centreline, start_mm: int, length_mm: int, smoothing_mm: float = 2.0
) -> Stretch:
    """The stretch that begins `start_mm` from the rectum, around the centreline smoothed by `smoothing_mm`."""
    points = lumen.grid.to_index(centreline.points_lps_mm)
    first, last = (
        max(start_mm - _OVERLAP_MM, 0),
        start_mm + length_mm + _OVERLAP_MM + int(smoothing_mm * length_mm / 60),
    )
    is_own = centreline.rim_on_route & (first <= centreline.rim_station) & (centreline.rim_station < last)
    extent = np.concatenate([points[first:last], lumen.grid.to_index(centreline.rim_lps_mm[is_own])])
    low, high = extent.min(axis=0), extent.max(axis=0)
    box = box_around((low + high) / 2, (high - low) / 2 + _ROOM_MM, lumen.field.shape)
    points, is_open = points - corner_of(box), lumen.field[box] > HALF_HEIGHT

    # A voxel belongs to the station that is nearest by way of the lumen, since loops touch.
    stations = nearest_stations(is_open, points)
    own = (first <= stations) & (stations < last)

    axis, axis_stations = _smooth_axis(points, first, last, smoothing_mm)
    nearest = np.full(is_open.shape, -1, np.int16)
    nearest_on_path(axis[::2].copy(), np.full(len(axis[::2]), float(_REACH_MM)), nearest)
    return Stretch(
        box=box,
        grid=lumen.grid.shifted(corner_of(box)),
        own=own,
        other=is_open & ~own,
        axis=axis.astype(np.float32),
        frames=_frames(axis),
        first_mm=-int(np.searchsorted(axis_stations, start_mm)),
        nearest=np.maximum(2 * nearest, -1),
    )


@dataclass(frozen=True, eq=False)
class Canvas:
    """A scan and its true lumen, both changed in place."""

    scan: Scan
    lumen: Lumen
    noise_hu: float
    rng: np.random.Generator

    @classmethod
    def copy_of(cls, scan: Scan, lumen: Lumen, rng: np.random.Generator) -> "Canvas":
        gas = lumen.hu[::3, ::3, ::3][lumen.field[::3, ::3, ::3] == 1]
        low, high = np.quantile(gas[gas < 0], [0.25, 0.75])
        own_lumen = replace(lumen, field=lumen.field.copy(), seen=lumen.seen.copy())
        return cls(replace(scan, hu=scan.hu.copy()), own_lumen, float(np.clip(high - low, *_NOISE_RANGE_HU)), rng)

    def paint(self, grid: Grid, share: np.ndarray, hu: float) -> None:
        """Blend a material into the scan. `share` is a volume on the 1 mm `grid`."""
        low, high = self.scan.grid.to_index(grid.to_lps([(0, 0, 0), np.array(share.shape) - 1]))
        box = box_around((low + high) / 2, (high - low) / 2 - 1, self.scan.hu.shape)
        first = grid.to_index(self.scan.grid.to_lps(corner_of(box)))
        positions = [
            start + step * np.arange(side.stop - side.start)
            for start, side, step in zip(first, box, self.scan.grid.spacing_mm, strict=True)
        ]
        fine, crop = regrid((share * _SHARE_STEPS).astype(np.int16), positions), self.scan.hu[box]
        changed = (fine > 0) & (crop > UNSEEN)
        for k in np.flatnonzero(changed.any(axis=(1, 2))):
            material = hu + self.noise_hu * correlated_noise((1, *crop.shape[1:]), self.rng)[0][changed[k]]
            before = crop[k][changed[k]]
            crop[k][changed[k]] = np.rint(before + fine[k][changed[k]] / _SHARE_STEPS * (material - before))

    def fill(self, stretch: Stretch, share: np.ndarray, hu: float) -> None:
        """Put something that is no lumen into the stretch."""
        self.paint(stretch.grid, share, hu)
        field = self.lumen.field[stretch.box]
        np.minimum(field, (1 - share) / np.float32(SATURATION), out=field)
        np.maximum(field, 0, out=field)

    def hollow(self, stretch: Stretch, share: np.ndarray) -> None:
        """Add gas to the lumen."""
        self.paint(stretch.grid, share, self.lumen.materials.air_hu)
        field = self.lumen.field[stretch.box]
        np.maximum(field, np.minimum(share / np.float32(SATURATION), 1), out=field)
