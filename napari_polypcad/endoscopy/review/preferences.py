"""What the widget remembers between runs: the settings, and the place in each thing that was opened lately."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from napari_polypcad.endoscopy.classifier import SHIPPED
from napari_polypcad.errors import InputError
from napari_polypcad.storage.archive import reading_json, write_json
from napari_polypcad.storage.home import data_folder

_KIND, _FORMAT_VERSION = "endoscopy preferences", 1
_RECENT = 10


@dataclass(frozen=True)
class Visit:
    """Files or folders that were opened together, and where the reader left them."""

    paths: tuple[str, ...]
    masks: str | None = None
    source: str = ""
    """The name of the frame or clip that was on the screen."""
    index: int = 0

    @property
    def existing_masks(self) -> Path | None:
        return Path(self.masks) if self.masks and Path(self.masks).exists() else None


def visited_paths(paths: Iterable[Path]) -> tuple[str, ...]:
    return tuple(str(path.resolve()) for path in paths)


@dataclass(frozen=True)
class Preferences:
    """Sensitivity and the uncertain band are not among them, so that a trial cannot become the next day's default."""

    classifier: str = SHIPPED[0]
    """A shipped model's name, or a file."""
    blinded: bool = False
    visits: tuple[Visit, ...] = ()
    """The latest first."""

    @property
    def usable_classifier(self) -> str:
        """The default, if the chosen file is gone."""
        return self.classifier if self.classifier in SHIPPED or Path(self.classifier).is_file() else SHIPPED[0]

    def last_visit(self, paths: tuple[str, ...]) -> Visit:
        return next((visit for visit in self.visits if visit.paths == paths), Visit(paths))

    def with_visit(self, visit: Visit) -> "Preferences":
        others = (each for each in self.visits if each.paths != visit.paths)
        return replace(self, visits=(visit, *others)[:_RECENT])


def _path() -> Path:
    return data_folder() / "endoscopy.json"


def load_preferences() -> Preferences:
    """The defaults, if there is no sound file."""
    with suppress(InputError), reading_json(_path(), _KIND, _FORMAT_VERSION) as kept:
        visits = tuple(Visit(**(visit | {"paths": tuple(visit["paths"])})) for visit in kept["visits"])
        return Preferences(kept["classifier"], kept["blinded"], visits)
    return Preferences()


def save_preferences(preferences: Preferences) -> None:
    """In a read-only data folder nothing is remembered."""
    with suppress(InputError):
        write_json(_path(), _KIND, _FORMAT_VERSION, asdict(preferences))
