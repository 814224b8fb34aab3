"""Make the cases of a cohort, and keep them so that a rerun resumes."""

import itertools
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from napari_polypcad.ct.learning.cases import Case
from napari_polypcad.ct.learning.recipes import CaseMaker, CaseRecipe
from napari_polypcad.errors import InputError
from napari_polypcad.parallel.cohort import Runner
from napari_polypcad.progress import Progress, silent

_CASES_A_TASK = 10


def _make(recipes: Sequence[CaseRecipe], progress: Progress) -> list[Case | InputError]:
    maker = CaseMaker(recipes[0].truth, recipes[0].seed)
    made: list[Case | InputError] = []
    for recipe in recipes:
        progress("Making cases", len(made) / len(recipes))
        try:
            made.append(maker.case(recipe))
        except InputError as error:
            made.append(error)
    return made


def gather_cases(
    recipes: Sequence[CaseRecipe], folder: Path, runner: Runner, progress: Progress = silent
) -> tuple[list[Case], list[str]]:
    """The cases in the order of their recipes, and a sentence for each scan that gave fewer than it should."""
    cases, lost = {}, []
    for recipe in recipes:
        with suppress(InputError):
            cases[recipe.signature] = Case.load(folder / f"{recipe.signature}.npz")
    missing = [recipe for recipe in recipes if recipe.signature not in cases]
    by_scan = [list(own) for _, own in itertools.groupby(missing, lambda recipe: recipe.truth)]
    batches = [own[first : first + _CASES_A_TASK] for own in by_scan for first in range(0, len(own), _CASES_A_TASK)]
    for batch, made in zip(batches, runner.run([partial(_make, batch) for batch in batches], progress), strict=True):
        for case in made if isinstance(made, list) else [made]:
            if isinstance(case, InputError):
                lost.append(f"{batch[0].truth.source.label}: {case}")
            else:
                case.save(folder / f"{case.recipe}.npz")
                cases[case.recipe] = case
    return [cases[recipe.signature] for recipe in recipes if recipe.signature in cases], list(dict.fromkeys(lost))
