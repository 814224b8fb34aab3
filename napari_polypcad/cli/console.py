"""Progress and errors on standard error."""

import io
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import typer

from napari_polypcad.errors import InputError
from napari_polypcad.progress import Progress, silent

INTERNAL_ERROR, UNUSABLE_INPUT = 1, 2
_ENDED_BY_SIGNAL = 128  # plus the signal's number, as shells report it


def complain(sentence: str) -> None:
    print(sentence, file=sys.stderr)


@contextmanager
def ending_in_a_sentence() -> Iterator[None]:
    """Around every command. With POLYPCAD_TRACEBACK set, an internal error shows its traceback, values and all."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # Windows redirects in cp1252, and file names need not be UTF-8
            stream.reconfigure(errors="backslashreplace")
    try:
        yield
    except InputError as error:
        complain(str(error))
        raise typer.Exit(UNUSABLE_INPUT) from None
    except (typer.Exit, typer.Abort, typer.BadParameter, BrokenPipeError):
        raise
    except Exception as error:
        if os.environ.get("POLYPCAD_TRACEBACK"):
            raise
        from napari_polypcad.storage.crashes import failure_message

        complain(failure_message(error))
        raise typer.Exit(INTERNAL_ERROR) from None


@contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """As on Ctrl+C, so that what is done is written and no half-written file is left."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(_ENDED_BY_SIGNAL + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


@contextmanager
def _drawn_bar() -> Iterator[Progress]:
    from rich.console import Console
    from rich.progress import Progress as Bars

    with Bars(console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()) as bars:
        task = bars.add_task("Starting", total=1)
        yield lambda stage, fraction: bars.update(task, description=stage, completed=fraction)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Around long work. The bar vanishes when done, and is drawn on a terminal only, so that logs hold only errors."""
    with _unwinding_on_sigterm(), _drawn_bar() if sys.stderr.isatty() else nullcontext(silent) as progress:
        yield progress
