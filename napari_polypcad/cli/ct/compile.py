"""`polypcad compile`."""

from napari_polypcad.cli.commands import app
from napari_polypcad.cli.console import progress_bar


@app.command("compile")
def compile_ct() -> None:
    """Compile the CT code for this computer now, so that the first search does not wait for it."""
    from napari_polypcad.ct.batch.compiling import compile_kernels

    with progress_bar() as progress:
        compile_kernels(lambda _, done: progress("Compiling", done))
