"""`polypcad evaluate ct`."""

import json
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from napari_polypcad.cli import commands
from napari_polypcad.cli.console import complain, progress_bar
from napari_polypcad.cli.ct import options
from napari_polypcad.errors import InputError
from napari_polypcad.storage.files import check_output, unused

_NO_EXTRA = "The paper's comparisons are left out: they need napari-polypcad's `evaluate` extra."


@commands.evaluate.command("ct")
def evaluate_ct(
    scans: options.Scans = None,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", help="The report.", show_default="a new ct-evaluation.html")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures on one line.")] = False,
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
    from napari_polypcad.cli.ct.truths import cases_of, files_of, recipes_of
    from napari_polypcad.ct.learning.evaluation.figures import all_figures
    from napari_polypcad.ct.learning.evaluation.measuring import measure
    from napari_polypcad.ct.learning.evaluation.report import evaluation_blocks
    from napari_polypcad.ct.model.scoring import load_model
    from napari_polypcad.documents.pages import Block, Heading, write_html
    from napari_polypcad.parallel.cohort import Runner

    compare = compare and not model
    if lacks_extra := compare and find_spec("imblearn") is None:
        complain(_NO_EXTRA)
    with progress_bar() as progress:
        finished, runner = load_model(model) if model else None, Runner(jobs, scheduler)
        recipes = recipes_of(scans, polyps, verdicts, rounds, seed, progress)
        check_output(path := out or unused(Path("ct-evaluation.html")), [*files_of(recipes, polyps), Path(model)])
        cases, lost = cases_of(recipes, runner, progress)
        kinds = measure(cases, seed, finished, progress)
        blocks: list[Block] = [Heading("Left out of every figure"), *lost] if lost else []
        for measured in kinds:
            blocks += evaluation_blocks(measured, recipes, progress)
        if lacks_extra:
            blocks.append(_NO_EXTRA)
        elif compare:
            from napari_polypcad.ct.learning.evaluation.comparisons import comparison_blocks, motion_recipes

            by_motion, _ = cases_of(motion_recipes(recipes), runner, progress)
            try:
                blocks += comparison_blocks(kinds[-1], cases, by_motion, seed, progress)
            except InputError as error:
                blocks.append(f"The paper's comparisons could not be made. {error}")
        write_html(path, "CT polyp detection: evaluation", blocks)
    typer.echo(json.dumps({"report": str(path), **all_figures(kinds, recipes)}, indent=None if as_json else 2))
