"""`polypcad detect`."""

import json
import re
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from napari_polypcad.cli.commands import app
from napari_polypcad.cli.console import UNUSABLE_INPUT, complain, progress_bar
from napari_polypcad.cli.ct import options
from napari_polypcad.cli.starting import import_without, starting_quickly
from napari_polypcad.errors import InputError, NoColonScan

if TYPE_CHECKING:
    from napari_polypcad.ct.reading import ScanSource

_UNFLAGGED_ROWS = 3
_COLUMNS = ("Rank", "Size mm", "Score", "Flagged", "Kind", "Segment", "From rectum", "L mm", "P mm", "S mm")
_SPACING_HELP = "The voxel spacing in mm, as X,Y,Z along the file's axes, for scans whose header lacks it or is wrong."
_ORIENTATION_HELP = "Towards which side of the patient each of the file's axes runs, such as LPS."


def _cells(candidate: dict[str, Any]) -> list[str]:
    distance_mm = candidate["distance_mm"]
    return [
        str(candidate["rank"]),
        f"{candidate['size_mm']:.1f}",
        f"{candidate['score']:.2f}",
        "yes" if candidate["flagged"] else "",
        candidate["kind"],
        candidate["segment"] or "not known",
        "" if distance_mm is None else f"{distance_mm / 10:.0f} cm",
        *(f"{value:.1f}" for value in candidate["centre_lps_mm"]),
    ]


def _print_table(record: dict[str, Any], everything: bool) -> None:
    candidates = record["candidates"]
    flagged = sum(candidate["flagged"] for candidate in candidates)
    print(f"{record.get('folder', record['scan'])} {record.get('series', '')}".strip())
    print(f"Lumen {record['lumen_ml']:.0f} ml; {flagged} of {len(candidates)} candidates flagged.")
    for note in record["notes"]:
        print(f"Note: {note}")
    shown = [each for each in candidates if everything or each["flagged"] or each["rank"] <= flagged + _UNFLAGGED_ROWS]
    # Plain columns, since a table that is fitted to a narrow terminal or a log loses digits.
    rows = [_COLUMNS, *map(_cells, shown)] if shown else []
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(cell.rjust(width) for cell, width in zip(row, widths, strict=True)))
    print(flush=True)


def _numbers(spacing: str) -> list[float]:
    """From `0.7,0.7,1`, `0.7x0.7x1` or, with decimal commas, `0,7 0,7 1`."""
    words = re.split(r"\s*,?[\sx×;]+\s*", spacing.strip())
    try:
        return [float(word.replace(",", ".")) for word in (words if len(words) > 1 else spacing.split(","))]
    except ValueError:
        raise InputError("--spacing takes one number or three, such as 0.7,0.7,1.25.") from None


def _refusal(source: "ScanSource", error: InputError) -> str:
    from napari_polypcad.ct.reading import UnknownSpacing

    if not isinstance(error, UnknownSpacing):
        return f"{source.label}: {error}"
    numbers = ",".join(f"{value:.6g}" for value in error.suggested_mm) if error.suggested_mm else "X,Y,Z"
    return f"{source.label}: {str(error).removesuffix('.')} (--spacing {numbers})."


def _paths_of(source: "ScanSource") -> set[Path]:
    """The paths on the command line that may have led to it."""
    return {source.path, *source.path.parents}


@app.command()
def detect(
    scans: Annotated[
        list[Path],
        typer.Argument(help="DICOM folders or zips; NIfTI, NRRD or MHA files; or trees of them.", readable=False),
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object a scan, with all candidates.")] = False,
    everything: Annotated[bool, typer.Option("--all", help="List every candidate in the table.")] = False,
    model: Annotated[str, typer.Option(help="'default', 'paper' or a model file.")] = "default",
    spacing: Annotated[str | None, typer.Option(help=_SPACING_HELP)] = None,
    orientation: Annotated[str | None, typer.Option(help=_ORIENTATION_HELP)] = None,
    resume: Annotated[bool, typer.Option(help="Of several scans, skip those that are done and unchanged.")] = True,
    keep: Annotated[
        bool, typer.Option(help="Keep results in the data folder, for resuming and for the widget.")
    ] = True,
    jobs: options.Jobs = 0,
    scheduler: options.Scheduler = "",
) -> None:
    """Find and rank polyp candidates in CT colonography scans."""
    with progress_bar() as progress:
        with starting_quickly():
            from napari_polypcad.ct.batch.ahead import read_ahead
            from napari_polypcad.ct.reading import search

            spacing_mm = None if spacing is None else _numbers(spacing)
            found, errors = search(scans, progress, remember=keep and resume and any(map(Path.is_dir, scans)))
            sources = [source.stating(spacing_mm, orientation) for source in found]
            for error in errors:
                complain(str(error))
            if not sources:
                raise typer.Exit(UNUSABLE_INPUT)
            ahead = None
            if len(sources) == 1 and not scheduler:
                import_without("nibabel", optional="pydicom")  # it needs that only to interpret an extension
                ahead = read_ahead(sources[0], progress, with_key=keep)

            from napari_polypcad.ct.batch.detecting import detect_all
            from napari_polypcad.ct.model.scoring import load_model
            from napari_polypcad.parallel.cohort import Runner

        has_failed = bool(errors)
        searched: set[Path] = set()
        runner, may_resume = Runner(jobs, scheduler), resume and len(sources) > 1
        results = detect_all(
            sources, load_model(model), runner, resume=may_resume, keep=keep, progress=progress, ahead=ahead
        )
        with closing(results):
            for source, record in results:
                if isinstance(record, InputError):
                    complain(_refusal(source, record))
                    has_failed |= not isinstance(record, NoColonScan)  # a study also holds other parts of the body
                    continue
                for description in source.series.passed_over if source.series else ():
                    complain(f"Passed over {description} in {source.location}, as its original is there.")
                searched |= _paths_of(source)
                if keep and source.stated and source.is_doubtful():
                    source.remember_stated()
                if as_json:
                    print(json.dumps(record), flush=True)
                else:
                    _print_table(record, everything)
    fruitless = {path for source in sources for path in _paths_of(source)}.intersection(scans) - searched
    if has_failed or fruitless or not searched:
        raise typer.Exit(UNUSABLE_INPUT)
