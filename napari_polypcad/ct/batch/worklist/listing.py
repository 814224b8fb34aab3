"""The studies in a folder, known from their headers alone."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from napari_polypcad.ct.reading import ScanSource, group_studies, one_per_position, search
from napari_polypcad.ct.reading.names import one_way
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
    key: str
    """The files' `study_key`, unless other patients' files have it too."""

    @cached_property
    def location(self) -> Path:
        """The innermost folder that holds all its scans; for one scan, that scan's."""
        return Path(os.path.commonpath([source.location.absolute() for source in self.sources]))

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


def _told_apart(group: list[ScanSource]) -> Iterator[ListedStudy]:
    """Some anonymisers give all patients one name and one study UID. One series number in two places shows that."""
    namesakes = defaultdict(list)
    for source in group:
        if source.series:
            namesakes[source.series.stack.number, source.position].append(source)
    # A zip beside the folder that it was unpacked into is one place.
    places = [
        {Path(str(source.location.absolute()).removesuffix(".zip")) for source in own}
        for own in namesakes.values()
        if len(own) > 1
    ]
    rivals = [own for own in places if Path(os.path.commonpath(list(own))) not in own]
    if not rivals:
        yield ListedStudy(tuple(one_per_position(group)), group[0].study_key)
        return
    depth = len(Path(os.path.commonpath(list(rivals[0]))).parts) + 1
    by_folder = defaultdict(list)
    for source in group:
        by_folder[source.location.absolute().parts[:depth]].append(source)
    for folder, own in by_folder.items():
        yield ListedStudy(tuple(one_per_position(own)), one_way(own[0].study_key, *folder))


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
    return [study for group in group_studies(sources) for study in _told_apart(group)], errors
