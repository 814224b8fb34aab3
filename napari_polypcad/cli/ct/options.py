"""Options that several CT commands share."""

from pathlib import Path
from typing import Annotated

import typer

Jobs = Annotated[int, typer.Option(min=0, help="Local processes; 0 takes as many as cores and memory allow.")]
Scheduler = Annotated[str, typer.Option(help="The address of a Dask scheduler whose workers see the same paths.")]
Scans = Annotated[list[Path] | None, typer.Argument(help="Scans, trees of studies, or lumen masks.", readable=False)]
Polyps = Annotated[Path | None, typer.Option(help="A CSV of real polyps: scan, x_mm, y_mm, z_mm (LPS), size_mm.")]
Verdicts = Annotated[bool, typer.Option("--verdicts", help="Take the polyps that were confirmed in the widget.")]
Rounds = Annotated[
    int | None,
    typer.Option(
        min=0, help="Copies of each scan to plant polyps in.", show_default="11, or 0 with --polyps or --verdicts"
    ),
]
