"""Progress and errors on standard error."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from napari_polypcad.errors import InputError
from napari_polypcad.progress import Progress

UNUSABLE_INPUT = 2


def complain(sentence: str) -> None:
    print(sentence, file=sys.stderr)


@contextmanager
def exiting_on_bad_input() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        complain(str(error))
        raise typer.Exit(UNUSABLE_INPUT) from None


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar that vanishes when done. It is drawn on a terminal only, so that logs hold nothing but errors."""
    from rich.console import Console
    from rich.progress import Progress as Bars

    with Bars(
        console=Console(stderr=True),
        transient=True,
        disable=not sys.stderr.isatty(),
        redirect_stdout=sys.stdout.isatty(),
    ) as bars:
        task = bars.add_task("Starting", total=1)
        yield lambda stage, fraction: bars.update(task, description=stage, completed=fraction)
