"""The generic Fourier descriptor of a shape (Zhang and Lu 2002)."""

import numpy as np
from scipy import ndimage

RADIAL_FREQUENCIES, ANGULAR_FREQUENCIES = 4, 9


def _offsets(mask: np.ndarray) -> tuple[np.ndarray, complex]:
    """The shape's pixels about their centroid, and the centroid, as column + i·row."""
    rows, columns = np.nonzero(mask)
    if len(rows) < 2:
        raise ValueError("A shape needs at least two pixels.")
    points = columns + 1j * rows
    centroid = complex(columns.mean(), rows.mean())
    return points - centroid, centroid


def _powers(base: np.ndarray, count: int) -> np.ndarray:
    powers = np.ones((count, len(base)), complex)
    for exponent in range(1, count):
        np.multiply(powers[exponent - 1], base, out=powers[exponent])
    return powers


def gfd(mask: np.ndarray) -> np.ndarray:
    """The generic Fourier descriptor of a shape (Zhang and Lu 2002), summed over its pixels.

    Parameters
    ----------
    mask : (rows, columns) ndarray of bool
        With at least two pixels set.

    Returns
    -------
    descriptor : (4, 9) ndarray
        Magnitudes by radial and angular frequency, which do not change with place, size or turning.
        [0, 0] is the share of its bounding circle that the shape fills.
    """
    offsets, _ = _offsets(mask)
    distance = np.abs(offsets)
    radius = distance.max()
    radial = _powers(np.exp(-2j * np.pi * distance / radius), RADIAL_FREQUENCIES)
    angular = _powers(offsets.conj() / np.maximum(distance, 1e-9), ANGULAR_FREQUENCIES)
    descriptor = np.abs(np.einsum("rn,an->ra", radial, angular)) / len(offsets)
    descriptor[0, 0] = len(offsets) / (np.pi * radius**2)
    return descriptor


def polar_raster(mask: np.ndarray, shape: tuple[int, int] = (64, 128)) -> np.ndarray:
    """A shape unrolled about its centroid.

    Parameters
    ----------
    mask : (rows, columns) ndarray of bool
    shape : (int, int)
        The numbers of radii and of angles.

    Returns
    -------
    raster : ndarray of float32, of that shape
        From 0 to 1. Rows run from the centre to the farthest pixel, and columns once round.
    """
    offsets, centroid = _offsets(mask)
    turns = np.exp(2j * np.pi * np.arange(shape[1]) / shape[1])
    points = centroid + np.linspace(0, np.abs(offsets).max(), shape[0])[:, None] * turns
    return ndimage.map_coordinates(mask.astype(np.float32), [points.imag, points.real], order=1)
