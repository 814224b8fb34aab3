"""`polypcad detect`."""

import atexit
import gc
import json
import os
from pathlib import Path
from typing import Annotated, Any

import typer

from napari_polypcad.cli.commands import app
from napari_polypcad.cli.console import UNUSABLE_INPUT, complain, exiting_on_bad_input, progress_bar
from napari_polypcad.cli.ct import options
from napari_polypcad.errors import InputError, NoColonScan

_UNFLAGGED_ROWS = 3


def _print_table(record: dict[str, Any], everything: bool) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    console = Console(markup=False, highlight=False, emoji=False)
    candidates = record["candidates"]
    flagged = sum(candidate["flagged"] for candidate in candidates)
    console.print(
        f"{record.get('folder', record['scan'])} {record.get('series', '')}".strip(), style="bold", soft_wrap=True
    )
    console.print(f"Lumen {record['lumen_ml']:.0f} ml; {flagged} of {len(candidates)} candidates flagged.")
    for note in record["notes"]:
        console.print(f"Note: {note}", style="yellow", soft_wrap=True)
    table = Table(box=box.SIMPLE_HEAD, padding=(0, 0, 0, 1))
    for title in ("Rank", "Size mm", "Score", "Flagged", "Segment", "From rectum", "L mm", "P mm", "S mm"):
        table.add_column(title, justify="right")
    for row in candidates:
        if everything or row["flagged"] or row["rank"] <= flagged + _UNFLAGGED_ROWS:
            place = (f"{value:.1f}" for value in row["centre_lps_mm"])
            table.add_row(
                str(row["rank"]),
                f"{row['size_mm']:.1f}",
                f"{row['score']:.2f}",
                "yes" if row["flagged"] else "",
                row["segment"],
                f"{row['distance_mm'] / 10:.0f} cm",
                *place,
            )
    console.print(table)


def _tune_process() -> None:
    """Before NumPy is imported. Together these save a fifth of a run."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin on the cores that the kernels need
    os.environ.setdefault("NUMPY_MADVISE_HUGEPAGE", "0")  # most of a lumen's volume is never touched
    atexit.register(gc.freeze)  # no last search for garbage among numba's many objects


@app.command()
def detect(
    scans: Annotated[
        list[Path],
        typer.Argument(help="DICOM folders or zips; NIfTI, NRRD or MHA files; or trees of them.", readable=False),
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object a scan, with all candidates.")] = False,
    everything: Annotated[bool, typer.Option("--all", help="List every candidate in the table.")] = False,
    model: Annotated[str, typer.Option(help="'default', 'paper' or a model file.")] = "default",
    resume: Annotated[bool, typer.Option(help="Of several scans, skip those that are done and unchanged.")] = True,
    keep: Annotated[
        bool, typer.Option(help="Keep results in the data folder, for resuming and for the widget.")
    ] = True,
    jobs: options.Jobs = 0,
    scheduler: options.Scheduler = "",
) -> None:
    """Find and rank polyp candidates in CT colonography scans."""
    _tune_process()
    from napari_polypcad.ct.batch.detecting import detect_all
    from napari_polypcad.ct.model.scoring import load_model
    from napari_polypcad.ct.reading import search
    from napari_polypcad.parallel.cohort import Runner

    with exiting_on_bad_input(), progress_bar() as progress:
        scorer = load_model(model)
        sources, errors = search(scans, progress)
        for error in errors:
            complain(str(error))
        failed, named, done = bool(errors), set(), set()
        printed = 0
        runner = Runner(jobs, scheduler)
        for source, record in detect_all(
            sources, scorer, runner, resume=resume and len(sources) > 1, keep=keep, progress=progress
        ):
            named |= (given := {source.path, *source.path.parents} & set(scans))
            if isinstance(record, InputError):
                complain(f"{source.label}: {record}")
                # In a folder of several series, those of other body parts are no failure.
                failed |= not isinstance(record, NoColonScan)
                continue
            done |= given
            printed += 1
            if as_json:
                print(json.dumps(record), flush=True)
            else:
                _print_table(record, everything)
    if failed or named != done or not printed:
        raise typer.Exit(UNUSABLE_INPUT)
