"""Picture files, read upright as 8-bit RGB."""

import hashlib
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av
import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps, UnidentifiedImageError

from napari_polypcad.errors import InputError

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".tif", ".tiff", ".bmp", ".webp")
MAX_PIXELS = 64_000_000

_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "WEBP")
_DEPTHS = (8, 10, 12, 14, 16)


def check_size(name: str, height: int, width: int) -> None:
    if height * width > MAX_PIXELS:
        raise InputError(f"{name} has {width}×{height} pixels; the limit is {MAX_PIXELS // 10**6} million.")


def to_bytes(pixels: np.ndarray, bits: int | None = None) -> np.ndarray:
    """Scale to 0..255. Cameras put 10 or 12 bits in 16, so the depth is by default the least that holds the values."""
    if pixels.dtype == np.uint8:
        return pixels
    pixels = np.nan_to_num(pixels.astype(np.float32), posinf=0, neginf=0)
    largest = float(pixels.max())
    depths = (1, *_DEPTHS) if bits is None else (bits,)
    white = next((2**depth - 1 for depth in depths if largest < 2**depth), largest)
    return np.clip(np.rint(pixels * (255 / white)), 0, 255).astype(np.uint8)


def as_rgb(pixels: np.ndarray) -> np.ndarray:
    """From a grey, RGB or RGBA array of any depth. What is transparent becomes black, like the surround."""
    pixels = np.atleast_3d(pixels)
    if pixels.ndim != 3 or pixels.shape[2] > 4 or not pixels.size:
        raise InputError(f"A frame has the shape (rows, columns) or (rows, columns, 3), not {pixels.shape}.")
    rgb = to_bytes(pixels[..., :3]) if pixels.shape[2] > 2 else to_bytes(pixels[..., :1]).repeat(3, axis=2)
    # Some frame grabbers leave the whole alpha channel at zero.
    if pixels.shape[2] in (2, 4) and pixels[..., -1].any():
        rgb = rgb * (pixels[..., -1:] > 0)
    return np.ascontiguousarray(rgb)


@contextmanager
def opened_picture(path: Path) -> Iterator[ImageFile.ImageFile]:
    """The file with its pixels not yet read. Faults in reading them become one sentence too."""
    try:
        with Image.open(path, formats=_FORMATS) as picture:
            check_size(path.name, picture.height, picture.width)
            yield picture
    except Image.DecompressionBombError as error:
        raise InputError(f"{path.name} has more than the limit of {MAX_PIXELS // 10**6} million pixels.") from error
    except UnidentifiedImageError as error:
        raise InputError(f"{path.name} is damaged or is no PNG, JPEG, TIFF, BMP or WebP picture.") from error
    except (OSError, SyntaxError, ValueError, TypeError, EOFError, struct.error, av.FFmpegError) as error:
        cause = getattr(error, "strerror", None) or "it is damaged or cut short"
        raise InputError(f"{path.name} cannot be read: {cause}.") from error


def stored_pixels(picture: Image.Image) -> np.ndarray:
    """Upright, as grey of the file's own depth, RGB or RGBA."""
    upright = ImageOps.exif_transpose(picture)
    if upright.has_transparency_data:
        return np.asarray(upright.convert("RGBA"))
    return np.asarray(upright if upright.mode[0] in "IF" or upright.mode == "L" else upright.convert("RGB"))


def page_count(path: Path) -> int:
    with opened_picture(path) as picture:
        return getattr(picture, "n_frames", 1) if picture.format == "TIFF" else 1


def read_picture(path: Path, page: int = 0) -> np.ndarray:
    """(rows, columns, 3) uint8."""
    with opened_picture(path) as picture:
        picture.seek(page)
        if picture.mode == "RGB" and page == 0 and any(";16" in str(tile.args) for tile in picture.tile):
            # Pillow keeps only the high byte of 16-bit colour, which is nearly black in 10- and 12-bit pictures.
            with path.open("rb") as stream, av.open(stream, "r") as deep:
                pixels = next(deep.decode(video=0)).to_ndarray(format="rgb48le")
            shallow = Image.fromarray(to_bytes(pixels))
            shallow.getexif()[ExifTags.Base.Orientation] = picture.getexif().get(ExifTags.Base.Orientation, 1)
            return stored_pixels(shallow)
        return as_rgb(stored_pixels(picture))


def frame_key(frame: np.ndarray) -> str:
    """Identifies a frame by its pixels, whatever its file is called."""
    return hashlib.sha256(str(frame.shape).encode() + frame.tobytes()).hexdigest()
