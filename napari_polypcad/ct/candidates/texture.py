"""Haralick features of the tissue under a patch, against the tissue around it (Fiori et al., section III-B)."""

import numpy as np

from napari_polypcad.parallel.compiled import kernel

_NAMES = ("entropy", "energy", "contrast", "sum_mean", "homogeneity", "mean_hu")
TEXTURE_FEATURES = tuple(f"{name}_difference" for name in _NAMES)
ABSOLUTE_TEXTURE_FEATURES = tuple(f"{name}_inside" for name in _NAMES)
GREY_LEVELS = 16
_LOWEST_HU, _HU_PER_LEVEL = -400, 50  # coarse on purpose: finer levels would measure the scanner's noise
_DEPTHS_MM = (2.0, 3.0, 4.0)
_SHELL_MM = 2.0
_DIRECTIONS = ((1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 0, 1), (1, 1, 0), (0, 1, 1), (1, 1, 1))
_TYPICAL_SPREAD = (0.5, 0.05, 3.0, 2.0, 0.1, 50.0)
_TISSUE_BELOW = 0.35
_MAX_POINTS = 80


@kernel
def haralick(hu: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Five co-occurrence features averaged over seven directions, then the mean HU, of the voxels `inside`."""
    counts = np.zeros((len(_DIRECTIONS), GREY_LEVELS, GREY_LEVELS))
    features, voxels = np.zeros(6), 0
    depth, height, width = hu.shape
    for k in range(depth):
        for j in range(height):
            for i in range(width):
                if inside[k, j, i]:
                    voxels += 1
                    features[5] += hu[k, j, i]
                    a = min(max((hu[k, j, i] - _LOWEST_HU) // _HU_PER_LEVEL, 0), GREY_LEVELS - 1)
                    for n, (dk, dj, di) in enumerate(_DIRECTIONS):
                        if k + dk < depth and j + dj < height and i + di < width and inside[k + dk, j + dj, i + di]:
                            b = min(max((hu[k + dk, j + dj, i + di] - _LOWEST_HU) // _HU_PER_LEVEL, 0), GREY_LEVELS - 1)
                            counts[n, a, b] += 1
                            counts[n, b, a] += 1
    directions = 0
    for matrix in counts:
        total = matrix.sum()
        directions += total > 0
        for a in range(GREY_LEVELS):
            for b in range(GREY_LEVELS):
                if matrix[a, b] > 0:
                    p = matrix[a, b] / total
                    features[0] -= p * np.log(p)
                    features[1] += p * p
                    features[2] += p * (a - b) ** 2
                    features[3] += p * (a + b) / 2
                    features[4] += p / (1 + abs(a - b))
    for n in range(6):
        features[n] /= max(directions if n < 5 else voxels, 1)
    return features


@kernel
def _tissue_distance(field: np.ndarray, points: np.ndarray, reach: float) -> np.ndarray:
    """The squared distance of each tissue voxel to the nearest point; large for lumen and beyond `reach`."""
    squared = np.full(field.shape, 1e6, np.float32)
    for n in range(len(points)):
        z, y, x = points[n, 0], points[n, 1], points[n, 2]
        for k in range(max(int(z - reach), 0), min(int(z + reach) + 1, field.shape[0])):
            for j in range(max(int(y - reach), 0), min(int(y + reach) + 1, field.shape[1])):
                plane = (k - z) ** 2 + (j - y) ** 2
                if plane < reach * reach:
                    for i in range(max(int(x - reach), 0), min(int(x + reach) + 1, field.shape[2])):
                        if field[k, j, i] < _TISSUE_BELOW:
                            squared[k, j, i] = min(squared[k, j, i], plane + (i - x) ** 2)
    return squared


def differential_texture(hu: np.ndarray, field: np.ndarray, points: np.ndarray) -> np.ndarray:
    """V1 − V2, then V1 alone, for the depth of V1 at which the two differ most. `points` are the patch's vertices."""
    reach = _DEPTHS_MM[-1] + _SHELL_MM
    low = np.maximum(points.min(axis=0) - reach, 0).astype(int)
    box = tuple(map(slice, low, (points.max(axis=0) + reach + 1).astype(int)))
    return _most_different(hu[box].copy(), field[box].copy(), points[:: len(points) // _MAX_POINTS + 1] - low, reach)


@kernel
def _most_different(hu: np.ndarray, field: np.ndarray, points: np.ndarray, reach: float) -> np.ndarray:
    squared = _tissue_distance(field, points, reach)
    features, best = np.zeros(12), -1.0
    for depth in _DEPTHS_MM:
        within = squared <= depth**2
        inner, outer = haralick(hu, within), haralick(hu, (squared <= (depth + _SHELL_MM) ** 2) & ~within)
        difference = 0.0
        for n in range(6):
            difference += abs(inner[n] - outer[n]) / _TYPICAL_SPREAD[n]
        if inner[1] > 0 and outer[1] > 0 and difference > best:
            best = difference
            for n in range(6):
                features[n], features[6 + n] = inner[n] - outer[n], inner[n]
    return features
