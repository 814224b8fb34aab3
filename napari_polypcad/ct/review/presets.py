"""Named settings, a JSON file each."""

from dataclasses import asdict
from pathlib import Path
from urllib.parse import quote, unquote

from napari_polypcad.ct.settings import Settings
from napari_polypcad.storage.archive import reading_json, write_json
from napari_polypcad.storage.home import data_folder

FORMAT, FORMAT_VERSION = "polypcad preset", 1


def _path(name: str) -> Path:
    return data_folder() / "presets" / f"preset-{quote(name, safe=' ')}.json"


def preset_names() -> list[str]:
    return sorted(unquote(path.stem.removeprefix("preset-")) for path in _path("").parent.glob("preset-*.json"))


def load_preset(name: str) -> Settings:
    with reading_json(_path(name), FORMAT, FORMAT_VERSION) as content:
        return Settings.from_json(content["settings"])


def save_preset(name: str, settings: Settings) -> None:
    if _path(name).exists():
        load_preset(name)  # one that is damaged or newer is refused, not overwritten
    write_json(_path(name), FORMAT, FORMAT_VERSION, {"settings": asdict(settings)})
