"""One outline in a frame, small enough to keep for every frame of a long video."""

import zlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from napari_polypcad.endoscopy.view.field import View, bounding_box, resize_mask


@dataclass(frozen=True, slots=True)
class Region:
    """A boolean mask of a frame, without loss, in a few hundred bytes. Equal masks give equal regions."""

    box: tuple[int, int, int, int]
    """row0, column0, row1, column1 in the frame; the ends are exclusive."""
    packed: bytes
    """The pixels inside `box`, eight to a byte, compressed with zlib."""

    @classmethod
    def of(cls, mask: np.ndarray) -> "Region":
        """From a boolean (rows, columns) mask that is not empty."""
        row0, column0, row1, column1 = box = bounding_box(mask)
        return cls(box, zlib.compress(np.packbits(mask[row0:row1, column0:column1]).tobytes()))

    @property
    def place(self) -> tuple[slice, slice]:
        """Indexes `box` in the frame."""
        row0, column0, row1, column1 = self.box
        return slice(row0, row1), slice(column0, column1)

    @property
    def pixels(self) -> np.ndarray:
        """The boolean mask within `box`."""
        row0, column0, row1, column1 = self.box
        height, width = row1 - row0, column1 - column0
        bits = np.unpackbits(np.frombuffer(zlib.decompress(self.packed), np.uint8), count=height * width)
        return bits.reshape(height, width).astype(bool)

    def mask(self, frame_shape: tuple[int, ...]) -> np.ndarray:
        """The boolean mask of the whole frame."""
        whole = np.zeros(frame_shape[:2], bool)
        whole[self.place] = self.pixels
        return whole

    @classmethod
    def from_view(cls, view: View, mask: np.ndarray) -> "Region | None":
        """From a boolean mask of the view; None if it covers no pixel of the frame. Only its box is resampled."""
        row0, column0, row1, column1 = view.box_in_frame(in_view := bounding_box(mask))
        pixels = resize_mask(mask[in_view[0] : in_view[2], in_view[1] : in_view[3]], (row1 - row0, column1 - column0))
        return cls.placed(pixels, (row0, column0), view.frame_shape)

    @classmethod
    def placed(cls, pixels: np.ndarray, corner: tuple[int, int], frame_shape: tuple[int, ...]) -> "Region | None":
        """A small boolean mask laid at (row, column) `corner` and cut to the frame; None if nothing of it is left."""
        top, left = max(corner[0], 0), max(corner[1], 0)
        pixels = pixels[top - corner[0] :, left - corner[1] :]
        pixels = pixels[: max(frame_shape[0] - top, 0), : max(frame_shape[1] - left, 0)]
        if not pixels.any():
            return None
        own = cls.of(pixels)
        row0, column0, row1, column1 = own.box
        return cls((top + row0, left + column0, top + row1, left + column1), own.packed)


def overlap(first: ArrayLike, second: ArrayLike) -> float:
    """The intersection over the union of two boxes (row0, column0, row1, column1)."""
    starts, stops = np.reshape([first, second], (2, 2, 2)).transpose(1, 0, 2)
    shared = np.prod(np.maximum(stops.min(axis=0) - starts.max(axis=0), 0))
    return float(shared / (np.prod(stops - starts, axis=1).sum() - shared))
