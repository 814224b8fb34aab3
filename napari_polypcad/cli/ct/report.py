"""`polypcad report`."""

from pathlib import Path
from typing import Annotated

import typer

from napari_polypcad.cli.commands import app
from napari_polypcad.cli.console import exiting_on_bad_input, progress_bar
from napari_polypcad.errors import InputError
from napari_polypcad.storage.files import unused

_OUT_HELP = "A file to write; may be repeated. Its ending chooses: .html, .pdf, .dcm, .mrk.json, .ply, .stl or .nii.gz."


@app.command()
def report(
    scans: Annotated[list[Path], typer.Argument(help="One scan, or the two positions of one study.", readable=False)],
    out: Annotated[
        list[Path] | None, typer.Option("--out", "-o", help=_OUT_HELP, show_default="a new report.html")
    ] = None,
    anonymous: Annotated[
        bool, typer.Option("--anonymous", help="Leave out patient details, file names and comments.")
    ] = False,
    same_patient: Annotated[
        bool, typer.Option("--same-patient", help="Pair two scans whose files do not show that.")
    ] = False,
) -> None:
    """Write the report of a reviewed study."""
    from napari_polypcad.ct.pipeline import detect
    from napari_polypcad.ct.reading import find_all_scans
    from napari_polypcad.ct.reporting.exports import export, suffix_of
    from napari_polypcad.ct.review import pairing
    from napari_polypcad.ct.review.detections import detection_path, save_detection
    from napari_polypcad.ct.review.scan_review import ScanReview

    with exiting_on_bad_input(), progress_bar() as progress:
        targets = out or [unused(Path("report.html"))]
        for target in targets:
            suffix_of(target)
        sources = find_all_scans(scans, progress)
        if len(sources) > 2:
            raise InputError(f"A report covers one scan or two positions, but these are {len(sources)} series.")
        readings = [ScanReview(source.read(progress), source) for source in sources]
        if len(readings) == 2 and (objection := pairing.objection(*readings)):
            if not same_patient:
                raise InputError(f"{objection[:-1]}; add --same-patient if they belong together.")
            pairing.declare_one_patient(*readings)
        for reading in readings:
            if (detection := reading.stored_detection()) is None:
                save_detection(detection_path(reading.scan.key), detection := detect(reading.scan, progress=progress))
            reading.show(detection)
        written = [
            path for target in targets for path in export(target, readings, anonymous=anonymous, progress=progress)
        ]
    typer.echo("\n".join(map(str, written)))
