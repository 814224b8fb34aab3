"""The studies in a folder, known from their headers alone."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from napari_polypcad.ct.reading import ScanSource, group_studies, one_per_position, search
from napari_polypcad.ct.scan import Details
from napari_polypcad.errors import InputError
from napari_polypcad.progress import Progress, silent

ScanPlace = tuple[str, str]
"""A scan's path and its series' description, which is how the store knows it without its pixels."""


def place_of(source: ScanSource) -> ScanPlace:
    return str(source.location.resolve()), source.description


@dataclass(frozen=True, eq=False)
class ListedStudy:
    sources: tuple[ScanSource, ...]
    """The best series of each position, supine first."""

    @property
    def key(self) -> str:
        return self.sources[0].study_key

    @cached_property
    def places(self) -> list[ScanPlace]:
        return [place_of(source) for source in self.sources]

    @property
    def name(self) -> str:
        """For files that name no patient."""
        return self.sources[0].location.name

    @property
    def positions(self) -> list[str]:
        return [source.position or "not stated" for source in self.sources]

    def details(self) -> Details:
        """Who and when, read from a file each time and never stored. Empty if the file has gone."""
        try:
            return self.sources[0].details()
        except InputError:
            return Details()


def list_studies(paths: Iterable[Path], progress: Progress = silent) -> tuple[list[ListedStudy], list[InputError]]:
    """Find the studies at or beneath `paths`.

    Headers are read in parallel. What they say of the series is remembered in the data folder, without names, IDs
    or dates, so the next listing reads only the files that have changed.

    Returns
    -------
    studies : list of ListedStudy
        In the order of their paths.
    errors : list of InputError
        What could not be read.
    """
    sources, errors = search(paths, progress, remember=True)
    return [ListedStudy(tuple(one_per_position(group))) for group in group_studies(sources)], errors
