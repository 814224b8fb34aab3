"""A lesion, and one reader's review of a frame or clip. A frame is treated as a clip with the one index 0."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from napari_polypcad.endoscopy.classifier import NEOPLASTIC, NON_NEOPLASTIC
from napari_polypcad.endoscopy.view.region import Region

UNSURE, NOT_A_POLYP = "unsure", "not a polyp"
LABELS = (NON_NEOPLASTIC, NEOPLASTIC, UNSURE, NOT_A_POLYP)
"""What a reader can say of a lesion."""
CORRECTED = "corrected"
SEGMENTS = ("cecum", "ascending", "hepatic flexure", "transverse", "splenic flexure", "descending", "sigmoid", "rectum")
PARIS_CLASSES = ("0-Ip", "0-Isp", "0-Is", "0-IIa", "0-IIb", "0-IIc", "0-IIa+IIc", "0-IIa+Is", "0-III")
"""The Paris classification of a lesion's shape, from stalked to excavated."""
HISTOLOGIES = {
    "tubular adenoma": NEOPLASTIC,
    "tubulovillous adenoma": NEOPLASTIC,
    "villous adenoma": NEOPLASTIC,
    "sessile serrated lesion": NEOPLASTIC,
    "traditional serrated adenoma": NEOPLASTIC,
    "adenocarcinoma": NEOPLASTIC,
    "hyperplastic polyp": NON_NEOPLASTIC,
    "inflammatory polyp": NON_NEOPLASTIC,
    "normal mucosa": NON_NEOPLASTIC,
    "other": None,
}
"""Each with its class. Serrated lesions are neoplastic, as in the data that the classifier is measured on."""

Views = tuple[tuple[int, Region], ...]
"""The frames and outlines from which a class is computed."""


@dataclass(frozen=True)
class Details:
    """What a reader records for the report. What is not known is None, or empty text."""

    name: str = ""
    """Such as the specimen jar. Lesions with one name are one finding, seen in several files."""
    segment: str | None = None
    size_mm: float | None = None
    paris: str | None = None
    histology: str | None = None
    comment: str = ""


@dataclass(frozen=True)
class Lesion:
    """A polyp, or a mark that was taken for one, with what one reader has said of it."""

    number: int
    outlines: Mapping[int, Region]
    """By frame index; never empty."""
    views: tuple[int, ...]
    """The frames that it is classified from. The first is its key frame."""
    origin: str
    """Where its outlines are from: 'automatic', 'given', 'refined' or 'corrected'."""
    merits: Mapping[int, float] = field(default_factory=dict)
    """How good a view each frame of a clip is; higher is better."""
    doubt: str | None = None
    """Why it is probably a false mark, which needs no label: 'doubtful' or 'brief'."""
    drawn: frozenset[int] = frozenset()
    """The frames in which the reader drew or erased it."""
    arranged: bool = False
    """Whether the reader merged or split it, or chose its key frame."""
    label: str | None = None
    details: Details = Details()

    @property
    def key_index(self) -> int:
        return self.views[0]

    @cached_property
    def span(self) -> tuple[int, int]:
        """Its first and last frame."""
        return min(self.outlines), max(self.outlines)

    @property
    def classified_from(self) -> Views:
        return tuple((index, self.outlines[index]) for index in self.views)

    @property
    def touched(self) -> bool:
        """Whether it holds any work of the reader's. Only then is it stored."""
        return bool(self.label or self.drawn or self.arranged) or self.details != Details()

    @property
    def rejected(self) -> bool:
        return self.label == NOT_A_POLYP

    @property
    def ignorable(self) -> bool:
        """A probably false mark that the reader has left alone."""
        return self.doubt is not None and not self.touched

    @property
    def awaits_label(self) -> bool:
        return self.label is None and not self.ignorable

    @property
    def best_known_label(self) -> str | None:
        """The class by histology where there is one, else the reader's label."""
        if self.rejected:
            return NOT_A_POLYP
        return HISTOLOGIES.get(self.details.histology or "") or self.label

    def unreviewed(self) -> "Lesion":
        """The same outlines, without anything that a reader said."""
        return replace(self, drawn=frozenset(), arranged=False, label=None, details=Details())


@dataclass(frozen=True)
class Review:
    """One reader's lesions in one frame or clip."""

    lesions: Mapping[int, Lesion] = field(default_factory=dict)
    """By number."""
    accepted: bool = False
    """The reader has said that nothing is missing. Only this marks a frame with no polyp as reviewed."""
    complete: bool = False
    """At the last change, no outline was left that the reader had not dealt with."""
    whole_frames: frozenset[int] = frozenset()
    """Frames corrected with 0.1.0, which stored all of a frame's outlines, so that the model adds none."""
    loose: bool = False
    """The lesions are 0.1.0's corrections to single frames of a clip, not yet joined to the clip's tracks."""

    def with_lesions(self, *lesions: Lesion, without: Iterable[int] = ()) -> "Review":
        """Add or replace `lesions`, and drop those with the numbers `without`."""
        dropped = set(without)
        kept = {number: lesion for number, lesion in self.lesions.items() if number not in dropped}
        return replace(self, lesions=kept | {lesion.number: lesion for lesion in lesions})

    @property
    def unused_number(self) -> int:
        return max(self.lesions, default=0) + 1

    def seen_in(self, index: int) -> list[Lesion]:
        return [lesion for lesion in self.lesions.values() if index in lesion.outlines]

    def numbers(self, index: int, frame_shape: tuple[int, ...]) -> np.ndarray:
        """A frame's outlines as uint16 (rows, columns): 0, or a lesion's number. Rejected marks are left out."""
        numbers = np.zeros(frame_shape[:2], np.uint16)
        for lesion in self.seen_in(index):
            if not lesion.rejected:
                region = lesion.outlines[index]
                numbers[region.place][region.pixels] = lesion.number
        return numbers
