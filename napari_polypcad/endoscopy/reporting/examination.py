"""Everything that an export covers, read anew from the store, so that it lacks no label."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from napari_polypcad.endoscopy.analysis import Models
from napari_polypcad.endoscopy.batch import Batch
from napari_polypcad.endoscopy.clips import Clip
from napari_polypcad.endoscopy.review.cases import Case, Viewpoint, classify, open_case
from napari_polypcad.endoscopy.review.searches import recall, search
from napari_polypcad.endoscopy.sources.finding import Source
from napari_polypcad.errors import InputError
from napari_polypcad.parallel.threads import ordered_map
from napari_polypcad.progress import Progress, silent
from napari_polypcad.storage.home import now


@dataclass(frozen=True)
class Unreadable:
    source: Source
    reason: str


@dataclass(frozen=True, eq=False)
class Examination:
    files: list[Case | Unreadable]
    """In the order in which they were opened."""
    model: str
    viewpoint: Viewpoint
    at: str = field(default_factory=lambda: now()[:19] + "Z")

    @property
    def cases(self) -> Iterator[Case]:
        return (each for each in self.files if isinstance(each, Case))

    @property
    def provenance(self) -> Mapping[str, str]:
        """The columns or fields with which each export says where it is from."""
        return {"reader": self.viewpoint.reader, "model": self.model, "exported_at": self.at}


def gather(
    batch: Batch, models: Models, viewpoint: Viewpoint, *, search_clips: bool = False, progress: Progress = silent
) -> Examination:
    """Open each source with the reader's labels. Frames with no kept search are searched now.

    Parameters
    ----------
    search_clips : bool
        Search such clips too. Otherwise they hold only what the reader added, and say that they were not searched.
    """
    viewpoint = replace(viewpoint, blinded=True)  # an export holds one reader's work

    def opened(source: Source) -> Case | Unreadable:
        try:
            found = recall(batch, source, models) if isinstance(source, Clip) else search(batch, source, models)
            if search_clips and not found.done:
                found = search(batch, source, models, progress)
        except InputError as error:
            return Unreadable(source, str(error))
        case = open_case(source, found, viewpoint)
        return replace(case, predictions=classify(case, models, case.unclassified))

    files: list[Case | Unreadable] = []
    for file in ordered_map(opened, batch.sources):
        files.append(file)
        progress("Gathering results", len(files) / len(batch.sources))
    return Examination(files, models.name, viewpoint)
