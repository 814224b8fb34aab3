"""`polypcad view`."""

from pathlib import Path
from typing import Annotated

import typer

from napari_polypcad.cli.commands import app


@app.command()
def view(
    paths: Annotated[list[Path] | None, typer.Argument(help="What to open; the generated demo if none.")] = None,
) -> None:
    """Open napari with the right widget."""
    from napari_polypcad.widgets.launch import launch

    launch(paths or [])
