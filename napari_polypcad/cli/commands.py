"""The command groups. Each command's module adds itself to one."""

from collections.abc import Callable
from typing import Any

import typer

from napari_polypcad.cli.console import ending_in_a_sentence


class _Group(typer.Typer):
    """Its commands end in one sentence, whatever goes wrong in them."""

    def command(self, *arguments: Any, **options: Any) -> Callable[[Any], Any]:
        register = super().command(*arguments, **options)
        return lambda function: register(ending_in_a_sentence()(function))


# Tracebacks must not print local variables: they may hold patient details.
app = _Group(
    help="Find and judge colon polyps.", no_args_is_help=True, pretty_exceptions_enable=False, add_completion=False
)
train = _Group(help="Train a model.", no_args_is_help=True)
evaluate = _Group(help="Measure how well a method does, with patients left out.", no_args_is_help=True)
export = _Group(help="Export CT reviews for analysis in other programs.", no_args_is_help=True)
app.add_typer(train, name="train")
app.add_typer(evaluate, name="evaluate")
