"""One position's wall, lumen and findings as files for other programs, in patient coordinates."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from napari_polypcad.ct.colon.wall import Wall
from napari_polypcad.ct.reporting.model import Report
from napari_polypcad.ct.review.position import Position
from napari_polypcad.ct.scan import Grid
from napari_polypcad.storage.files import replacing

_MARKUPS_SCHEMA = "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/markups-schema-v1.0.3.json#"
_LPS_TO_RAS = np.diag([-1, -1, 1, 1])


def write_mesh(path: Path, wall: Wall, file_type: str) -> None:
    """`file_type` is "ply" or "stl"."""
    import trimesh

    mesh = wall.mesh()
    with replacing(path) as scratch:
        trimesh.Trimesh(mesh.vertices, mesh.faces, process=False).export(scratch, file_type)


def write_nifti(path: Path, volume: np.ndarray, grid: Grid) -> None:
    """Write a (z, y, x) array that lies on `grid`."""
    import nibabel

    to_ras = _LPS_TO_RAS @ nibabel.affines.from_matvec(np.diag(grid.spacing_mm[::-1]), grid.origin_lps_mm)
    image = nibabel.Nifti1Image(volume.T, to_ras)
    image.set_qform(to_ras, "scanner")
    image.set_sform(to_ras, "scanner")
    image.header.set_xyzt_units("mm")
    with replacing(path) as scratch:
        nibabel.save(image, scratch)


def _markup(kind: str, points: list[dict[str, Any]]) -> dict[str, Any]:
    return {"type": kind, "coordinateSystem": "LPS", "coordinateUnits": "mm", "controlPoints": points}


def write_markups(path: Path, report: Report, position: Position) -> None:
    """For 3D Slicer: a list of the findings' centres, then a line for each caliper."""
    points, lines = [], []
    for finding in report.findings:
        label = f"Finding {finding.number}"
        for row in (each.row for each in finding.lesion.sightings if each.position.key == position.key):
            points.append({"label": label, "description": finding.description, "position": row.centre_lps_mm.tolist()})
            if ends := row.mark.caliper_line_lps_mm:
                lines.append({"name": label, **_markup("Line", [{"position": end} for end in ends])})
    content = {"@schema": _MARKUPS_SCHEMA, "markups": [_markup("Fiducial", points), *lines]}
    with replacing(path) as scratch:
        scratch.write_text(json.dumps(content, indent=1), "utf-8")
