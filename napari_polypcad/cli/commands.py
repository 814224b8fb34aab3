"""The command groups. Each command's module adds itself to one."""

import typer

# Tracebacks must not print local variables: they may hold patient details.
app = typer.Typer(
    help="Find and judge colon polyps.", no_args_is_help=True, pretty_exceptions_enable=False, add_completion=False
)
train = typer.Typer(help="Train a model.", no_args_is_help=True)
evaluate = typer.Typer(help="Measure how well a method does, with patients left out.", no_args_is_help=True)
app.add_typer(train, name="train")
app.add_typer(evaluate, name="evaluate")
