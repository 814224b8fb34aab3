"""`polypcad detect`."""

import json
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from napari_polypcad.cli.commands import app
from napari_polypcad.cli.console import UNUSABLE_INPUT, complain, exiting_on_bad_input, progress_bar
from napari_polypcad.errors import InputError

_UNFLAGGED_ROWS = 3


def _print_table(record: dict[str, Any], everything: bool) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    console = Console(markup=False, highlight=False, emoji=False)
    candidates = record["candidates"]
    flagged = sum(candidate["flagged"] for candidate in candidates)
    console.print(f"{record['scan']} {record.get('series', '')}".strip(), style="bold", soft_wrap=True)
    console.print(f"Lumen {record['lumen_ml']:.0f} ml; {flagged} of {len(candidates)} candidates flagged.")
    for note in record["notes"]:
        console.print(f"Note: {note}", style="yellow", soft_wrap=True)
    table = Table(box=box.SIMPLE_HEAD)
    for title in ("Rank", "Size mm", "Score", "Flagged", "L mm", "P mm", "S mm"):
        table.add_column(title, justify="right")
    for row in candidates:
        if everything or row["flagged"] or row["rank"] <= flagged + _UNFLAGGED_ROWS:
            place = (f"{value:.1f}" for value in row["centre_lps_mm"])
            table.add_row(
                str(row["rank"]),
                f"{row['size_mm']:.1f}",
                f"{row['score']:.2f}",
                "yes" if row["flagged"] else "",
                *place,
            )
    console.print(table)


@app.command()
def detect(
    scans: Annotated[
        list[Path], typer.Argument(help="DICOM folders or zips, or NIfTI, NRRD or MHA files.", readable=False)
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object a scan, with all candidates.")] = False,
    everything: Annotated[bool, typer.Option("--all", help="List every candidate in the table.")] = False,
    model: Annotated[str, typer.Option(help="'default', 'paper' or a model file.")] = "default",
) -> None:
    """Find and rank polyp candidates in CT colonography scans."""
    from napari_polypcad.ct import pipeline
    from napari_polypcad.ct.model import load_model
    from napari_polypcad.ct.reading import find_scans
    from napari_polypcad.ct.record import detection_record

    with exiting_on_bad_input():
        scorer = load_model(model)
    failed = False
    for path in scans:
        try:
            for source in find_scans(path):
                with progress_bar() as progress:
                    started = time.perf_counter()
                    scan = source.read(progress)
                    read_seconds = time.perf_counter() - started
                    record = detection_record(
                        source, pipeline.detect(scan, model=scorer, progress=progress), read_seconds
                    )
                if as_json:
                    typer.echo(json.dumps(record))
                else:
                    _print_table(record, everything)
        except InputError as error:
            complain(f"{path}: {error}")
            failed = True
    if failed:
        raise typer.Exit(UNUSABLE_INPUT)
