"""`polypcad train ct`."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from napari_polypcad.cli import commands
from napari_polypcad.cli.console import progress_bar
from napari_polypcad.cli.ct import options
from napari_polypcad.storage.files import check_output, unused


@commands.train.command("ct")
def train_ct(
    scans: options.Scans = None,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", help="The model file.", show_default="a new ct-model.npz")
    ] = None,
    method: Annotated[Literal["default", "paper"], typer.Option(help="'paper' is the twelve-feature SVM.")] = "default",
    polyps: options.Polyps = None,
    verdicts: options.Verdicts = False,
    rounds: options.Rounds = None,
    seed: Annotated[int, typer.Option(min=0, help="Of planting and fitting.")] = 0,
    jobs: options.Jobs = 0,
    scheduler: options.Scheduler = "",
) -> None:
    """Train a CT model on polyps planted in your scans, on a table of real ones, or on your verdicts."""
    from napari_polypcad.cli.ct.truths import cases_of, files_of, recipes_of
    from napari_polypcad.ct.learning.training import train
    from napari_polypcad.parallel.cohort import Runner

    with progress_bar() as progress:
        recipes = recipes_of(scans, polyps, verdicts, rounds, seed, progress)
        check_output(path := out or unused(Path("ct-model.npz")), files_of(recipes, polyps))
        cases, _ = cases_of(recipes, Runner(jobs, scheduler), progress)
        model = train(cases, method, seed, progress)
        model.save(path)
    typer.echo(json.dumps({"model": str(path), **model.card}, indent=2))
