"""Picture files, read upright as 8-bit RGB."""

import hashlib
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from napari_polypcad.errors import InputError

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".tif", ".tiff", ".bmp", ".webp")
MAX_PIXELS = 64_000_000

_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "WEBP")
_DEPTHS = (8, 10, 12, 14, 16)
_TIFF_MARKS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_COLOUR_SAMPLES = (3, 4)


@dataclass(frozen=True, eq=False)
class Picture:
    """A file's pixels, upright and otherwise as stored."""

    values: np.ndarray
    """(rows, columns), or (rows, columns, 2 to 4) for grey with alpha, RGB and RGBA; of any depth."""
    palette: np.ndarray | None = None
    """(n, 3 or 4) uint8, if `values` are its indices."""
    is_lossy: bool = False

    @property
    def colours(self) -> np.ndarray:
        return self.values if self.palette is None else self.palette.take(self.values, axis=0, mode="clip")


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
def _naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Image.DecompressionBombError as error:
        raise InputError(f"{path.name} has more than the limit of {MAX_PIXELS // 10**6} million pixels.") from error
    except UnidentifiedImageError as error:
        raise InputError(f"{path.name} is damaged or is no PNG, JPEG, TIFF, BMP or WebP picture.") from error
    except Exception as error:  # each decoder has its own kinds
        cause = getattr(error, "strerror", None) or "it is damaged or cut short"
        raise InputError(f"{path.name} cannot be read: {cause}.") from error


def _upright(pixels: np.ndarray, orientation: Any) -> np.ndarray:
    """By the orientation tag of EXIF and TIFF: 2 to 4 are flips, and 5 to 8 the same with rows and columns swapped."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    return pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def _read_with_pillow(path: Path, page: int) -> Picture:
    with Image.open(path, formats=_FORMATS) as file:
        file.seek(page)
        check_size(path.name, file.height, file.width)
        palette = None
        if file.format == "PNG" and file.mode[0] != "I" and ";16" in str(file.tile[0].args):
            import imagecodecs  # Pillow keeps only the high byte of deep colour, which is nearly black at 10 bits

            values = imagecodecs.png_decode(path.read_bytes())
        elif file.mode == "P":
            file.apply_transparency()
            values, palette = np.asarray(file), np.reshape(file.getpalette("RGBA") or (), (-1, 4)).astype(np.uint8)
        elif file.has_transparency_data:
            values = np.asarray(file.convert("RGBA"))
        else:
            values = np.asarray(file if file.mode[0] in "IF" or file.mode in ("L", "RGB") else file.convert("RGB"))
        # Pillow has turned a TIFF already, and then taken its tag away.
        orientation = file.getexif().get(ExifTags.Base.Orientation)
        return Picture(_upright(values, orientation), palette, is_lossy=file.format in ("JPEG", "MPO"))


def _is_tiff(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in _TIFF_MARKS


def _opened_tiff(path: Path) -> Any:
    import tifffile

    logging.getLogger("tifffile").disabled = True  # it would print tag values, and damage is reported anyway
    return tifffile.TiffFile(path)


def _colour_axis(tiff: Any) -> int | None:
    """If the file is one colour picture stored as grey pages: a page for each channel, or one for each row."""
    first = tiff.pages.first
    if first.samplesperpixel == 1 and first.imagewidth in _COLOUR_SAMPLES and len(tiff.series[0].shape) == 3:
        return 2
    has_channels = (tiff.is_imagej or tiff.is_ome or tiff.is_shaped) and tiff.series[0].axes in ("CYX", "SYX")
    return 0 if has_channels and first.samplesperpixel == 1 and tiff.series[0].shape[0] == 3 else None


def _read_tiff(path: Path, number: int) -> Picture:
    from tifffile import COMPRESSION, PHOTOMETRIC

    with _opened_tiff(path) as tiff:
        if (axis := _colour_axis(tiff)) is not None:
            check_size(path.name, *np.delete(tiff.series[0].shape, axis).tolist())
            return Picture(np.moveaxis(tiff.series[0].asarray(), axis, -1))
        page = tiff.pages[number].aspage()
        check_size(path.name, page.imagelength, page.imagewidth)
        is_jpeg, kind = page.compression == COMPRESSION.JPEG, page.photometric
        plain = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE)
        if kind not in plain and not (is_jpeg and kind == PHOTOMETRIC.YCBCR) and page.samplesperpixel > 1:
            return _read_with_pillow(path, number)  # it converts CMYK, Lab and YCbCr
        if page.size > 4 * page.imagelength * page.imagewidth:
            raise InputError(f"{path.name} holds more than four values a pixel, so it is no picture.")
        if not all(page.databytecounts) or page.dataoffsets[-1] + page.databytecounts[-1] > tiff.filehandle.size:
            raise EOFError  # tifffile would fill in black
        values = np.moveaxis(page.asarray(maxworkers=1), 0, -1) if page.axes[0] == "S" else page.asarray(maxworkers=1)
        if kind == PHOTOMETRIC.MINISWHITE:
            values = ~values if values.dtype == bool else (2**page.bitspersample - 1) - values
        if values.dtype == bool:
            values = values * np.uint8(255)
        palette = to_bytes(page.colormap.T) if kind == PHOTOMETRIC.PALETTE else None
        return Picture(_upright(values, page.tags.valueof("Orientation")), palette, is_jpeg)


def picture_pages(path: Path) -> list[int]:
    """The pages that are pictures, without thumbnails. Only a TIFF has several. What is no picture is refused."""
    with _naming_damage(path):
        if not _is_tiff(path):
            Image.open(path, formats=_FORMATS).close()
            return [0]
        with _opened_tiff(path) as tiff:
            if _colour_axis(tiff) is not None:
                return [0]
            pages = (page.aspage() for page in tiff.pages)
            return [number for number, page in enumerate(pages) if not (page.is_reduced or page.is_mask)] or [0]


def open_picture(path: Path, page: int | None = None) -> Picture:
    """One page; by default the first that is no thumbnail."""
    with _naming_damage(path):
        if _is_tiff(path):
            return _read_tiff(path, picture_pages(path)[0] if page is None else page)
        return _read_with_pillow(path, 0)


def read_picture(path: str | Path, page: int | None = None) -> np.ndarray:
    """Read a picture file.

    Parameters
    ----------
    path : str or Path
        A PNG, JPEG, TIFF, BMP or WebP file of any depth.
    page : int, optional
        Of a TIFF, counted from 0. By default the first that is no thumbnail.

    Returns
    -------
    (rows, columns, 3) ndarray of uint8
        RGB, turned upright by the file's orientation tag.
    """
    return as_rgb(open_picture(Path(path), page).colours)


def frame_key(frame: np.ndarray) -> str:
    """Identifies a frame by its pixels, whatever its file is called."""
    return hashlib.sha256(str(frame.shape).encode() + frame.tobytes()).hexdigest()
