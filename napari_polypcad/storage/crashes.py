"""A record of internal errors that can be sent to the developers.

It holds where in the code each error arose. It holds no message, value or folder name, since any may name a patient.
"""

import platform
import tempfile
import traceback
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

from napari_polypcad.errors import InputError
from napari_polypcad.storage.home import made_data_folder, now


def _stack(error: BaseException) -> Iterator[str]:
    if cause := error.__cause__ or error.__context__:
        yield from _stack(cause)
    for frame, line in traceback.walk_tb(error.__traceback__):
        yield f"  {frame.f_globals.get('__name__')}:{line} in {frame.f_code.co_qualname}"
    yield type(error).__qualname__


def _append(text: str) -> Path:
    try:
        path = made_data_folder() / "crashes.log"
        with path.open("a", encoding="utf-8") as log:
            log.write(text)
        return path
    except OSError:  # the data folder may be read-only
        with tempfile.NamedTemporaryFile("w", prefix="polypcad-", suffix=".log", delete=False) as spare:
            spare.write(text)
        return Path(spare.name)


def record_crash(error: BaseException) -> str:
    """Log the error's stack, and return a sentence for the user that names the log."""
    heading = f"{now()} napari-polypcad {version('napari-polypcad')}, Python {platform.python_version()}"
    entry = "\n".join([heading, *_stack(error)]) + "\n\n"
    sentence = f"The work stopped on an internal error ({type(error).__name__})"
    try:
        return f"{sentence}; its details are in {_append(entry)}."
    except OSError as failure:
        return f"{sentence}, which could not be logged: {failure.strerror}."


def failure_message(error: BaseException) -> str:
    """One sentence for the user. An internal error is logged, and the sentence names the log."""
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, MemoryError):
        return "There is not enough memory for this."
    return record_crash(error)
