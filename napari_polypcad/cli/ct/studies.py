"""`polypcad worklist`, `polypcad summary` and `polypcad export`: many studies at once."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from napari_polypcad.cli.commands import app, export
from napari_polypcad.cli.console import complain, progress_bar
from napari_polypcad.cli.ct.options import Polyps
from napari_polypcad.errors import InputError
from napari_polypcad.progress import Progress
from napari_polypcad.storage.files import unused

if TYPE_CHECKING:
    from napari_polypcad.ct.batch.worklist.listing import ListedStudy
    from napari_polypcad.documents.pages import Block

app.add_typer(export, name="export")

Scope = Annotated[
    list[Path] | None,
    typer.Argument(help="Only the studies at these paths.", show_default="all that are stored", readable=False),
]


def _listed(paths: list[Path] | None, progress: Progress) -> "list[ListedStudy] | None":
    from napari_polypcad.ct.batch.worklist.listing import list_studies

    if not paths:
        return None
    studies, errors = list_studies(paths, progress)
    if errors and not studies:
        raise errors[0]
    for error in errors:
        complain(str(error))
    return studies


def _print(blocks: "list[Block]") -> None:
    from rich import box, console, table, text

    from napari_polypcad.documents.pages import Heading, Table

    terminal = console.Console()
    for block in blocks:
        if isinstance(block, Table):
            grid = table.Table(box=box.SIMPLE_HEAD, show_edge=False)
            for title in block.header:
                grid.add_column(text.Text(title), overflow="fold")
            for row in block.rows:
                grid.add_row(*(text.Text(typer.format_filename(str(cell))) for cell in row))
            terminal.print(grid)
        else:
            terminal.print(
                text.Text(f"\n{block.text}", "bold") if isinstance(block, Heading) else text.Text(str(block))
            )


@app.command()
def worklist(
    paths: Annotated[list[Path], typer.Argument(help="Folders of studies.", readable=False)],
    search: Annotated[bool, typer.Option("--search", help="First search the studies that are not yet.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object for each study.")] = False,
) -> None:
    """List a folder's studies: which are searched, who has read them, and your category."""
    from napari_polypcad.ct.batch.worklist.searching import search_study
    from napari_polypcad.ct.batch.worklist.standing import Standing, standings
    from napari_polypcad.ct.review.store import current_reader
    from napari_polypcad.documents.pages import Table

    with progress_bar() as progress:
        studies = _listed(paths, progress) or []
        known = standings(studies, current_reader(), progress)
        if search:
            waiting = [study for study in studies if not known.get(study, Standing()).is_searched]
            for done, study in enumerate(waiting):
                progress(f"{done} of {len(waiting)} studies", done / len(waiting))
                try:
                    search_study(study.sources)
                except InputError as error:
                    complain(f"{study.sources[0].label}: {error}")
            known = standings(studies, current_reader(), progress)
    rows = []
    for study in studies:
        standing, scans = known.get(study, Standing()), [str(source.location) for source in study.sources]
        if as_json:
            typer.echo(json.dumps({"scans": scans, "positions": study.positions, **asdict(standing)}))
            continue
        marks = "not searched" if not standing.is_searched else "" if standing.marks is None else standing.marks
        rows.append(
            (study.location, ", ".join(study.positions), marks, ", ".join(standing.readers), standing.category or "")
        )
    if rows:
        _print([Table(("Study", "Positions", "Marks", "Read by", "Category"), rows)])


@app.command()
def summary(
    paths: Scope = None,
    polyps: Polyps = None,
    out: Annotated[Path | None, typer.Option("--out", "-o", help="Also write it as .html or .pdf.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print it as one JSON object.")] = False,
) -> None:
    """Summarise CT reviews: agreement, time, false positives, and each reader against the detector."""
    from napari_polypcad.ct.batch.worklist.stored import stored_among, true_polyps
    from napari_polypcad.ct.reporting.analysis.summary import summarise, summary_record
    from napari_polypcad.ct.reporting.analysis.summary_pages import summary_blocks, write_summary

    with progress_bar() as progress:
        listed = _listed(paths, progress)
        result = summarise(stored_among(listed, progress), true_polyps(polyps, listed) if polyps else None)
        if out:
            write_summary(out, result)
    if as_json:
        typer.echo(json.dumps(summary_record(result)))
    else:
        _print(summary_blocks(result))


@export.command()
def lesions(
    paths: Scope = None,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", help="The CSV file to write.", show_default="a new lesions.csv")
    ] = None,
) -> None:
    """Write a table with one row for each reader and lesion."""
    from napari_polypcad.ct.batch.worklist.stored import stored_among
    from napari_polypcad.ct.reporting.analysis.lesion_table import write_lesion_table

    target = out or unused(Path("lesions.csv"))
    with progress_bar() as progress:
        count = write_lesion_table(target, stored_among(_listed(paths, progress), progress))
    typer.echo(f"{typer.format_filename(target)}: {count} rows")


@export.command()
def crops(
    paths: Scope = None,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", help="A new or empty folder.", show_default="a new folder crops")
    ] = None,
    voxels: Annotated[int, typer.Option(min=8, max=256, help="Along each side of a crop.")] = 64,
    spacing_mm: Annotated[float, typer.Option(min=0.2, max=5, help="Between voxels.")] = 0.75,
) -> None:
    """Write a NIfTI cube around each judged candidate, and a table of their labels."""
    from napari_polypcad.ct.batch.worklist.stored import stored_among
    from napari_polypcad.ct.reporting.analysis.crops import Cube, write_crops

    target = out or unused(Path("crops"))
    with progress_bar() as progress:
        studies = stored_among(_listed(paths, progress))
        count, out_of_reach = write_crops(target, studies, Cube(voxels, spacing_mm), progress)
    for path in out_of_reach:
        complain(f"{path}: the scan is no longer there, so it has no crops. Open it once from its new place.")
    typer.echo(f"{typer.format_filename(target)}: {count} crops")
