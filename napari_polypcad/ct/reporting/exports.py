"""Everything that a report can be saved as, chosen by the file's name."""

import json
from collections.abc import Iterable
from pathlib import Path

from napari_polypcad.ct.reading import ScanSource
from napari_polypcad.ct.reading.containers import is_dicom
from napari_polypcad.ct.reporting import geometry
from napari_polypcad.ct.reporting.model import TITLE, Report, report_record
from napari_polypcad.ct.reporting.pages import footer_of, report_blocks
from napari_polypcad.ct.review.position import Position
from napari_polypcad.documents.pages import write_html
from napari_polypcad.errors import InputError
from napari_polypcad.progress import Progress, silent
from napari_polypcad.storage.files import check_output, replacing

FORMATS = {
    ".pdf": "Report, PDF",
    ".html": "Report, HTML",
    ".pdf.dcm": "Report, DICOM PDF",
    ".json": "Report, JSON",
    ".dcm": "Findings, DICOM SR",
    ".seg.dcm": "Lumen and findings, DICOM SEG",
    ".mrk.json": "Findings, 3D Slicer markups",
    ".ply": "Mesh, PLY",
    ".stl": "Mesh, STL",
    ".nii.gz": "Lumen, NIfTI",
}
_FOR_EACH_POSITION = (".seg.dcm", ".mrk.json", ".ply", ".stl", ".nii.gz")
"""Each position has its own coordinates, and so its own file of these."""


def suffix_of(path: Path) -> str:
    """The longest of `FORMATS` that the name ends in."""
    suffixes = [suffix for suffix in FORMATS if path.name.lower().endswith(suffix)]
    if not suffixes:
        raise InputError(f"{path.name} must end in one of {', '.join(FORMATS)}.")
    return max(suffixes, key=len)


def _is_ct_image(path: Path) -> bool:
    import pydicom

    return is_dicom(path) and pydicom.dcmread(path, force=True, specific_tags=["Modality"]).get("Modality") == "CT"


def check_targets(targets: Iterable[Path], sources: Iterable[ScanSource]) -> None:
    """Refuse a file that has no format, cannot be written, or would replace part of a scan."""
    inputs = [file for source in sources for file in source.files()]
    for target in targets:
        suffix_of(target)
        check_output(target, inputs)
        # A scout or another series in the scan's folder is as hard to replace.
        if target.is_file() and _is_ct_image(target):
            raise InputError(f"{target.name} is a CT image; name another file to write.")


def _files_by_position(path: Path, report: Report, suffix: str) -> dict[Path, Position]:
    """With two positions, `wall.ply` becomes `wall-scan1.ply` and `wall-scan2.ply`, in the report's order."""
    positions = report.study.positions
    if suffix == ".seg.dcm":
        from napari_polypcad.ct.reporting.dicom.references import referable_positions

        usable = referable_positions(report)
    else:
        usable = [each for each in positions if each.detection or suffix == ".mrk.json"]
    if not usable:
        raise InputError("No scan of this study has been searched for polyps yet.")
    if len(positions) == 1:
        return {path: positions[0]}
    stem, keys = path.name[: -len(suffix)], [each.key for each in positions]
    return {path.with_name(f"{stem}-scan{keys.index(each.key) + 1}{suffix}"): each for each in usable}


def _write_position(path: Path, suffix: str, report: Report, position: Position, progress: Progress) -> None:
    if suffix == ".mrk.json":
        geometry.write_markups(path, report, position)
    elif suffix == ".nii.gz":
        geometry.write_nifti(path, position.found.wall.lumen_mask(), position.found.wall.grid)
    elif suffix == ".seg.dcm":
        from napari_polypcad.ct.reporting.dicom import references, segmentation

        references.save(path, segmentation.segmentation(report, position, progress))
    else:
        geometry.write_mesh(path, position.found.wall, suffix[1:])


def _write_study(path: Path, suffix: str, report: Report, progress: Progress) -> None:
    # Typst and highdicom take long to import, so only the formats that need them do.
    if suffix == ".json":
        with replacing(path) as scratch:
            scratch.write_text(json.dumps(report_record(report), indent=1), "utf-8")
    elif suffix == ".html":
        write_html(path, TITLE, report_blocks(report, progress), footer=footer_of(report))
    elif suffix == ".pdf":
        from napari_polypcad.documents.pdf import write_pdf

        write_pdf(path, TITLE, report_blocks(report, progress), footer=footer_of(report))
    elif suffix == ".pdf.dcm":
        from napari_polypcad.ct.reporting.dicom import encapsulated_pdf, references
        from napari_polypcad.documents.pdf import pdf_bytes

        pdf = pdf_bytes(TITLE, report_blocks(report, progress), footer=footer_of(report))
        references.save(path, encapsulated_pdf.encapsulated_pdf(report, pdf))
    else:
        from napari_polypcad.ct.reporting.dicom import references, structured_report

        references.save(path, structured_report.structured_report(report))


def export(path: Path, report: Report, progress: Progress = silent) -> list[Path]:
    """Write the report, or part of it, in the format that the name's ending chooses.

    Returns
    -------
    list of Path
        The files written: one for the study, or one for each position.

    Raises
    ------
    InputError
        If a file would replace part of a scan, or the format needs something that the study lacks.
    """
    suffix = suffix_of(path)
    progress("Writing", 0.0)
    by_position = _files_by_position(path, report, suffix) if suffix in _FOR_EACH_POSITION else {}
    check_targets([path, *by_position], [each.source for each in report.study.positions if each.source])
    if not by_position:
        _write_study(path, suffix, report, progress)
        return [path]
    for target, position in by_position.items():
        _write_position(target, suffix, report, position, progress)
    return list(by_position)
