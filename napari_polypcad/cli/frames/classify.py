"""`polypcad classify`."""

import json
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from napari_polypcad.cli.commands import app
from napari_polypcad.cli.console import UNUSABLE_INPUT, complain, exiting_on_bad_input, progress_bar
from napari_polypcad.errors import InputError
from napari_polypcad.progress import Progress

if TYPE_CHECKING:
    from napari_polypcad.endoscopy.analysis import Models
    from napari_polypcad.endoscopy.batch import Batch
    from napari_polypcad.endoscopy.records import Row

Result = tuple[list["Row"], Iterable[dict[str, Any]]]


def _results(
    batch: "Batch", models: "Models", refine: bool, every: int, progress: Progress
) -> Iterator[tuple[str, Result | InputError]]:
    from napari_polypcad.endoscopy import records
    from napari_polypcad.endoscopy.sources.finding import Still
    from napari_polypcad.endoscopy.video.search import analyse_clip
    from napari_polypcad.parallel.threads import ordered_map

    def result(source: Any) -> tuple[str, Result | InputError]:
        name = source.name
        try:
            if isinstance(source, Still):
                frame = batch.analyse(source, source.read(), models, refine=refine)
                return name, (records.frame_rows(name, frame), [records.frame_record(name, frame)])
            clip = analyse_clip(source, models=models, every=every, progress=progress)
            return name, (records.clip_rows(name, clip), records.clip_records(source, clip))
        except InputError as error:
            return name, error

    # Stills run side by side; a clip does that with its own frames.
    for still, run in groupby(batch.sources, lambda source: isinstance(source, Still)):
        yield from (ordered_map if still else map)(result, run)


def _lines(rows: list["Row"]) -> Iterator[str]:
    from napari_polypcad.endoscopy.records import BRIEF

    yield rows[0].frame
    for row in rows:
        if row.polyp is not None:
            call = f"{row.label}, p(neoplastic) {row.p_neoplastic:.2f}" if row.label else "no class"
            call += ", seen too briefly" if BRIEF in row.notes else ""
            place = f"rows {row.row0}-{row.row1}, columns {row.col0}-{row.col1}"
            if row.best_index is not None:
                place = f"{row.from_s:.2f}-{row.to_s:.2f} s, best in frame {row.best_index} at {place}"
            yield f"  polyp {row.polyp}: {call}; {place}"
    notes = dict.fromkeys(note for row in rows for note in row.notes.replace(". ", ".\n").splitlines())
    yield from (f"  {note}" for note in notes if note != BRIEF)


@app.command()
def classify(
    paths: Annotated[list[Path], typer.Argument(help="Pictures, DICOM files, videos or folders.", readable=False)],
    masks: Annotated[
        Path | None, typer.Option(help="A folder of masks named as the frames; non-zero is polyp.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object a frame.")] = False,
    csv: Annotated[Path | None, typer.Option(help="Also write a table with one row a polyp.")] = None,
    model: Annotated[str, typer.Option(help="'default', 'paper' or a model file.")] = "default",
    outliner: Annotated[Path | None, typer.Option(help="An outline network from `train outlines`.")] = None,
    refine: Annotated[bool, typer.Option("--refine", help="The masks are rough: refine them by k-means.")] = False,
    every: Annotated[int, typer.Option(min=1, help="Search one video frame in this many.")] = 1,
) -> None:
    """Outline and classify polyps in endoscopy frames and video."""
    from napari_polypcad.endoscopy.analysis import Models
    from napari_polypcad.endoscopy.batch import Batch
    from napari_polypcad.endoscopy.classifier import load_model
    from napari_polypcad.endoscopy.networks import OUTLINE_KIND, SHIPPED_OUTLINER, load_network
    from napari_polypcad.endoscopy.records import Row, write_rows
    from napari_polypcad.endoscopy.sources.finding import find_sources

    sources, table, failed = [], [], False
    with exiting_on_bad_input(), progress_bar() as progress:
        models = Models(load_model(model), load_network(outliner or SHIPPED_OUTLINER, OUTLINE_KIND))
        for path in paths:
            try:
                sources += find_sources([path], progress)
            except InputError as error:
                complain(str(error))
                table.append(Row(str(path), notes=str(error)))
                failed = True
        batch = Batch(sources).with_masks(masks) if masks and sources else Batch(sources)
        for done, (name, result) in enumerate(_results(batch, models, refine, every, progress), 1):
            progress("Classifying", done / len(batch.sources))
            if isinstance(result, InputError):
                complain(str(result))
                table.append(Row(name, notes=str(result)))
                failed = True
                continue
            table += result[0]
            for line in map(json.dumps, result[1]) if as_json else _lines(result[0]):
                typer.echo(line)
        if csv and sources:
            write_rows(csv, table)
    if failed:
        raise typer.Exit(UNUSABLE_INPUT)
