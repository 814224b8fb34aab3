"""`polypcad classify`."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from napari_polypcad.cli.commands import app
from napari_polypcad.cli.console import UNUSABLE_INPUT, complain, progress_bar
from napari_polypcad.errors import InputError
from napari_polypcad.progress import Progress

if TYPE_CHECKING:
    from napari_polypcad.endoscopy.analysis import Models
    from napari_polypcad.endoscopy.batch import Batch
    from napari_polypcad.endoscopy.records import Row
    from napari_polypcad.endoscopy.sources.finding import Source

Result = tuple[list["Row"], Iterable[dict[str, Any]]]


def _results(
    batch: "Batch", models: "Models", refine: bool, every: int, progress: Progress
) -> Iterator[Result | InputError]:
    """One for each source, in order. Whatever goes wrong with one costs no other."""
    from napari_polypcad.endoscopy import records
    from napari_polypcad.endoscopy.sources.finding import Still
    from napari_polypcad.endoscopy.video.search import analyse_clip
    from napari_polypcad.parallel.threads import ordered_map
    from napari_polypcad.storage.crashes import failure_message

    def result(source: Any) -> Result | InputError:
        name = source.name
        try:
            if isinstance(source, Still):
                frame = batch.analyse(source, source.read(), models, refine=refine)
                return records.frame_rows(name, frame), [records.frame_record(name, frame)]
            clip = analyse_clip(source, models=models, every=every, progress=progress)
            return records.clip_rows(name, clip), records.clip_records(source, clip)
        except InputError as error:
            return error
        except Exception as error:
            return InputError(f"{source.path.name}: {failure_message(error)}")

    # Stills run side by side; a clip does that with its own frames.
    for are_stills, run in groupby(batch.sources, lambda source: isinstance(source, Still)):
        yield from (ordered_map if are_stills else map)(result, run)


def _lines(rows: list["Row"]) -> Iterator[str]:
    from napari_polypcad.endoscopy.records import BRIEF

    yield rows[0].frame
    for row in rows:
        if row.polyp is not None:
            call = f"{row.label}, p(neoplastic) {row.p_neoplastic:.2f}" if row.label else "no class"
            call = "doubtful mark" if row.doubtful and not row.label else call
            call += ", seen too briefly" if BRIEF in row.notes else ""
            place = f"rows {row.row0}-{row.row1}, columns {row.col0}-{row.col1}"
            if row.best_index is not None:
                place = f"{row.from_s:.2f}-{row.to_s:.2f} s, best in frame {row.best_index} at {place}"
            yield f"  polyp {row.polyp}: {call}; {place}"
    notes = dict.fromkeys(note for row in rows for note in row.notes.replace(". ", ".\n").splitlines())
    yield from (f"  {note}" for note in notes if note != BRIEF)


def _print(result: Result | InputError, as_json: bool) -> None:
    if isinstance(result, InputError):
        complain(str(result))
        return
    rows, records = result
    for line in map(json.dumps, records) if as_json else _lines(rows):
        print(line, flush=True)


def _find(paths: list[Path], progress: Progress) -> tuple[list["Source"], list["Row"]]:
    """The frames and clips, and a row for each path that holds none."""
    from napari_polypcad.endoscopy.records import Row
    from napari_polypcad.endoscopy.sources.finding import find_sources

    sources, refusals = [], []
    for path in paths:
        try:
            sources += find_sources([path], progress)
        except InputError as error:
            complain(str(error))
            refusals.append(Row(str(path), notes=str(error)))
    return sources, refusals


@app.command()
def classify(
    paths: Annotated[list[Path], typer.Argument(help="Pictures, DICOM files, videos or folders.", readable=False)],
    masks: Annotated[
        Path | None, typer.Option(help="A folder of masks or labelme files named as the frames, or a COCO file.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object a frame.")] = False,
    csv: Annotated[Path | None, typer.Option(help="Also write a table with one row a polyp.")] = None,
    model: Annotated[str, typer.Option(help="'default', 'paper' or a model file.")] = "default",
    outliner: Annotated[Path | None, typer.Option(help="An outline network from `train outlines`.")] = None,
    refine: Annotated[bool, typer.Option("--refine", help="The masks are rough: refine them by k-means.")] = False,
    every: Annotated[int, typer.Option(min=1, help="Search one video frame in this many.")] = 1,
    sensitivity: Annotated[
        float | None, typer.Option(min=0, max=1, help="More lists fainter marks.", show_default="0.5")
    ] = None,
) -> None:
    """Outline and classify polyps in endoscopy frames and video."""
    from napari_polypcad.endoscopy.analysis import Models
    from napari_polypcad.endoscopy.batch import Batch
    from napari_polypcad.endoscopy.classifier import load_model
    from napari_polypcad.endoscopy.networks import load_outliner
    from napari_polypcad.endoscopy.records import NOT_SEARCHED, Row, write_rows
    from napari_polypcad.storage.files import check_output

    with progress_bar() as progress:
        models = Models(load_model(model), load_outliner(outliner))
        if sensitivity is not None:
            models = replace(models, sensitivity=sensitivity)
        sources, table = _find(paths, progress)
        has_failed = bool(table)
        batch = Batch(sources).with_masks(masks) if masks and sources else Batch(sources)
        if csv:
            check_output(csv, [*paths, *batch.files()])
        done = 0
        try:
            for source, result in zip(batch.sources, _results(batch, models, refine, every, progress), strict=True):
                table += [Row(source.name, notes=str(result))] if isinstance(result, InputError) else result[0]
                done += 1
                has_failed |= isinstance(result, InputError)
                progress("Classifying", done / len(batch.sources))
                _print(result, as_json)
        finally:  # an interrupted run keeps what it has done, and says what it has not
            if csv and done:
                write_rows(csv, [*table, *(Row(source.name, notes=NOT_SEARCHED) for source in batch.sources[done:])])
    if has_failed:
        raise typer.Exit(UNUSABLE_INPUT)
