"""`polypcad train frames`, `polypcad train outlines` and `polypcad evaluate frames`."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from napari_polypcad.cli import commands
from napari_polypcad.cli.console import complain, progress_bar
from napari_polypcad.errors import InputError
from napari_polypcad.storage.files import check_output, unused

if TYPE_CHECKING:
    from napari_polypcad.endoscopy.learning.dataset import ListedFrame

Data = Annotated[
    list[Path] | None,
    typer.Argument(help="CSVs (frame, label; mask, group, light), or folders with one folder a class."),
]
Masks = Annotated[Path | None, typer.Option(help="A folder of masks named as the frames.")]
Light = Annotated[str | None, typer.Option(help="Only the frames in this light: WL, NBI or FICE.")]
Reviews = Annotated[bool, typer.Option("--reviews", help="Add the frames that were corrected in the widget.")]
Seed = Annotated[int, typer.Option(min=0, help="Another seed gives other random draws.")]


def _out_option(what: str, name: str) -> typer.models.OptionInfo:
    return typer.Option("--out", "-o", help=f"The {what} to write.", show_default=f"{name}, or a new name like it")


@contextmanager
def _needing_extra(extra: str, work: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(f"{work} needs {error.name}: install the plugin's `{extra}` extra.") from error


def _output(out: Path | None, default: str, data: list[Path] | None) -> Path:
    """The file to write, checked before the work begins. The default never replaces an earlier result."""
    path = out or unused(Path(default))
    check_output(path, data or ())
    return path


def _entries(data: list[Path] | None, masks: Path | None, light: str | None, reviews: bool) -> list["ListedFrame"]:
    from napari_polypcad.endoscopy.learning.dataset import find_entries
    from napari_polypcad.endoscopy.review.training import reviewed_entries

    if reviews and light:
        raise InputError("Corrected frames have no recorded light, so --reviews cannot go with --light.")
    entries = [entry for path in data or () for entry in find_entries(path, masks=masks, light=light)]
    if reviews:
        entries += [replace(entry, source="reviews") for entry in reviewed_entries()]
    if not entries:
        raise InputError(
            "No frame has been corrected yet." if reviews else "Name a CSV or a folder, or give --reviews."
        )
    return entries


@commands.train.command("frames")
def train_frames(
    data: Data = None,
    out: Annotated[Path | None, _out_option("model file", "endoscopy-model.npz")] = None,
    method: Annotated[Literal["default", "paper"], typer.Option(help="'paper' has no learned features.")] = "default",
    masks: Masks = None,
    light: Light = None,
    reviews: Reviews = False,
    seed: Seed = 0,
) -> None:
    """Train a polyp classifier on labelled endoscopy frames."""
    from napari_polypcad.endoscopy.learning.fitting import DESIGNS, train
    from napari_polypcad.endoscopy.learning.polyp_table import measure_polyps

    out = _output(out, "endoscopy-model.npz", data)
    with progress_bar() as progress:
        table = measure_polyps(_entries(data, masks, light, reviews), progress=progress, blocks=DESIGNS[method].blocks)
        progress("Fitting", 0)
        model = train(replace(table, seed=seed), method)
        model.save(out)
    typer.echo(json.dumps(model.card, indent=2))
    complain(f"The model is {out}.")


@commands.train.command("outlines")
def train_outlines(
    data: Data = None,
    out: Annotated[Path | None, _out_option("network file", "endoscopy-outlines.onnx")] = None,
    epochs: Annotated[int, typer.Option(min=1, help="How many examples to draw for each frame.")] = 30,
    careful: Annotated[
        bool, typer.Option("--careful", help="Add a large encoder for stills, as the shipped network has.")
    ] = False,
    hold_out: Annotated[
        list[str] | None, typer.Option(help="A group that is not trained on, but calibrates and scores the network.")
    ] = None,
    resume: Annotated[bool, typer.Option(help="Go on from where a run with the same frames was stopped.")] = True,
    bfloat16: Annotated[bool, typer.Option("--bfloat16", help="Faster on processors that have that format.")] = False,
    masks: Masks = None,
    light: Light = None,
    reviews: Reviews = False,
    seed: Seed = 0,
) -> None:
    """Train outline networks on frames with masks. Needs the `train` extra, and downloads pretrained encoders."""
    out = _output(out, "endoscopy-outlines.onnx", data)
    with progress_bar() as progress:
        entries = _entries(data, masks, light, reviews)
        with _needing_extra("train", "Training outlines"):
            from napari_polypcad.endoscopy.learning.outlines.fitting import OutlineTraining, train_outliner
        training = OutlineTraining(epochs, careful, seed, bfloat16)
        card = train_outliner(entries, out, training, hold_out=hold_out or (), resume=resume, progress=progress)
    typer.echo(json.dumps(card, indent=2))
    complain(f"The network is {out}.")


@commands.evaluate.command("frames")
def evaluate_frames(
    data: Data = None,
    out: Annotated[Path | None, _out_option("HTML report", "endoscopy-evaluation.html")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print all figures as one JSON object.")] = False,
    masks: Masks = None,
    light: Light = None,
    reviews: Reviews = False,
    seed: Seed = 0,
) -> None:
    """Cross-validate the polyp classifiers by group, and write a report with plots. Needs the `evaluate` extra."""
    from threadpoolctl import threadpool_limits

    from napari_polypcad.endoscopy.learning.polyp_table import measure_polyps

    out = _output(out, "endoscopy-evaluation.html", data)
    # The matrices are small, and threads would only wait for each other.
    with progress_bar() as progress, threadpool_limits(1):
        with _needing_extra("evaluate", "Evaluating"):
            from napari_polypcad.endoscopy.learning.evaluation.experiments import MODELS, evaluate
            from napari_polypcad.endoscopy.learning.evaluation.report import evaluation_record, write_report
            from napari_polypcad.endoscopy.learning.evaluation.rivals import rival_features
        table = measure_polyps(_entries(data, masks, light, reviews), rival_features, progress)
        evaluation = evaluate(replace(table, seed=seed), progress)
        write_report(out, evaluation)
    if as_json:
        typer.echo(json.dumps(evaluation_record(evaluation)))
    else:
        for name, design in MODELS.items():
            found = evaluation.outcomes[design].estimates
            typer.echo(f"{name:14} AUC {found['AUC']}, accuracy {found['accuracy']}")
    for note in (*evaluation.table.notes, f"The report is {out}."):
        complain(note)
