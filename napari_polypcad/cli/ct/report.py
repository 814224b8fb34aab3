"""`polypcad report`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from napari_polypcad.cli.commands import app
from napari_polypcad.cli.console import progress_bar
from napari_polypcad.cli.frames.report import report_examination
from napari_polypcad.errors import InputError
from napari_polypcad.storage.files import unused

_OUT_HELP = (
    "A file to write; may be repeated. Its ending chooses: .pdf, .html, .json, .dcm (SR), .seg.dcm, .pdf.dcm, "
    ".mrk.json, .ply, .stl or .nii.gz."
)
_READER_HELP = (
    "Whose verdicts to report. By default yours, or else the only reader's, or else what the readers agree on."
)


@app.command()
def report(
    scans: Annotated[
        list[Path], typer.Argument(help="Any or all positions of one CT study; or frames and video.", readable=False)
    ],
    out: Annotated[
        list[Path] | None,
        typer.Option("--out", "-o", help=_OUT_HELP, show_default="a new report.html; nothing with --json"),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as one JSON object.")] = False,
    reader: Annotated[str | None, typer.Option("--reader", help=_READER_HELP, show_default=False)] = None,
    anonymous: Annotated[
        bool, typer.Option("--anonymous", help="Leave out patient details, file names and free text.")
    ] = False,
    same_patient: Annotated[
        bool, typer.Option("--same-patient", help="Pair two scans whose files do not show that.")
    ] = False,
) -> None:
    """Write the report of a reviewed CT study, or of an endoscopy's frames and video."""
    from napari_polypcad.endoscopy.sources.finding import looks_like_frames

    are_frames = [looks_like_frames(path) for path in scans]
    if all(are_frames):
        report_examination(scans, out, anonymous=anonymous, as_json=as_json, reader=reader)
    elif any(are_frames):
        raise InputError("A report is of CT scans or of endoscopy frames, but these are both.")
    else:
        _report_study(scans, out, as_json=as_json, reader=reader, anonymous=anonymous, same_patient=same_patient)


def _report_study(
    scans: list[Path], out: list[Path] | None, *, as_json: bool, reader: str | None, anonymous: bool, same_patient: bool
) -> None:
    from napari_polypcad.ct.reading import find_all_scans
    from napari_polypcad.ct.reporting.exports import check_targets, export
    from napari_polypcad.ct.reporting.model import build_report, report_record
    from napari_polypcad.ct.reporting.wording import listed
    from napari_polypcad.ct.review.marks import CONSENSUS
    from napari_polypcad.ct.review.opening import open_study

    with progress_bar() as progress:
        targets = out or ([] if as_json else [unused(Path("report.html"))])
        sources = find_all_scans(scans, progress)
        check_targets(targets, sources)
        study = open_study(sources, reader=reader, same_patient=same_patient, progress=progress)
        if reader and study.readers and reader not in (*study.readers, CONSENSUS):
            raise InputError(f"{reader} has not read this study; {listed(study.readers)} did.")
        built = build_report(study, anonymous=anonymous)
        written = [str(path) for target in targets for path in export(target, built, progress)]
    typer.echo(
        json.dumps({**report_record(built), "written": written})
        if as_json
        else "\n".join(map(typer.format_filename, written))
    )
