"""What the models found in a frame or clip. It is kept in the data folder, so that nothing is searched twice."""

import hashlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from importlib.metadata import version
from pathlib import Path

import numpy as np

from napari_polypcad.endoscopy.analysis import Models
from napari_polypcad.endoscopy.batch import Batch
from napari_polypcad.endoscopy.classifier import Prediction
from napari_polypcad.endoscopy.clips import Clip
from napari_polypcad.endoscopy.outlining.quality import Flaw
from napari_polypcad.endoscopy.pictures import frame_key
from napari_polypcad.endoscopy.review import encoding
from napari_polypcad.endoscopy.review.lesions import Lesion, Views
from napari_polypcad.endoscopy.sources.finding import ArrayFrame, Source, Still
from napari_polypcad.endoscopy.sources.masks import mask_file
from napari_polypcad.endoscopy.video.search import Stretch, Track, clip_notes, search_stretches
from napari_polypcad.endoscopy.view.region import Region
from napari_polypcad.errors import InputError
from napari_polypcad.progress import Progress, silent
from napari_polypcad.storage.archive import reading_json, write_json
from napari_polypcad.storage.home import data_folder

DOUBTFUL, BRIEF = "doubtful", "brief"
_KIND, _FORMAT_VERSION = "endoscopy search", 1
_RELEASE = version("napari-polypcad")


@dataclass(frozen=True, eq=False)
class Search:
    subject: str
    """The hash of a frame's pixels or of a clip's file, under which its labels are stored."""
    sensitivity: float | None = None
    """None if it has not been searched, or not to its end."""
    lesions: tuple[Lesion, ...] = ()
    predictions: Mapping[Views, Prediction | None] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    flawed: tuple[int, ...] = ()
    """The frames that are too poor to be judged."""
    so_far: Mapping[int, Flaw | None] = field(default_factory=dict)
    """While a clip's search is unfinished: each frame that was looked at, with its flaw."""

    @property
    def done(self) -> bool:
        return self.sensitivity is not None

    def with_found(self, found: list[tuple[Lesion, Prediction | None]]) -> "Search":
        """A doubted mark is left without a prediction, so that it gets one if the reader takes it for a polyp."""
        predictions = {lesion.classified_from: prediction for lesion, prediction in found if not lesion.doubt}
        return replace(self, lesions=tuple(lesion for lesion, _ in found), predictions=predictions)


def read_frame(source: Source, index: int) -> np.ndarray:
    return source.read(index) if isinstance(source, Clip) else source.read()


def _stamp(path: Path) -> tuple[str, int, int]:
    status = path.stat()
    return str(path.resolve()), status.st_size, status.st_mtime_ns


def _kept_path(batch: Batch, source: Source, models: Models, *, unfinished: bool = False) -> Path | None:
    """A clip keeps its search when the sensitivity or the classifier changes, since a new one may take an hour.

    An `unfinished` one can only go on with the same, and has a file of its own.
    """
    if isinstance(source, ArrayFrame):
        return None
    try:
        if isinstance(source, Clip):
            inputs: tuple[object, ...] = (source.fingerprint, models.name.removeprefix(models.classifier.name))
            inputs += (models.name, models.sensitivity) if unfinished else ()
        else:
            mask = batch.masks.get(source.path)
            outlines = _stamp(mask_file(mask)) if mask else bool(batch.masks)
            inputs = (_stamp(source.path), source.page, models.name, models.sensitivity, outlines)
    except OSError as error:
        raise InputError(f"{source.path.name} cannot be read: {error.strerror}.") from error
    digest = hashlib.sha256(ascii((_RELEASE, *inputs)).encode()).hexdigest()
    return data_folder() / "endoscopy-searches" / f"{digest[:32]}.json"


def _keep(path: Path, search: Search, models: Models) -> None:
    lesions = []
    for lesion in search.lesions:
        prediction = search.predictions.get(lesion.classified_from)
        parts = {"state": encoding.lesion_record(lesion), "outlines": encoding.outlines_record(lesion)}
        lesions.append(parts | {"prediction": prediction and asdict(prediction)})
    plain = {name: getattr(search, name) for name in ("subject", "sensitivity", "notes", "flawed")}
    plain["so far"] = [(index, flaw and flaw.name) for index, flaw in search.so_far.items()]
    with suppress(InputError):  # the data folder may be read-only; the search is only made again
        write_json(path, _KIND, _FORMAT_VERSION, plain | {"model": models.name, "lesions": lesions})


def _read(path: Path, models: Models) -> Search:
    with reading_json(path, _KIND, _FORMAT_VERSION) as kept:
        found = []
        for each in kept["lesions"]:
            lesion = encoding.lesion_from(each["state"], *encoding.outlines_from(each["outlines"]))
            if prediction := each["prediction"]:
                prediction = Prediction(**(prediction | {"reasons": tuple(map(tuple, prediction["reasons"]))}))
            found.append((lesion, prediction))
        notes, flawed = tuple(kept["notes"]), tuple(kept["flawed"])
        so_far = {index: name and Flaw[name] for index, name in kept.get("so far", ())}
        search = Search(kept["subject"], kept["sensitivity"], (), {}, notes, flawed, so_far).with_found(found)
        return search if kept["model"] == models.name else replace(search, predictions={})


def _kept_search(batch: Batch, source: Source, models: Models, *, unfinished: bool = False) -> Search | None:
    if path := _kept_path(batch, source, models, unfinished=unfinished):
        with suppress(InputError):  # absent or damaged
            return _read(path, models)
    return None


def _unfinished_search(batch: Batch, clip: Clip, models: Models) -> Search:
    return _kept_search(batch, clip, models, unfinished=True) or Search(clip.fingerprint)


def recall(batch: Batch, source: Source, models: Models) -> Search:
    """The kept search, finished or not; or else an empty one that only identifies the source. No model is run."""
    kept = _kept_search(batch, source, models)
    if isinstance(source, Clip):
        return kept or _unfinished_search(batch, source, models)
    return kept or Search(frame_key(source.read()))


def _search_still(batch: Batch, still: Still, models: Models) -> Search:
    pixels = still.read()
    analysis, found = batch.analyse(still, pixels, models), []
    for polyp in analysis.polyps:
        outlines = {0: Region.of(analysis.outlines == polyp.number)}
        lesion = Lesion(polyp.number, outlines, (0,), polyp.outline, doubt=DOUBTFUL if polyp.doubtful else None)
        found.append((lesion, polyp.prediction))
    flawed = (0,) if analysis.flaw else ()
    return Search(frame_key(pixels), models.sensitivity, notes=analysis.notes, flawed=flawed).with_found(found)


def _lesion_of(track: Track) -> Lesion:
    outlines = {seen.index: seen.region for seen in track.sightings}
    merits = {seen.index: float(seen.merit) for seen in track.sightings}
    doubt = BRIEF if track.brief else DOUBTFUL if track.doubtful else None
    return Lesion(track.number, outlines, tuple(track.best_views), "automatic", merits, doubt)


def _with_stretch(search: Search, stretch: Stretch) -> Search:
    """Lesions that count come first, each kind in the order of time, so their numbers stay as the search goes on."""
    found = [(lesion, search.predictions.get(lesion.classified_from)) for lesion in search.lesions]
    found += [(_lesion_of(track), track.prediction) for track in stretch.tracks]
    found.sort(key=lambda each: ((None, DOUBTFUL, BRIEF).index(each[0].doubt), each[0].span[0]))
    numbered = [(replace(lesion, number=number), prediction) for number, (lesion, prediction) in enumerate(found, 1)]
    so_far = {**search.so_far, **stretch.flaws}
    flawed = tuple(index for index, flaw in so_far.items() if flaw)
    return replace(search, flawed=flawed, so_far=so_far).with_found(numbered)


def _search_clip(
    batch: Batch, clip: Clip, models: Models, progress: Progress, show: Callable[[Search], None]
) -> Search:
    path = _kept_path(batch, clip, models, unfinished=True)
    found = _unfinished_search(batch, clip, models)
    for stretch in search_stretches(clip, models, start=max(found.so_far, default=-1) + 1, progress=progress):
        found = _with_stretch(found, stretch)
        if path and not stretch.is_last:
            share = len(found.so_far) / len(clip.seconds)
            found = replace(found, notes=(f"Only the first {share:.0%} of the video has been searched.",))
            _keep(path, found, models)
            show(found)
    if path:
        with suppress(OSError):  # there is none, or the data folder is read-only
            path.unlink()
    notes = clip_notes(clip, found.so_far, 1, has_tracks=bool(found.lesions))
    return replace(found, sensitivity=models.sensitivity, notes=notes, so_far={})


def search(
    batch: Batch,
    source: Source,
    models: Models,
    progress: Progress = silent,
    show: Callable[[Search], None] = lambda unfinished: None,
) -> Search:
    """Find the lesions of a frame or clip, unless a search with these models and this sensitivity is kept.

    A clip's search goes on from where it was stopped, and calls `show` with what it has found whenever that grows.
    """
    kept = _kept_search(batch, source, models)
    if kept and kept.sensitivity == models.sensitivity:
        return kept
    path = _kept_path(batch, source, models)
    if isinstance(source, Clip):
        found = _search_clip(batch, source, models, progress, show)
    else:
        found = _search_still(batch, source, models)
    if path:
        _keep(path, found, models)
    return found
