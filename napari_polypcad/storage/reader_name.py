"""The name under which verdicts and labels are stored. Both widgets and all commands share it."""

import getpass
import os
from contextlib import suppress
from pathlib import Path

from napari_polypcad.errors import InputError
from napari_polypcad.storage.archive import reading_json, write_json
from napari_polypcad.storage.home import data_folder

FORMAT, FORMAT_VERSION = "polypcad reader", 1


def _path() -> Path:
    return data_folder() / "reader.json"


def current_reader(otherwise: str | None = None) -> str:
    """`POLYPCAD_READER`, or else the name last chosen in a window, or else `otherwise`, or else the login name."""
    if name := os.environ.get("POLYPCAD_READER"):
        return name
    with suppress(InputError), reading_json(_path(), FORMAT, FORMAT_VERSION) as content:
        return str(content["name"])
    return otherwise or getpass.getuser()


def remember_reader(name: str) -> None:
    """Make it the name of later windows. In a read-only data folder nothing is remembered."""
    with suppress(InputError):
        write_json(_path(), FORMAT, FORMAT_VERSION, {"name": name})
