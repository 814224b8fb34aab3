"""Read a DICOM series. Slices are placed by position alone, never by number or SliceLocation."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pydicom
from pydicom.pixels import iter_pixels

from napari_polypcad.ct.reading.containers import Opener, opened
from napari_polypcad.ct.reading.dicom.contents import Kind, has_positions
from napari_polypcad.ct.reading.dicom.headers import details_of, is_lossy, number_of, numbers_of, tagged_position_of
from napari_polypcad.ct.reading.dicom.series import Series
from napari_polypcad.ct.reading.dicom.stacking import difference_hu, stack_slices
from napari_polypcad.ct.reading.geometry import MIN_SLICES, check_size, placed, to_hu
from napari_polypcad.ct.reading.spacing import NO_ORIENTATION, Placement, Stated, settled, unknown_spacing
from napari_polypcad.ct.scan import UNSEEN, Direction, Position, Scan, triple
from napari_polypcad.errors import InputError
from napari_polypcad.parallel.decoding import EncodedFrame, encoded_frames, is_compressed, silence_pydicom
from napari_polypcad.parallel.threads import ordered_map
from napari_polypcad.progress import Progress

_GRAVITY: dict[Position | None, Direction] = {
    "supine": (0, 1, 0),
    "prone": (0, -1, 0),
    "left decubitus": (0, 0, 1),
    "right decubitus": (0, 0, -1),
}
_AXIAL = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0)
_REAL_HU = (-1100, 3071)  # a padding value in this range would punch holes in the lumen or in bone
_GARBLED_HU = 60.0  # a slice that differs from its neighbours by this much more than they do from each other
_SCANNER_MATRIX = 512
_LEVEL_COSINE = 1e-3  # within this a slice has one z
_STRAY_MM = 500.0  # from any other slice
_KIND_NOTES: dict[int, str] = {
    Kind.REFORMAT: "The series is a reformat; the scanner's axial slices would show small polyps better.",
    Kind.MATERIAL_MAP: "The series is virtual non-contrast or a material map: polyps under fluid may be missed.",
}


@dataclass(frozen=True, eq=False)
class _Slice:
    header: pydicom.Dataset
    frame: int
    pixels: np.ndarray | EncodedFrame | None
    """As stored, and later in HU; None if they are damaged."""

    @property
    def number(self) -> float:
        """The one that other viewers show; NaN if there is none."""
        is_one_of_many = number_of(self.header, "NumberOfFrames", 1) > 1
        return self.frame + 1 if is_one_of_many else number_of(self.header, "InstanceNumber", np.nan)

    @property
    def position_lps_mm(self) -> tuple[float, ...]:
        position = numbers_of(self.header, "ImagePositionPatient", self.frame)
        return position if len(position) == 3 else (np.nan,) * 3


def _frames(header: pydicom.Dataset) -> Iterator[np.ndarray | EncodedFrame]:
    return encoded_frames(header, header.PixelData) if is_compressed(header) else iter_pixels(header)


def _stored(open_file: Opener, series: Series, progress: Progress) -> Iterator[_Slice]:
    """The slices as their files hold them; a damaged file gives one without pixels."""
    unknown_encodings = 0
    for done, name in enumerate(series.files):
        progress("Reading", done / len(series.files))
        try:
            with open_file(name) as stream:
                header = pydicom.dcmread(stream, force=True)
            if (header.Rows, header.Columns) != series.stack.shape:
                raise ValueError("changed since it was listed")
            if "TransferSyntaxUID" not in header.file_meta:
                header.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
            for frame, pixels in enumerate(_frames(header)):
                if not series.chosen_frames or (name, frame) in series.chosen_frames:
                    yield _Slice(header, frame, pixels)
            del header.PixelData
        except MemoryError:
            raise
        except Exception as error:  # pydicom raises many kinds on a damaged file; the reader is told of it
            unknown_encodings += isinstance(error, InputError)
            if unknown_encodings > len(series.files) / 2:  # in only a few, it is damage
                raise
            yield _Slice(pydicom.Dataset(), 0, None)


def _decoded(image: _Slice) -> _Slice:
    return replace(image, pixels=image.pixels.decode()) if isinstance(image.pixels, EncodedFrame) else image


def _in_hu(image: _Slice, shape: tuple[int, int]) -> np.ndarray | None:
    if not isinstance(stored := image.pixels, np.ndarray) or stored.shape != shape:
        return None
    slope = number_of(image.header, "RescaleSlope", 1.0, image.frame)
    intercept = number_of(image.header, "RescaleIntercept", 0.0, image.frame)
    hu = to_hu(stored, slope, intercept)
    padding = image.header.get("PixelPaddingValue")
    if isinstance(padding, int) and not _REAL_HU[0] < padding * slope + intercept < _REAL_HU[1]:
        hu[stored == padding] = UNSEEN
    return hu


def _read_slices(container: Path, series: Series, progress: Progress) -> tuple[list[_Slice], list[np.ndarray], int]:
    """The sound slices, their values in HU, and how many others there are."""
    silence_pydicom()
    images, planes, damaged = [], [], 0
    with opened(container) as open_file:
        stored = _stored(open_file, series, progress)
        first = next(stored)
        # Decoding takes longer than reading and happens in other processes, so several frames go at once.
        each = map if isinstance(first.pixels, np.ndarray) else ordered_map
        for image in each(_decoded, itertools.chain([first], stored)):
            if (hu := _in_hu(image, series.stack.shape)) is None:
                damaged += 1
            else:
                images.append(replace(image, pixels=None))
                planes.append(hu)
    return images, planes, damaged


def _are_garbled(planes: list[np.ndarray]) -> np.ndarray:
    """For slices in order, which are unlike their neighbours. Past a flipped bit, decoders go on without a word."""
    is_garbled = np.zeros(len(planes), bool)
    for n in range(len(planes) if len(planes) > 2 else 0):
        middle = min(max(n, 1), len(planes) - 2)
        one, other = (planes[k] for k in (middle - 1, middle, middle + 1) if k != n)
        unlike = min(difference_hu(planes[n], one), difference_hu(planes[n], other))
        is_garbled[n] = unlike > 2 * difference_hu(one, other) + _GARBLED_HU
    return is_garbled


def _sound(images: list[_Slice], planes: list[np.ndarray], heights: np.ndarray) -> list[int]:
    """The indices of the slices that were decoded properly, and that lie with the others."""
    order = np.argsort(heights, kind="stable")[: np.count_nonzero(np.isfinite(heights))]
    is_far = np.diff(heights[order], prepend=-np.inf, append=np.inf) > _STRAY_MM
    order = order[~(is_far[:-1] & is_far[1:])]
    if any(is_compressed(image.header) for image in images):
        order = order[~_are_garbled([planes[n] for n in order])]
    return sorted(order.tolist())


def _counted_positions(images: list[_Slice], normal: np.ndarray) -> np.ndarray:
    """For slices that have no positions: 1 mm apart, by their numbers or else in the order of their files."""
    numbers = np.array([image.number for image in images])
    is_numbered = np.isfinite(numbers).all() and len(set(numbers)) == len(numbers)
    return np.outer(numbers - numbers.min() if is_numbered else np.arange(len(images)), normal)


def _placement(
    series: Series, header: pydicom.Dataset, origin: np.ndarray, step: np.ndarray, is_positioned: bool
) -> Placement:
    stack = series.stack
    down_and_across = np.reshape(stack.cosines or _AXIAL, (2, 3))[::-1] * np.array(stack.spacing_mm or (1, 1))[:, None]
    # A smaller matrix than a scanner's was resampled, and 1 mm is the usual aim of that.
    placement = Placement(
        np.vstack([step, down_and_across]), origin, may_be_default=min(stack.shape) >= _SCANNER_MATRIX
    )
    if not stack.spacing_mm:
        placement = replace(placement, spacing_doubt=unknown_spacing("The files have no pixel spacing"))
    elif not is_positioned:
        between_mm = abs(number_of(header, "SpacingBetweenSlices", stack.thickness_mm))
        likeliest = triple([*stack.spacing_mm[::-1], between_mm]) if between_mm else None
        placement = replace(placement, spacing_doubt=unknown_spacing("The slices have no positions", likeliest))
    tagged = tagged_position_of(header)
    if not (stack.cosines and is_positioned):
        return replace(placement, orientation_doubt=NO_ORIENTATION)
    if tagged not in (None, stack.position):
        doubt = f"The series is described as {stack.position}, but the scanner was set to {tagged}"
        return replace(placement, orientation_doubt=doubt)
    return placement


def _slice_numbers(images: list[_Slice], positions: np.ndarray) -> tuple[tuple[float, int], ...]:
    numbers = np.array([image.number for image in images])
    if np.isnan(numbers).any() or len(set(numbers)) <= len(numbers) / 2:
        return ()
    return tuple(zip(positions[:, 2].tolist(), numbers.astype(int).tolist(), strict=True))


def read_series(container: Path, series: Series, stated: Stated, progress: Progress) -> Scan:
    """Read one series. A slice that cannot be decoded or placed becomes a gap, and is reported."""
    stack = series.stack
    check_size((series.frames, *stack.shape))
    try:
        images, planes, damaged = _read_slices(container, series, progress)
    except OSError as error:
        raise InputError(f"The series cannot be read: {error.strerror}.") from error
    if len(images) < MIN_SLICES:
        raise InputError("Too few slices of the series could be decoded: the files are damaged, incomplete or gone.")
    positions = np.array([image.position_lps_mm for image in images])
    if not (is_positioned := has_positions(positions)):
        positions = _counted_positions(images, stack.normal)
    sound = _sound(images, planes, positions @ stack.normal)
    damaged += series.unreadable + len(images) - len(sound)
    images, planes, positions = [images[n] for n in sound], [planes[n] for n in sound], positions[sound]

    thicknesses_mm = [number_of(image.header, "SliceThickness", 0.0, image.frame) for image in images]
    volume, origin, step, notes = stack_slices(planes, positions, stack.normal, thicknesses_mm)
    planes.clear()
    headers = tuple({id(image.header): image.header for image in images}.values())
    scan = placed(volume, settled(_placement(series, headers[0], origin, step, is_positioned), volume.shape, stated))

    if damaged:
        notes.append(f"{damaged} DICOM file(s) could not be read; any slices in them are missing.")
    if any(map(is_lossy, headers)):
        notes.append("The images were compressed with loss, which blurs the wall and small polyps.")
    if stack.kind in _KIND_NOTES:
        notes.append(_KIND_NOTES[stack.kind])
    is_axial = bool(stack.cosines) and abs(stack.cosines[2]) + abs(stack.cosines[5]) < _LEVEL_COSINE
    return replace(
        scan,
        notes=(*notes, *scan.notes),
        tagged_gravity=_GRAVITY.get(tagged_position_of(headers[0])),
        patient_key=stack.patient_key,
        headers=headers,
        slice_numbers=_slice_numbers(images, positions) if is_axial and not stated else (),
        position=stack.position,
        details=details_of(headers[0]),
        study_key=stack.study_key,
    )
