"""The user's data folder."""

import os
from datetime import UTC, datetime
from pathlib import Path

import platformdirs

_OWNER_ONLY = 0o700


def data_folder() -> Path:
    """Where reviews, presets and caches are kept. It may not exist yet; to write there, use `made_data_folder`."""
    return Path(os.environ.get("POLYPCAD_HOME") or platformdirs.user_data_path("napari-polypcad", appauthor=False))


def made_data_folder() -> Path:
    """The data folder, created if need be. Only its owner may enter it, since it holds patient data."""
    folder = data_folder()
    folder.mkdir(mode=_OWNER_ONLY, parents=True, exist_ok=True)
    return folder


def now() -> str:
    """The time in UTC, as ISO 8601."""
    return datetime.now(UTC).isoformat(timespec="microseconds")
