"""`polypcad train ct`."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from napari_polypcad.cli import commands
from napari_polypcad.cli.console import exiting_on_bad_input, progress_bar


@commands.train.command("ct")
def train_ct(
    scans: Annotated[list[Path], typer.Argument(help="Scans or lumen masks of at least two patients.")],
    out: Annotated[Path, typer.Option(help="The model file to write.")] = Path("ct-model.npz"),
    method: Annotated[Literal["default", "paper"], typer.Option(help="'paper' is the twelve-feature SVM.")] = "default",
    rounds: Annotated[int, typer.Option(min=1, help="Copies of each scan to plant polyps in.")] = 12,
    seed: int = 0,
) -> None:
    """Train a CT model on polyps planted in your scans."""
    from napari_polypcad.ct.learning.cases import planted_cases
    from napari_polypcad.ct.learning.fitting import train
    from napari_polypcad.ct.reading import find_scans

    with exiting_on_bad_input(), progress_bar() as progress:
        sources = [source for path in scans for source in find_scans(path)]
        cases = []
        for source in sources:
            for case in planted_cases(source, rounds, seed):
                cases.append(case)
                progress("Planting polyps", len(cases) / (rounds * len(sources)))
        model = train(cases, method, seed, progress)
        model.save(out)
    typer.echo(json.dumps(model.card, indent=2))
