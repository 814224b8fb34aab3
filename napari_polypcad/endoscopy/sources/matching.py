"""Which mask belongs to which frame."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from napari_polypcad.endoscopy.pictures import PICTURE_SUFFIXES
from napari_polypcad.endoscopy.sources.masks import Mask
from napari_polypcad.endoscopy.sources.polygons import read_coco
from napari_polypcad.errors import InputError
from napari_polypcad.storage.files import walk

MASK_ENDING = re.compile(r"[ _.-](mask|gt|seg|segmentation)$", re.IGNORECASE)
_MOST_COCO_FILES = 20  # a set has one for each of its splits; a folder with more holds something else


class _Namesakes:
    """Files of one name in many folders, indexed so that a search need not look at them all."""

    def __init__(self, files: Iterable[Path]) -> None:
        self._words = {file: self._words_of(file) for file in files}
        self._by_word = defaultdict(list)
        for file, words in self._words.items():
            for word in words:
                self._by_word[word].append(file)
        self._sharing_most = cache(self._search)

    @staticmethod
    def _words_of(file: Path) -> frozenset[str]:
        """The names of its folders, and the tails of its path, which tell `1/2/` from `2/1/`."""
        names = file.absolute().parent.parts
        return frozenset([*names, *("/".join(("", *names[first:])) for first in range(len(names)))])

    def _search(self, words: frozenset[str]) -> list[Path]:
        """Rare words first: a file that has none of those tried cannot share more than the words that are left."""
        shared: dict[Path, int] = {}
        most = 0
        for tried, word in enumerate(sorted(words, key=lambda word: len(self._by_word[word]))):
            if len(words) - tried < most:
                break
            shared |= {file: len(words & self._words[file]) for file in self._by_word[word]}
            most = max(shared.values())
        return [file for file, count in shared.items() if count == most] or list(self._words)

    def nearest(self, file: Path) -> list[Path]:
        """Those whose paths have the most folder names in common with this file's."""
        return self._sharing_most(frozenset(word for word in self._words_of(file) if word in self._by_word))


def _by_stem(files: Iterable[Path], *, are_masks: bool) -> dict[str, list[Path]]:
    namesakes = defaultdict(list)
    for file in files:
        for stem in {file.stem, MASK_ENDING.sub("", file.stem) if are_masks else file.stem}:
            namesakes[stem.casefold()].append(file)
    return namesakes


def _pairs(frames: Sequence[Path], masks: Sequence[Path], top: Path) -> Iterator[tuple[Path, Path]]:
    """A frame and a mask belong together if they have one stem, and each is the other's nearest."""
    frames_by_stem, masks_by_stem = _by_stem(frames, are_masks=False), _by_stem(masks, are_masks=True)
    mirrored = {mask.parent.name for mask in masks if mask.parent != top}

    def may_belong(mask: Path, frame: Path) -> bool:
        """If the masks have a folder named as the frame's, those in other folders are other patients'."""
        home = frame.absolute().parent.name
        return home not in mirrored or mask.parent == top or mask.parent.name == home

    for stem in frames_by_stem.keys() & masks_by_stem.keys():
        own_frames, own_masks = _Namesakes(frames_by_stem[stem]), _Namesakes(masks_by_stem[stem])
        claims = defaultdict(list)
        for mask in masks_by_stem[stem]:
            for frame in own_frames.nearest(mask):
                claims[frame].append(mask)
        for frame, claiming in claims.items():
            nearest = set(own_masks.nearest(frame))
            if not (own := [mask for mask in claiming if mask in nearest and may_belong(mask, frame)]):
                continue
            own = [mask for mask in own if mask.suffix.lower() != ".json"] or own  # labelme's export beside its source
            if len(own) > 1 or len({rival.parent for rival in own_frames.nearest(own[0])}) > 1:
                raise InputError(f"Several frames or masks are named {frame.stem}; put them in folders that match.")
            yield frame, own[0]


def _from_coco(frames: Sequence[Path], file: Path) -> dict[Path, Mask]:
    images = {file.parent / image.file_name.lstrip("/"): image for image in read_coco(file)}
    return {frame: images[listed] for frame, listed in _pairs(frames, list(images), file.parent)}


def _from_folder(frames: Sequence[Path], folder: Path) -> dict[Path, Mask]:
    own = {frame.resolve() for frame in frames}
    files = sorted(Path(parent, name) for parent, _, names in walk(folder) for name in names if name[0] != ".")
    masks = [file for file in files if file.suffix.lower() in (*PICTURE_SUFFIXES, ".json")]
    matched: dict[Path, Mask] = dict(_pairs(frames, [mask for mask in masks if mask.resolve() not in own], folder))
    if not matched:
        for file in [file for file in files if file.suffix.lower() == ".json"][:_MOST_COCO_FILES]:
            with suppress(InputError):
                matched |= _from_coco(frames, file)
    return matched


def match_masks(frames: Sequence[Path], masks: Path) -> dict[Path, Mask]:
    """Find each frame's outlines.

    Parameters
    ----------
    frames : sequence of Path
    masks : Path
        A COCO file, or a folder of pictures or labelme files. These have the frame's stem, in any case, perhaps
        followed by `_mask`. Where stems repeat, as with one folder a patient, the names of the folders decide.

    Returns
    -------
    dict
        For the frames that have any, what `read_mask` takes.
    """
    frames = list(dict.fromkeys(frames))
    if masks.is_dir():
        matched = _from_folder(frames, masks)
    elif masks.is_file():
        matched = _from_coco(frames, masks)
    else:
        raise InputError(f"There is no folder of masks or COCO file named {masks.name}.")
    if not matched:
        raise InputError(f"No outline in {masks.name} has the name of one of the frames.")
    return matched
