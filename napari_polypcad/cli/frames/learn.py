"""`polypcad train frames`, `polypcad train outlines` and `polypcad evaluate frames`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from napari_polypcad.cli import commands
from napari_polypcad.cli.console import complain, exiting_on_bad_input, progress_bar
from napari_polypcad.errors import InputError

if TYPE_CHECKING:
    from napari_polypcad.endoscopy.learning.dataset import ListedFrame

Data = Annotated[
    Path | None, typer.Argument(help="A CSV (frame, label; mask, group, light), or a folder with one folder a class.")
]
Masks = Annotated[Path | None, typer.Option(help="A folder of masks named as the frames.")]
Light = Annotated[str | None, typer.Option(help="Only the frames in this light: WL, NBI or FICE.")]
Reviews = Annotated[bool, typer.Option("--reviews", help="Add the frames that were corrected in the widget.")]


def _entries(data: Path | None, masks: Path | None, light: str | None, reviews: bool) -> list["ListedFrame"]:
    from napari_polypcad.endoscopy.learning.dataset import find_entries
    from napari_polypcad.endoscopy.review.corrections import reviewed_entries

    if reviews and light:
        raise InputError("Corrected frames have no recorded light, so --reviews cannot go with --light.")
    entries = (find_entries(data, masks=masks, light=light) if data else []) + (reviewed_entries() if reviews else [])
    if not entries:
        raise InputError(
            "No frame has been corrected yet." if reviews else "Name a CSV or a folder, or give --reviews."
        )
    return entries


@commands.train.command("frames")
def train_frames(
    data: Data = None,
    out: Annotated[Path, typer.Option(help="The model file to write.")] = Path("endoscopy-model.npz"),
    method: Annotated[Literal["default", "paper"], typer.Option(help="'paper' has no learned features.")] = "default",
    masks: Masks = None,
    light: Light = None,
    reviews: Reviews = False,
) -> None:
    """Train a polyp classifier on labelled endoscopy frames."""
    from napari_polypcad.endoscopy.learning.fitting import train
    from napari_polypcad.endoscopy.learning.polyp_table import measure_polyps

    with exiting_on_bad_input(), progress_bar() as progress:
        table = measure_polyps(_entries(data, masks, light, reviews), progress=progress)
        progress("Fitting", 0)
        model = train(table, method)
        model.save(out)
    typer.echo(json.dumps(model.card, indent=2))


@commands.train.command("outlines")
def train_outlines(
    data: Data = None,
    out: Annotated[Path, typer.Option(help="The network file to write.")] = Path("endoscopy-outlines.onnx"),
    epochs: Annotated[int, typer.Option(min=1, help="How many crops to draw from each frame.")] = 30,
    bfloat16: Annotated[bool, typer.Option("--bfloat16", help="Faster on processors that have that format.")] = False,
    masks: Masks = None,
    light: Light = None,
    reviews: Reviews = False,
) -> None:
    """Train the outline network on frames with masks. Needs the `train` extra, and downloads a pretrained encoder."""
    from napari_polypcad.endoscopy.learning.dataset import load_frames

    with exiting_on_bad_input(), progress_bar() as progress:
        try:
            from napari_polypcad.endoscopy.learning.outlines.export import export_outliner
            from napari_polypcad.endoscopy.learning.outlines.network import Encoder
            from napari_polypcad.endoscopy.learning.outlines.training import train_network
        except ModuleNotFoundError as error:
            raise InputError(f"Training outlines needs {error.name}: install the plugin's `train` extra.") from error
        loaded = load_frames(_entries(data, masks, light, reviews), progress)
        frames = list({frame.key: (frame.view, frame.mask) for frame in loaded if frame.outlined}.values())
        if not any(mask.any() for _, mask in frames):
            raise InputError("None of the frames has a mask with a polyp.")
        network = train_network(frames, Encoder.pretrained(), epochs=epochs, bfloat16=bfloat16, progress=progress)
        export_outliner(network, out, card := {"frames": len(frames), "epochs": epochs})
    typer.echo(json.dumps(card, indent=2))


@commands.evaluate.command("frames")
def evaluate_frames(
    data: Data = None,
    out: Annotated[Path, typer.Option(help="The report to write.")] = Path("endoscopy-evaluation.html"),
    as_json: Annotated[bool, typer.Option("--json", help="Print all figures as one JSON object.")] = False,
    masks: Masks = None,
    light: Light = None,
    reviews: Reviews = False,
) -> None:
    """Cross-validate the polyp classifiers by group, and write a report with plots."""
    from threadpoolctl import threadpool_limits

    from napari_polypcad.endoscopy.learning.evaluation.experiments import MODELS, evaluate
    from napari_polypcad.endoscopy.learning.evaluation.report import evaluation_record, write_report
    from napari_polypcad.endoscopy.learning.evaluation.rivals import rival_features
    from napari_polypcad.endoscopy.learning.polyp_table import measure_polyps

    # The matrices are small, and threads would only wait for each other.
    with exiting_on_bad_input(), progress_bar() as progress, threadpool_limits(1):
        evaluation = evaluate(measure_polyps(_entries(data, masks, light, reviews), rival_features, progress), progress)
        write_report(out, evaluation)
    if as_json:
        typer.echo(json.dumps(evaluation_record(evaluation)))
    else:
        for name, recipe in MODELS.items():
            found = evaluation.outcomes[recipe].estimates
            typer.echo(f"{name:14} AUC {found['AUC']}, accuracy {found['accuracy']}")
    for note in (*evaluation.table.notes, f"The report is {out}."):
        complain(note)
