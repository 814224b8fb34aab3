"""`polypcad export reviews` and `polypcad import`: taking CT reviews from one data folder to another."""

from pathlib import Path
from typing import Annotated

import typer

from napari_polypcad.cli.commands import app, export
from napari_polypcad.errors import InputError
from napari_polypcad.storage.files import unused

_OUT_HELP = "The file to write: .json holds everything, and .csv the marks."
_AS_HELP = "Store the work under this name, as when two people have the same login. Each file must hold one reader's."


@export.command()
def reviews(
    out: Annotated[Path | None, typer.Option("--out", "-o", help=_OUT_HELP, show_default="a new reviews.json")] = None,
) -> None:
    """Write every reader's CT reviews, for `polypcad import` on another computer."""
    from napari_polypcad.ct.review import store
    from napari_polypcad.ct.review.store.exchange import export_reviews

    target = out or unused(Path("reviews.json"))
    if target.suffix.lower() not in (".json", ".csv"):
        raise InputError(f"{target.name} must end in .json or .csv.")
    export_reviews(target, (record for records in store.all_studies() for record in records))
    typer.echo(typer.format_filename(target))


@app.command("import")
def import_(
    files: Annotated[list[Path], typer.Argument(help="Exported reviews, JSON or CSV.", readable=False)],
    reader: Annotated[str | None, typer.Option("--as", help=_AS_HELP)] = None,
) -> None:
    """Take in CT reviews from elsewhere. Nobody's work replaces another's."""
    from napari_polypcad.ct.review.store.exchange import import_reviews

    for file in files:
        typer.echo(f"{typer.format_filename(file)}: {import_reviews(file, as_reader=reader)} marks taken in")
