"""Everything that a study can be saved as, chosen by the file's name. All of it is in patient coordinates."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from napari_polypcad.ct.reporting.findings import findings
from napari_polypcad.ct.reporting.report import TITLE, report_blocks
from napari_polypcad.ct.review.scan_review import ScanReview
from napari_polypcad.documents.pages import write_html
from napari_polypcad.errors import InputError
from napari_polypcad.progress import Progress, silent
from napari_polypcad.storage.files import replacing

FORMATS = {
    ".html": "Report, HTML",
    ".pdf": "Report, PDF",
    ".dcm": "Findings, DICOM SR",
    ".mrk.json": "Findings, 3D Slicer markups",
    ".ply": "Mesh, PLY",
    ".stl": "Mesh, STL",
    ".nii.gz": "Lumen, NIfTI",
}
_MARKUPS_SCHEMA = "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/markups-schema-v1.0.3.json#"


def _write_mesh(path: Path, reading: ScanReview, file_type: str) -> None:
    import trimesh

    mesh = reading.found.wall.mesh()
    with replacing(path) as scratch:
        trimesh.Trimesh(mesh.vertices, mesh.faces, process=False).export(scratch, file_type)


def _write_lumen(path: Path, reading: ScanReview) -> None:
    import nibabel

    wall = reading.found.wall
    to_ras = np.diag([-1, -1, 1, 1]) @ nibabel.affines.from_matvec(
        np.diag(wall.grid.spacing_mm[::-1]), wall.grid.origin_lps_mm
    )
    image = nibabel.Nifti1Image(wall.lumen_mask().T, to_ras)
    image.set_qform(to_ras, "scanner")
    image.set_sform(to_ras, "scanner")
    image.header.set_xyzt_units("mm")
    with replacing(path) as scratch:
        nibabel.save(image, scratch)


def _write_markups(path: Path, readings: Sequence[ScanReview], reading: ScanReview) -> None:
    points = [
        {
            "label": f"Finding {n}",
            "description": f"{f.size_mm} mm {f.shape or 'polyp'}, {f.segment}",
            "position": entry.centre_lps_mm.tolist(),
        }
        for n, f in enumerate(findings(readings), 1)
        for own, entry in f.sightings
        if own is reading
    ]
    markups = {"type": "Fiducial", "coordinateSystem": "LPS", "coordinateUnits": "mm", "controlPoints": points}
    with replacing(path) as scratch:
        scratch.write_text(json.dumps({"@schema": _MARKUPS_SCHEMA, "markups": [markups]}, indent=1), "utf-8")


def suffix_of(path: Path) -> str:
    for suffix in FORMATS:
        if path.name.lower().endswith(suffix):
            return suffix
    raise InputError(f"{path.name} must end in one of {', '.join(FORMATS)}.")


def export(
    path: Path, readings: Sequence[ScanReview], *, anonymous: bool = False, progress: Progress = silent
) -> list[Path]:
    """Returns the files written. Each scan of a pair has its own coordinates, so its own mesh, lumen and markups."""
    suffix = suffix_of(path)
    progress("Writing", 0.0)
    each = (
        [path]
        if len(readings) == 1
        else [path.with_name(f"{path.name[: -len(suffix)]}-scan{n}{suffix}") for n in (1, 2)]
    )
    sources = {reading.source.path.resolve() for reading in readings if reading.source}
    if any(target.resolve() in sources for target in (path, *each)):
        raise InputError(f"{path.name} would overwrite the scan itself; choose another name.")
    if suffix == ".html":
        write_html(path, TITLE, report_blocks(readings, anonymous=anonymous, progress=progress))
    elif suffix == ".pdf":
        from napari_polypcad.documents.pdf import write_pdf

        write_pdf(path, TITLE, report_blocks(readings, anonymous=anonymous, progress=progress))
    elif suffix == ".dcm":
        from napari_polypcad.ct.reporting.structured_report import write_sr

        write_sr(path, readings, anonymous=anonymous)
    else:
        for target, reading in zip(each, readings, strict=True):
            if suffix == ".mrk.json":
                _write_markups(target, readings, reading)
            elif suffix == ".nii.gz":
                _write_lumen(target, reading)
            else:
                _write_mesh(target, reading, suffix[1:])
        return each
    return [path]
