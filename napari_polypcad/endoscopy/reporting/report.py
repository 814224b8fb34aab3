"""The report of an examination, with key images, as HTML or PDF."""

import textwrap
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageFilter
from scipy import ndimage

from napari_polypcad.documents.pages import Block, Box, Bullets, Facts, Heading, Picture, Table, write_html
from napari_polypcad.endoscopy.clips import Clip
from napari_polypcad.endoscopy.reporting.drawing import Mark, draw_marks
from napari_polypcad.endoscopy.reporting.examination import Examination
from napari_polypcad.endoscopy.reporting.findings import (
    Finding,
    confirmed_findings,
    file_names,
    limitations,
    open_marks,
    patients,
)
from napari_polypcad.endoscopy.reporting.wording import call_text, clock, counted, lesion_colour
from napari_polypcad.endoscopy.review.cases import Case
from napari_polypcad.endoscopy.review.lesions import Lesion
from napari_polypcad.endoscopy.review.searches import read_frame
from napari_polypcad.endoscopy.view.field import find_view
from napari_polypcad.errors import InputError
from napari_polypcad.progress import Progress, silent

SUFFIXES = (".html", ".pdf")
_TITLE = "Endoscopy report"
_PICTURE_SIZE = (420, 340)
_CLOSE_UP = 1.5  # the close-up's extent over the lesion's
_SHARP_MARGIN = 0.025  # of the frame's width, round the polyp in an anonymous report
_MOST_ILLUSTRATED = 60  # far more polyps than one examination has; a larger folder is a collection
_LONGEST_FACT = 200  # letters
_NOT_STATED = "–"


def _fitted(picture: Image.Image, box: tuple[float, ...]) -> np.ndarray:
    """The part `box` (x0, y0, x1, y1), enlarged to a report's picture and set on black."""
    part = picture.crop(tuple(round(side) for side in box))  # type: ignore[arg-type]
    scale = min(np.divide(_PICTURE_SIZE, part.size))
    part = part.resize(np.maximum(np.rint(np.multiply(part.size, scale)), 1).astype(int), Image.Resampling.LANCZOS)
    sheet = Image.new("RGB", _PICTURE_SIZE)
    sheet.paste(part, tuple(np.subtract(_PICTURE_SIZE, part.size) // 2))
    return np.asarray(sheet)


def _blurred_round(picture: Image.Image, mask: np.ndarray) -> Image.Image:
    """Some recorders write the patient's name into the field of view itself."""
    reach = _SHARP_MARGIN * picture.width
    near = Image.fromarray(ndimage.distance_transform_edt(~mask) < reach)
    return Image.composite(picture, picture.filter(ImageFilter.GaussianBlur(reach / 2)), near)


def _key_images(case: Case, lesion: Lesion, index: int, *, anonymous: bool) -> tuple[np.ndarray, np.ndarray]:
    """The field of view with the outline, and a close-up without. The surround may name the patient: it is cut."""
    pixels = read_frame(case.source, index)
    view, region = find_view(pixels), lesion.outlines[index]
    picture = Image.fromarray(pixels * view.to_frame(view.inside)[..., None])
    picture = _blurred_round(picture, region.mask(pixels.shape)) if anonymous else picture
    start, stop = np.reshape(region.box, (2, 2))[:, ::-1]
    reach = np.array(_PICTURE_SIZE) * max((stop - start) / _PICTURE_SIZE) * _CLOSE_UP
    field_start, field_stop = np.reshape(view.box, (2, 2))[:, ::-1]
    reach = np.clip(reach, (field_stop - field_start) / 5, field_stop - field_start)
    corner = np.clip((start + stop - reach) / 2, field_start, field_stop - reach)
    close_up = _fitted(picture, (*corner, *(corner + reach)))
    draw_marks(picture, [Mark(region, lesion_colour(case, lesion))], weight=2)
    return _fitted(picture, (*field_start, *field_stop)), close_up


def _text(finding: Finding, part: Callable[[Lesion], Any]) -> str:
    return " / ".join(map(str, finding.stated(part))) or _NOT_STATED


def _size(lesion: Lesion) -> str | None:
    return f"{lesion.details.size_mm:g} mm" if lesion.details.size_mm else None


def _models_calls(finding: Finding) -> str:
    return "\n".join(call_text(case, lesion) for case, lesion in finding.sightings)


class _Writer:
    """The blocks of one report. What a hurried reader needs comes first."""

    def __init__(self, examination: Examination, anonymous: bool) -> None:
        self.examination, self.anonymous = examination, anonymous
        self.key_images = partial(_key_images, anonymous=anonymous)
        self.names = file_names(examination, anonymous=anonymous)
        self.findings, self.marks = confirmed_findings(examination), open_marks(examination)
        self.limitations = limitations(examination, anonymous=anonymous)

    def place(self, case: Case, index: int) -> str:
        time = f" at {clock(case.source.seconds[index])}" if isinstance(case.source, Clip) else ""
        return self.names[id(case)] + time

    def impression(self) -> Box:
        labels = Counter(
            finding.agreed(lambda lesion: lesion.label) or "with no single class" for finding in self.findings
        )
        is_whole = all(isinstance(file, Case) and file.done for file in self.examination.files)
        if self.findings:
            kinds = ", ".join(f"{count} {label}" for label, count in labels.most_common())
            headline = f"{counted(len(self.findings), 'polyp')}: {kinds}, by the reader's eye"
        else:
            headline = "The reader found no polyp" if is_whole else "No polyp is confirmed so far"
        lines = [] if is_whole else ["The review is incomplete; see the limitations."]
        if self.marks:
            lines.append(f"Still to be reviewed: {counted(len(self.marks), 'mark')} of the model.")
        return Box(headline, lines)

    def facts(self) -> Facts:
        examination, (low, high) = self.examination, self.examination.viewpoint.band
        clips = sum(isinstance(file.source, Clip) for file in examination.files)
        counts = ((len(examination.files) - clips, "frame"), (clips, "video"))
        levels = sorted({case.search.sensitivity for case in examination.cases if case.search.sensitivity is not None})
        folders = dict.fromkeys(file.source.path.absolute().parent.name for file in examination.files)
        personal = {
            "Patient": "; ".join(patients(examination)),
            "Folder": textwrap.shorten(", ".join(folders), _LONGEST_FACT),
            "Reader": examination.viewpoint.reader,
            "Written": f"{datetime.fromisoformat(examination.at).astimezone():%Y-%m-%d %H:%M %Z}",
        }
        technical = {
            "Material": " and ".join(counted(count, noun) for count, noun in counts if count),
            "Model": examination.model,
            "Sensitivity": ", ".join(f"{level:g}" for level in levels),
            "Uncertain": f"between p {low:.2f} and {high:.2f}, where p is the probability of being neoplastic",
        }
        pairs = technical if self.anonymous else personal | technical
        return Facts([(label, value) for label, value in pairs.items() if value])

    def table(self) -> Table:
        parts: dict[str, Callable[[Lesion], Any]] = {
            "Segment": lambda lesion: lesion.details.segment,
            "Size": _size,
            "Paris": lambda lesion: lesion.details.paris,
            "Reader's class": lambda lesion: lesion.label,
            "Histology": lambda lesion: lesion.details.histology,
        }
        rows = [
            [number, *(_text(finding, part) for part in parts.values()), _models_calls(finding)]
            for number, finding in enumerate(self.findings, 1)
        ]
        return Table(["Polyp", *parts, "Model's call"], rows)

    def section(self, number: int, finding: Finding) -> Iterator[Block]:
        names = [] if self.anonymous else finding.stated(lambda lesion: lesion.details.name)
        title = f"Polyp {number} ({names[0]})" if names else f"Polyp {number}"
        parts = (_size, lambda lesion: lesion.details.segment, lambda lesion: lesion.label)
        summary = ", ".join(_text(finding, part) for part in parts if finding.stated(part))
        yield Heading(f"{title}: {summary}" if summary else title)
        if not self.anonymous:
            yield from finding.stated(lambda lesion: lesion.details.comment)
        (case, lesion), *others = finding.sightings
        whole, close_up = self.key_images(case, lesion, lesion.key_index)
        yield Picture.of_pixels(whole, self.place(case, lesion.key_index))
        yield Picture.of_pixels(close_up, "Close-up")
        more = [(other, seen, seen.key_index) for other, seen in others]
        if not more and len(lesion.views) > 1:
            more = [(case, lesion, max(lesion.views, key=lambda index: abs(index - lesion.key_index)))]
        for other, seen, index in more:
            yield Picture.of_pixels(self.key_images(other, seen, index)[0], self.place(other, index))

    def mark_pictures(self) -> Iterator[Block]:
        for case, lesion in (mark.sightings[0] for mark in self.marks[:_MOST_ILLUSTRATED]):
            words = f"{self.place(case, lesion.key_index)}\n{call_text(case, lesion)}"
            yield Picture.of_pixels(self.key_images(case, lesion, lesion.key_index)[0], words)

    def blocks(self) -> Iterator[Block]:
        yield from (self.impression(), self.facts())
        if self.findings:
            yield from (Heading("Findings"), self.table())
        notes = list(self.limitations)
        if max(len(self.findings), len(self.marks)) > _MOST_ILLUSTRATED:
            notes.append(f"Only the first {_MOST_ILLUSTRATED} polyps and marks have pictures.")
        if notes:
            yield from (Heading("Limitations"), Bullets(notes))
        for number, finding in enumerate(self.findings[:_MOST_ILLUSTRATED], 1):
            yield from self.section(number, finding)
        if self.marks:
            yield Heading("Marks of the model that were not reviewed")
            yield from self.mark_pictures()


def check_suffix(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"An endoscopy report is written as .html or .pdf, which {path.name} is not.")


def write_report(path: Path, examination: Examination, *, anonymous: bool = False, progress: Progress = silent) -> None:
    """Write the report as HTML or PDF, by the ending of `path`.

    Parameters
    ----------
    anonymous : bool
        Leave out the names of files, folders, lesions and the reader, the comments and the date; and blur the
        pictures, except round the polyp.
    """
    check_suffix(path)
    blocks = []
    for block in _Writer(examination, anonymous).blocks():
        progress("Writing the report", 0)
        blocks.append(block)
    footer = f"napari-polypcad {version('napari-polypcad')}"
    if path.suffix.lower() == ".pdf":
        from napari_polypcad.documents.pdf import write_pdf

        write_pdf(path, _TITLE, blocks, footer=footer)
    else:
        write_html(path, _TITLE, blocks, footer=footer)
