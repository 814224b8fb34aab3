"""`polypcad report`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from napari_polypcad.cli.commands import app
from napari_polypcad.cli.console import exiting_on_bad_input, progress_bar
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
        list[Path], typer.Argument(help="One study: any or all of its positions, or its folder.", readable=False)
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
    """Write the report of a reviewed study."""
    from napari_polypcad.ct.reading import find_all_scans
    from napari_polypcad.ct.reporting.exports import export, refuse_to_replace_inputs, suffix_of
    from napari_polypcad.ct.reporting.model import build_report, report_record
    from napari_polypcad.ct.review.opening import open_study

    with exiting_on_bad_input(), progress_bar() as progress:
        targets = out or ([] if as_json else [unused(Path("report.html"))])
        for target in targets:
            suffix_of(target)
        sources = find_all_scans(scans, progress)
        refuse_to_replace_inputs(targets, sources)
        study = open_study(sources, reader=reader, same_patient=same_patient, progress=progress)
        built = build_report(study, anonymous=anonymous)
        written = [str(path) for target in targets for path in export(target, built, progress)]
    typer.echo(
        json.dumps({**report_record(built), "written": written})
        if as_json
        else "\n".join(map(typer.format_filename, written))
    )
