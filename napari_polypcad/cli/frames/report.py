"""`polypcad report` for endoscopy frames and video."""

import json
from pathlib import Path

import typer

from napari_polypcad.cli.console import UNUSABLE_INPUT, complain, progress_bar
from napari_polypcad.errors import InputError
from napari_polypcad.storage.files import check_output, unused


def report_examination(
    paths: list[Path], out: list[Path] | None, *, anonymous: bool, as_json: bool, reader: str | None
) -> None:
    """Report the user's review, or else the only reader's, with the classifier and masks that the widget last used."""
    from napari_polypcad.endoscopy.analysis import Models
    from napari_polypcad.endoscopy.batch import Batch
    from napari_polypcad.endoscopy.classifier import load_model
    from napari_polypcad.endoscopy.reporting.examination import Unreadable, gather
    from napari_polypcad.endoscopy.reporting.findings import examination_record
    from napari_polypcad.endoscopy.reporting.report import check_suffix, write_report
    from napari_polypcad.endoscopy.review.cases import Viewpoint
    from napari_polypcad.endoscopy.review.preferences import load_preferences, visited_paths
    from napari_polypcad.endoscopy.sources.finding import find_sources
    from napari_polypcad.storage.reader_name import current_reader

    with progress_bar() as progress:
        targets = out or ([] if as_json else [unused(Path("report.html"))])
        for target in targets:
            check_suffix(target)
            check_output(target)
        preferences, batch = load_preferences(), Batch(find_sources(paths, progress))
        if masks := preferences.last_visit(visited_paths(paths)).existing_masks:
            batch = batch.with_masks(masks)
        models = Models(load_model(preferences.usable_classifier))
        examination = gather(batch, models, Viewpoint(reader or current_reader()), search_clips=True, progress=progress)
        readers = sorted({name for case in examination.cases for name in case.reviews})
        if readers and examination.viewpoint.reader not in readers:
            if reader or len(readers) > 1:
                raise InputError(f"These files were labelled by {' and '.join(readers)}; name one with --reader.")
            examination = gather(batch, models, Viewpoint(readers[0]), progress=progress)
        reasons = [file.reason for file in examination.files if isinstance(file, Unreadable)]
        if len(reasons) == len(examination.files):
            raise InputError(reasons[0])
        for target in targets:
            write_report(target, examination, anonymous=anonymous, progress=progress)
    if as_json:
        record = examination_record(examination, anonymous=anonymous)
        typer.echo(json.dumps({**record, "written": list(map(str, targets))}))
    else:
        typer.echo("\n".join(map(typer.format_filename, targets)))
    for reason in reasons:
        complain(reason)
    if reasons:
        raise typer.Exit(UNUSABLE_INPUT)
