"""From the options of `train ct` and `evaluate ct` to cases."""

from collections.abc import Sequence
from pathlib import Path

from napari_polypcad.cli.console import complain
from napari_polypcad.ct.learning.annotations import read_annotations
from napari_polypcad.ct.learning.cases import Case
from napari_polypcad.ct.learning.gathering import gather_cases
from napari_polypcad.ct.learning.recipes import CaseRecipe, Truth
from napari_polypcad.ct.reading import search
from napari_polypcad.ct.review.truths import reviewed_truths
from napari_polypcad.ct.simulation.conditions import CONDITIONS
from napari_polypcad.errors import InputError
from napari_polypcad.parallel.cohort import Runner
from napari_polypcad.progress import Progress
from napari_polypcad.storage.home import data_folder


def recipes_of(
    scans: list[Path] | None, polyps: Path | None, verdicts: bool, rounds: int | None, seed: int, progress: Progress
) -> list[CaseRecipe]:
    if polyps and verdicts:
        raise InputError("Give --polyps or --verdicts, not both.")
    sources, errors = search(scans or [], progress)
    if errors and not sources:
        raise errors[0]
    for error in errors:
        complain(str(error))
    if polyps:
        truths = read_annotations(polyps, sources)
    elif verdicts:
        truths = reviewed_truths(sources)
    else:
        truths = [Truth(source, is_annotated=False) for source in sources]
    if not truths:
        raise InputError("Name some scans, or give --polyps or --verdicts with scans that have them.")
    numbers: list[int | None]
    if polyps or verdicts:
        numbers = [None, *range(rounds or 0)]
    else:
        numbers = list(range(len(CONDITIONS) if rounds is None else rounds))
    return [CaseRecipe(truth, number, seed) for truth in truths for number in numbers]


def files_of(recipes: Sequence[CaseRecipe], table: Path | None) -> list[Path]:
    """Everything that is read, which no output may replace."""
    sources = {recipe.truth.source for recipe in recipes}
    return [*filter(None, [table]), *(file for source in sources for file in source.files())]


def cases_of(recipes: Sequence[CaseRecipe], runner: Runner, progress: Progress) -> tuple[list[Case], list[str]]:
    """Also a sentence for each scan that was lost."""
    cases, lost = gather_cases(recipes, data_folder() / "cases", runner, progress)
    if not cases:
        raise InputError(lost[0] if lost else "There is nothing to work on: --rounds is 0 and no polyps are given.")
    for sentence in lost:
        complain(sentence)
    return cases, lost
