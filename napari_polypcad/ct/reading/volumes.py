"""NIfTI, NRRD and MHA files."""

import io
import re
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np
from isal import igzip, isal_zlib

from napari_polypcad.ct.reading.containers import NIFTI_SUFFIXES
from napari_polypcad.ct.reading.geometry import check_size, from_slabs
from napari_polypcad.ct.reading.spacing import NO_ORIENTATION, Placement, Stated, described, settled, unknown_spacing
from napari_polypcad.ct.scan import Scan
from napari_polypcad.errors import InputError, NoColonScan

_RAS_TO_LPS = np.array([-1.0, -1.0, 1.0])
_MM_PER_NIFTI_UNIT = {1: 1000.0, 3: 0.001}  # metres and microns, in the lowest three bits of `xyzt_units`
_MM_PER_NRRD_UNIT = {"cm": 10.0, "m": 1000.0, "um": 0.001}
_SLAB_PLANES = 8
_GZIP_MARK = b"\x1f\x8b"
_PIXDIM_WITHIN = 0.01  # a tenth of a millimetre on a polyp of 10
_TEXT_HEADER_BYTES = 1 << 16
_DAMAGED = "The file is damaged, cut short, or not of the format that its name says."


def read_volume(path: Path, stated: Stated | None = None) -> Scan:
    """Read a volume file as it is: the values need not be those of a CT."""
    read = _read_nifti if path.name.lower().endswith(NIFTI_SUFFIXES) else _read_itk
    try:
        return read(path, stated or Stated())
    except (FileNotFoundError, PermissionError) as error:
        raise InputError(f"The file cannot be read: {error.strerror}.") from error
    except (OSError, EOFError, RuntimeError, ValueError, KeyError, zlib.error, isal_zlib.error) as error:  # type: ignore[misc]
        raise InputError(_DAMAGED) from error


def _nifti_header(stream: IO[bytes]) -> Any:
    """Unchecked: nibabel would replace a spacing of 0 by 1."""
    import nibabel

    start = stream.read(nibabel.Nifti2Header.sizeof_hdr)
    for kind in (nibabel.Nifti1Header, nibabel.Nifti2Header):
        if kind.may_contain_header(start):
            return kind(start[: kind.sizeof_hdr], check=False)
    raise ValueError("no NIfTI header")


def _from_affine(affine_ras: np.ndarray, mm_per_unit: float) -> Placement:
    affine = affine_ras[:3] * _RAS_TO_LPS[:, None] * mm_per_unit
    return Placement(affine[:, :3].T[::-1], affine[:, 3])


def _forms(header: Any, mm_per_unit: float) -> list[Placement]:
    """The placements that a NIfTI header holds, the sform before the qform."""
    from nibabel.spatialimages import HeaderDataError

    forms = [_from_affine(header.get_sform(), mm_per_unit)] if header["sform_code"] > 0 else []
    if header["qform_code"] > 0:
        with suppress(ValueError, HeaderDataError):
            forms.append(_from_affine(header.get_qform(), mm_per_unit))
    return [form for form in forms if form.is_possible]


def _fits_pixdim(placement: Placement, pixdim_mm: np.ndarray) -> bool:
    """With a tilted gantry, `pixdim` may hold either the step between slices or their perpendicular distance."""
    across_mm = 1 / np.linalg.norm(np.linalg.inv(placement.steps_lps_mm), axis=0)[::-1]
    longest, shortest = np.multiply(placement.spacing_mm, 1 + _PIXDIM_WITHIN), across_mm * (1 - _PIXDIM_WITHIN)
    return bool(((shortest <= pixdim_mm) & (pixdim_mm <= longest)).all())


def _nifti_placement(header: Any, shape: tuple[int, ...]) -> Placement:
    """A header states the spacing up to three times. A default gives way to a real value; two real ones must agree."""
    mm_per_unit = _MM_PER_NIFTI_UNIT.get(int(header["xyzt_units"]) & 0b111, 1.0)
    header["pixdim"][0] = -1 if header["pixdim"][0] == -1 else 1
    header["pixdim"][1:4] = np.abs(header["pixdim"][1:4])
    pixdim_mm = header["pixdim"][1:4].astype(float) * mm_per_unit
    has_pixdim = bool((pixdim_mm > 0).all() and (header["pixdim"][1:4] != 1).any())
    every = _forms(header, mm_per_unit)
    forms = [form for form in every if not form.is_default(shape)]
    if not forms and every and not has_pixdim:
        return every[0]
    if not forms:
        placement = replace(_from_affine(header.get_base_affine(), mm_per_unit), orientation_doubt=NO_ORIENTATION)
        has_spacing = has_pixdim and (header["pixdim"][1:3] != 1).any()
        return (
            placement if has_spacing else replace(placement, spacing_doubt=unknown_spacing("The file has no spacing"))
        )
    placement = forms[0]
    if has_pixdim and not _fits_pixdim(placement, pixdim_mm):
        cause = f"The header gives the voxels as both {described(placement.spacing_mm)} and {described(pixdim_mm)}"
        placement = replace(placement, spacing_doubt=unknown_spacing(cause))
    if ((placement.steps_lps_mm * forms[-1].steps_lps_mm).sum(axis=1) <= 0).any():
        placement = replace(placement, orientation_doubt="The file's two orientations contradict each other")
    return placement


def _read_nifti(path: Path, stated: Stated) -> Scan:
    from nibabel.spatialimages import HeaderDataError

    with path.open("rb") as file:
        # Browsers unpack a .gz and keep its name. ISA-L unpacks twice as fast as zlib.
        stream: Any = igzip.open(file) if file.peek().startswith(_GZIP_MARK) else file
        header = _nifti_header(stream)
        try:
            sizes, dtype = header.get_data_shape(), header.get_data_dtype()
            slope, intercept = header.get_slope_inter()
        except HeaderDataError as error:
            raise InputError(_DAMAGED) from error
        check_size(sizes[:3] + tuple(size for size in sizes[3:] if size > 1))
        if dtype.kind not in "iuf":
            raise NoColonScan("The volume holds colours or complex numbers, so it is no CT.")
        shape = sizes[2::-1]
        placement = settled(_nifti_placement(header, shape), shape, stated)
        stream.seek(max(header.get_data_offset(), header.single_vox_offset), io.SEEK_SET)
        plane_bytes = shape[1] * shape[2] * dtype.itemsize
        chunks = (stream.read(plane_bytes * min(_SLAB_PLANES, shape[0] - k)) for k in range(0, shape[0], _SLAB_PLANES))
        slabs = (np.frombuffer(chunk, dtype).reshape(-1, *shape[1:]) for chunk in chunks)
        scan = from_slabs(slabs, shape, placement, slope or 1.0, intercept or 0.0)
        stream.read(1)  # gzip checks its checksum on reaching the end
    return scan


def _text_fields(path: Path) -> dict[str, str]:
    """The lines of an NRRD or MHA header, by lower-case name. ITK fills in what is absent, and does not say so."""
    with path.open("rb") as file:
        text = file.read(_TEXT_HEADER_BYTES).decode("latin-1").lower()
    header = re.split(r"\n\r?\n|elementdatafile", text)[0]
    return {name.strip(): value.strip() for name, value in re.findall(r"^([a-z ]+)[:=](.*)$", header, re.MULTILINE)}


def _itk_placement(reader: Any, fields: dict[str, str]) -> Placement:
    units = re.findall(r"\w+", fields.get("space units") or fields.get("units") or fields.get("distanceunits") or "mm")
    mm_per_unit = _MM_PER_NRRD_UNIT.get(units[0], 1.0) if units else 1.0
    steps = (np.reshape(reader.GetDirection(), (3, 3)) * reader.GetSpacing()).T[::-1]
    placement = Placement(steps * mm_per_unit, np.array(reader.GetOrigin()) * mm_per_unit)
    spacing = next(filter(None, map(fields.get, ("space directions", "spacings", "elementspacing", "elementsize"))), "")
    if not spacing or "nan" in spacing:
        placement = replace(placement, spacing_doubt=unknown_spacing("The file has no spacing"))
    is_anatomical = re.match(r"left|right|[lr][ap][si]", fields.get("space", ""))
    if not is_anatomical and not {"transformmatrix", "rotation", "orientation"} & fields.keys():
        placement = replace(placement, orientation_doubt=NO_ORIENTATION)
    return placement


@contextmanager
def _name_for_itk(path: Path) -> Iterator[str]:
    """ITK takes only names in UTF-8. It reaches others through links, the folder's files with them."""
    if not re.search("[\udc80-\udcff]", str(path)):
        yield str(path)
        return
    with tempfile.TemporaryDirectory() as scratch:
        for file in path.parent.iterdir():
            Path(scratch, f"scan{path.suffix}" if file == path else file.name).symlink_to(file.absolute())
        yield str(Path(scratch, f"scan{path.suffix}"))


def _read_itk(path: Path, stated: Stated) -> Scan:
    import SimpleITK

    fields = _text_fields(path)
    is_meta = path.suffix.lower() in (".mha", ".mhd")
    if is_meta and not {"ndims", "dimsize", "elementtype"} <= fields.keys():
        raise InputError(_DAMAGED)  # ITK would print several lines of its own
    reader = SimpleITK.ImageFileReader()
    reader.SetImageIO("MetaImageIO" if is_meta else "NrrdImageIO")  # by the name, ITK would not know `.MHA`
    with _name_for_itk(path) as name:
        reader.SetFileName(name)
        reader.ReadImageInformation()
        check_size(reader.GetSize())
        if reader.GetNumberOfComponents() != 1:
            raise NoColonScan("The volume holds several values a voxel, so it is no CT.")
        shape = reader.GetSize()[::-1]
        placement = settled(_itk_placement(reader, fields), shape, stated)
        image = reader.Execute()
    stored = SimpleITK.GetArrayViewFromImage(image)
    return from_slabs((stored[k : k + _SLAB_PLANES] for k in range(0, shape[0], _SLAB_PLANES)), shape, placement)
