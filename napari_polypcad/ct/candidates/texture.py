"""Haralick features of the tissue under a patch, against the tissue around it (Fiori et al., section III-B)."""

import numpy as np

from napari_polypcad.ct.geometry.sampling import lower_to_squared_distances
from napari_polypcad.parallel.compiled import kernel

_NAMES = ("entropy", "energy", "contrast", "sum_mean", "homogeneity", "mean_hu")
_ENTROPY, _ENERGY, _CONTRAST, _SUM_MEAN, _HOMOGENEITY, _MEAN_HU = range(len(_NAMES))
TEXTURE_FEATURES = tuple(f"{name}_difference" for name in _NAMES)
ABSOLUTE_TEXTURE_FEATURES = tuple(f"{name}_inside" for name in _NAMES)
GREY_LEVELS = 16
_LOWEST_HU, _HU_PER_LEVEL = -400, 50  # coarse on purpose: finer levels would measure the scanner's noise
_DEPTHS_MM, _SHELL_MM = (2.0, 3.0, 4.0), 2.0  # the paper gives none
_REACH_MM = _DEPTHS_MM[-1] + _SHELL_MM
_DIRECTIONS = ((1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 0, 1), (1, 1, 0), (0, 1, 1), (1, 1, 1))
_TYPICAL_SPREAD = (0.5, 0.05, 3.0, 2.0, 0.1, 50.0)  # of each feature among candidates, to weigh them alike
_TISSUE_BELOW = 0.35  # of the lumen's field
_MAX_POINTS = 80


@kernel
def _add_matrix_features(pairs: np.ndarray, total: int, features: np.ndarray) -> None:
    """`pairs` counts each pair of grey levels once, with the lower first; the co-occurrence matrix is symmetric."""
    for a in range(GREY_LEVELS):
        for b in range(a, GREY_LEVELS):
            if pairs[a, b]:
                share = pairs[a, b] / total
                p = share if a == b else share / 2
                features[_ENTROPY] -= share * np.log(np.float32(p))
                features[_ENERGY] += share * p
                features[_CONTRAST] += share * (b - a) ** 2
                features[_SUM_MEAN] += share * (a + b) / 2
                features[_HOMOGENEITY] += share / (1 + b - a)


@kernel
def haralick(hu: np.ndarray, regions: np.ndarray, count: int) -> np.ndarray:
    """Five co-occurrence features averaged over seven directions, then the mean HU (Haralick et al. 1973).

    Bit n of the uint8 `regions` says whether a voxel lies in region n. Returns (count, 6); an empty region gives 0.
    """
    pairs = np.zeros((count, len(_DIRECTIONS), GREY_LEVELS, GREY_LEVELS), np.int32)
    totals, voxels = np.zeros((count, len(_DIRECTIONS)), np.int64), np.zeros(count, np.int64)
    features = np.zeros((count, len(_NAMES)))
    depth, height, width = hu.shape
    for k in range(depth):
        for j in range(height):
            for i in range(width):
                own = regions[k, j, i]
                if not own:
                    continue
                for region in range(count):
                    voxels[region] += own >> region & 1
                    features[region, _MEAN_HU] += (own >> region & 1) * hu[k, j, i]
                a = min(max(hu[k, j, i] - _LOWEST_HU, 0) // _HU_PER_LEVEL, GREY_LEVELS - 1)
                for n, (dk, dj, di) in enumerate(_DIRECTIONS):
                    if k + dk < depth and j + dj < height and i + di < width:
                        common = own & regions[k + dk, j + dj, i + di]
                        b = min(max(hu[k + dk, j + dj, i + di] - _LOWEST_HU, 0) // _HU_PER_LEVEL, GREY_LEVELS - 1)
                        for region in range(count if common else 0):
                            pairs[region, n, min(a, b), max(a, b)] += common >> region & 1
                            totals[region, n] += common >> region & 1
    for region in range(count):
        directions = 0
        for n in range(len(_DIRECTIONS)):
            directions += totals[region, n] > 0
            _add_matrix_features(pairs[region, n], totals[region, n], features[region])
        for n in range(len(_NAMES)):
            features[region, n] /= max(voxels[region] if n == _MEAN_HU else directions, 1)
    return features


@kernel
def differential_texture(hu: np.ndarray, field: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The texture of V1, the tissue near a patch, against V2, the shell of tissue around V1.

    Parameters
    ----------
    hu, field : (Z, Y, X) ndarray
        The CT values and the lumen's field, on a 1 mm grid.
    points : (N, 3) ndarray
        The patch's vertices, as array indices.

    Returns
    -------
    features : (12,) ndarray
        V1 − V2, then V1 alone, for the depth of V1 at which the two differ most.
    """
    low, high = np.empty(3, np.int64), np.empty(3, np.int64)
    for axis in range(3):
        low[axis] = max(points[:, axis].min() - _REACH_MM, 0)
        high[axis] = min(points[:, axis].max() + _REACH_MM + 1, hu.shape[axis])
    squared = np.full((high[0] - low[0], high[1] - low[1], high[2] - low[2]), np.inf, np.float32)
    lower_to_squared_distances(squared, points[:: len(points) // _MAX_POINTS + 1] - low, (1.0, 1.0, 1.0), _REACH_MM)
    regions = np.zeros(squared.shape, np.uint8)
    for k, j, i in np.ndindex(squared.shape):
        if squared[k, j, i] <= _REACH_MM**2 and field[k + low[0], j + low[1], i + low[2]] < _TISSUE_BELOW:
            for n, depth in enumerate(_DEPTHS_MM):
                is_inner = squared[k, j, i] <= depth**2
                is_shell = not is_inner and squared[k, j, i] <= (depth + _SHELL_MM) ** 2
                regions[k, j, i] |= (is_inner | is_shell << 1) << 2 * n
    textures = haralick(hu[low[0] : high[0], low[1] : high[1], low[2] : high[2]], regions, 2 * len(_DEPTHS_MM))
    features, best = np.zeros(2 * len(_NAMES)), -1.0
    for depth_id in range(len(_DEPTHS_MM)):
        inner, shell = textures[2 * depth_id], textures[2 * depth_id + 1]
        difference = 0.0
        for n in range(len(_NAMES)):
            difference += abs(inner[n] - shell[n]) / _TYPICAL_SPREAD[n]
        if inner[_ENERGY] > 0 and shell[_ENERGY] > 0 and difference > best:
            best = difference
            for n in range(len(_NAMES)):
                features[n], features[len(_NAMES) + n] = inner[n] - shell[n], inner[n]
    return features
