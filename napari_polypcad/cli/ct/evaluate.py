"""`polypcad evaluate ct`."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from napari_polypcad.cli import commands
from napari_polypcad.cli.console import exiting_on_bad_input, progress_bar
from napari_polypcad.cli.ct import options
from napari_polypcad.errors import InputError
from napari_polypcad.storage.files import unused


@commands.evaluate.command("ct")
def evaluate_ct(
    scans: options.Scans = None,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", help="The report.", show_default="a new ct-evaluation.html")
    ] = None,
    polyps: options.Polyps = None,
    verdicts: options.Verdicts = False,
    rounds: options.Rounds = None,
    seed: Annotated[int, typer.Option(min=0, help="Of planting and fitting.")] = 1,
    model: Annotated[
        str, typer.Option(help="Test this finished model ('default', 'paper' or a file) and train none.")
    ] = "",
    compare: Annotated[
        bool, typer.Option(help="Repeat the paper's comparisons of motions, features and classifiers.")
    ] = True,
    jobs: options.Jobs = 0,
    scheduler: options.Scheduler = "",
) -> None:
    """Measure detection with each patient left out. Writes an HTML report and prints its main figures as JSON."""
    from napari_polypcad.cli.ct.truths import cases_of, recipes_of
    from napari_polypcad.ct.learning.evaluation import comparisons, report
    from napari_polypcad.ct.learning.evaluation.measuring import measure
    from napari_polypcad.ct.model.scoring import load_model
    from napari_polypcad.ct.smoothing import Motion
    from napari_polypcad.documents.pages import write_html
    from napari_polypcad.parallel.cohort import Runner

    with exiting_on_bad_input(), progress_bar() as progress:
        finished, runner = load_model(model) if model else None, Runner(jobs, scheduler)
        recipes = recipes_of(scans, polyps, verdicts, rounds, seed, progress)
        cases, lost = cases_of(recipes, runner, progress)
        measured = measure(cases, seed, finished, progress)
        blocks = report.evaluation_blocks(measured, recipes, lost, progress)
        if compare and not finished:
            some = [recipe for recipe in recipes if (recipe.round or 0) < comparisons.ROUNDS_A_MOTION]
            by_motion, _ = cases_of(
                [replace(recipe, motion=motion) for recipe in some for motion in Motion], runner, progress
            )
            try:
                blocks += comparisons.comparison_blocks(measured, by_motion, seed, progress)
            except InputError as error:
                blocks.append(f"The paper's comparisons could not be made. {error}")
        write_html(path := out or unused(Path("ct-evaluation.html")), "CT polyp detection: evaluation", blocks)
    typer.echo(json.dumps({"report": str(path), **report.headlines(measured)}, indent=2))
