"""Named settings, a JSON file each."""

import hashlib
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from urllib.parse import quote, unquote

from napari_polypcad.ct.settings import Settings
from napari_polypcad.errors import InputError
from napari_polypcad.storage.archive import reading_json, write_json
from napari_polypcad.storage.home import data_folder

FORMAT, FORMAT_VERSION = "polypcad preset", 2
_MAX_STEM = 233
"""File systems take 255 bytes, and a file is written under a longer name first."""
_HASHED = "="
"""No quoted name starts with this."""


def _path(name: str) -> Path:
    """A name that does not fit into a file's name is hashed there. The file holds it in full."""
    stem = quote(name, safe=" ")
    folder = data_folder() / "presets"
    if len(stem) <= _MAX_STEM:
        return folder / f"preset-{stem}.json"
    return folder / f"preset-{_HASHED}{hashlib.sha256(stem.encode()).hexdigest()[:32]}.json"


def preset_names() -> list[str]:
    names = []
    for path in _path("").parent.glob("preset-*.json"):
        stem = path.stem.removeprefix("preset-")
        if not stem.startswith(_HASHED):
            names.append(unquote(stem))
            continue
        with suppress(InputError), reading_json(path, FORMAT, FORMAT_VERSION) as content:
            names.append(content["name"])
    return sorted(names)


def load_preset(name: str) -> Settings:
    with reading_json(_path(name), FORMAT, FORMAT_VERSION) as content:
        return Settings.from_json(content["settings"])


def save_preset(name: str, settings: Settings) -> None:
    """Keep settings under a name. The gas that was included or excluded belongs to one scan, and is left out."""
    if _path(name).exists():
        load_preset(name)  # one that is damaged or newer is refused, not overwritten
    general = replace(settings, lumen=settings.lumen.without_choices())
    write_json(_path(name), FORMAT, FORMAT_VERSION, {"name": name, "settings": asdict(general)})
