"""NIfTI, NRRD and MHA files."""

import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from isal import igzip, isal_zlib

from napari_polypcad.ct.reading.geometry import check_size, from_planes
from napari_polypcad.ct.scan import Scan
from napari_polypcad.errors import InputError, NoColonScan

NIFTI_SUFFIXES = (".nii", ".nii.gz")
VOLUME_SUFFIXES = (*NIFTI_SUFFIXES, ".nrrd", ".nhdr", ".mha", ".mhd")
_MM_PER_UNIT = {"meter": 1000.0, "micron": 0.001}
_RAS_TO_LPS = np.array([-1.0, -1.0, 1.0])


def read_volume(path: Path) -> Scan:
    """Read a volume file as it is: the values need not be those of a CT."""
    try:
        return _read_nifti(path) if path.name.lower().endswith(NIFTI_SUFFIXES) else _read_itk(path)
    except (OSError, EOFError, RuntimeError, ValueError, zlib.error, isal_zlib.error) as error:  # type: ignore[misc]
        raise InputError("The file is damaged, cut short, or not of the format that its name says.") from error


def _read_nifti(path: Path) -> Scan:
    import nibabel

    try:
        image: Any = nibabel.load(path, mmap=False)
    except (nibabel.filebasedimages.ImageFileError, nibabel.spatialimages.HeaderDataError) as error:
        raise ValueError("not NIfTI") from error
    shape = image.shape[:3] + tuple(size for size in image.shape[3:] if size > 1)
    check_size(shape)
    if image.get_data_dtype().kind not in "iuf":
        raise NoColonScan("The volume holds colours or complex numbers, so it is no CT.")
    affine = image.affine[:3] * _RAS_TO_LPS[:, None] * _MM_PER_UNIT.get(image.header.get_xyzt_units()[0], 1.0)
    stored = image.dataobj
    with igzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:  # ISA-L unpacks twice as fast
        stream.seek(stored.offset)
        plane_bytes = shape[0] * shape[1] * stored.dtype.itemsize
        planes = (np.frombuffer(stream.read(plane_bytes), stored.dtype).reshape(shape[1::-1]) for _ in range(shape[2]))
        scan = from_planes(planes, shape[::-1], affine[:, :3].T[::-1], affine[:, 3], stored.slope, stored.inter)
        stream.read(1)  # gzip checks its checksum on reaching the end
    if image.header["sform_code"] == image.header["qform_code"] == 0:
        return replace(scan, notes=(*scan.notes, "The file states no orientation: left and right may be swapped."))
    (qform, has_qform), (sform, has_sform) = image.get_qform(coded=True), image.get_sform(coded=True)
    if has_qform and has_sform and np.linalg.det(qform) * np.linalg.det(sform) < 0:
        return replace(
            scan,
            notes=(
                *scan.notes,
                "The file's two orientations mirror each other; its sform was used. Check left and right.",
            ),
        )
    return scan


def _read_itk(path: Path) -> Scan:
    import SimpleITK

    reader = SimpleITK.ImageFileReader()
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    check_size(reader.GetSize())
    if reader.GetNumberOfComponents() != 1:
        raise NoColonScan("The volume holds several values a voxel, so it is no CT.")
    image = reader.Execute()
    steps = (np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()).T[::-1]
    return from_planes(
        SimpleITK.GetArrayViewFromImage(image), image.GetSize()[::-1], steps, np.array(image.GetOrigin())
    )
