"""What an examination found, and what limits that."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydicom.misc import is_dicom

from napari_polypcad.endoscopy.analysis import NO_POLYP
from napari_polypcad.endoscopy.reporting.examination import Examination, Unreadable
from napari_polypcad.endoscopy.reporting.wording import counted
from napari_polypcad.endoscopy.review.cases import Case
from napari_polypcad.endoscopy.review.lesions import Lesion
from napari_polypcad.endoscopy.sources.dicom import read_header
from napari_polypcad.errors import InputError


@dataclass(frozen=True)
class Finding:
    """A polyp. The reader may have seen it in several files, and given it the same name in each."""

    sightings: tuple[tuple[Case, Lesion], ...]

    def stated(self, part: Callable[[Lesion], Any]) -> list[Any]:
        """The different values that its lesions have. More than one is a contradiction, which a report shows."""
        return list(dict.fromkeys(value for _, lesion in self.sightings if (value := part(lesion))))

    def agreed(self, part: Callable[[Lesion], Any]) -> Any:
        values = self.stated(part)
        return values[0] if len(values) == 1 else None


def confirmed_findings(examination: Examination) -> list[Finding]:
    """The lesions that the reader labelled, drew or described, and did not reject."""
    by_name: dict[object, list[tuple[Case, Lesion]]] = {}
    for position, case in enumerate(examination.cases):
        for lesion in filter(_is_confirmed, case.lesions):
            by_name.setdefault(lesion.details.name.casefold() or (position, lesion.number), []).append((case, lesion))
    return [Finding(tuple(sightings)) for sightings in by_name.values()]


def _is_confirmed(lesion: Lesion) -> bool:
    vouched = lesion.label or lesion.drawn or any(vars(lesion.details).values())
    return bool(vouched) and not lesion.rejected


def open_marks(examination: Examination) -> list[Finding]:
    """The model's marks on which the reader has said nothing, without the doubted ones."""
    return [
        Finding(((case, lesion),))
        for case in examination.cases
        for lesion in case.lesions
        if lesion.awaits_label and not _is_confirmed(lesion)
    ]


def file_names(examination: Examination, *, anonymous: bool) -> dict[int, str]:
    """By the `id` of each of the examination's files. Namesakes keep their folder."""
    paths = [file.source.path for file in examination.files]
    is_plain = len({path.name for path in paths}) == len(set(paths))
    names = {}
    for number, (file, path) in enumerate(zip(examination.files, paths, strict=True), 1):
        name = path.name + file.source.name.removeprefix(str(path))
        names[id(file)] = f"file {number}" if anonymous else name if is_plain else f"{path.parent.name}/{name}"
    return names


def patients(examination: Examination) -> list[str]:
    """Name, ID and date of each examination that DICOM files state. Other files state none."""
    found = []
    for path in (file.source.path for file in examination.files):
        with suppress(InputError, OSError):
            if is_dicom(path):
                header = read_header(path)
                name = " ".join(str(header.get("PatientName") or "").replace("^", " ").split())
                found.append(", ".join(filter(None, [name, header.get("PatientID"), header.get("StudyDate")])))
    return list(dict.fromkeys(filter(None, found)))


def limitations(examination: Examination, *, anonymous: bool) -> list[str]:
    names, cases, lines = file_names(examination, anonymous=anonymous), list(examination.cases), []
    if (count := len(patients(examination))) > 1:
        lines.append(f"The files are from {count} different patients or examinations.")
    if unreviewed := sum(not case.done for case in cases):
        lines.append(f"Not fully reviewed: {unreviewed} of {counted(len(examination.files), 'file')}.")
    if doubted := sum(lesion.ignorable for case in cases for lesion in case.lesions):
        lines.append(f"Not reviewed and not listed: {counted(doubted, 'brief or doubtful mark')} of the model.")
    for file in examination.files:
        if isinstance(file, Unreadable):
            lines.append(f"{names[id(file)]} could not be read." if anonymous else file.reason)
        elif not (file.search.done or file.search.so_far):
            lines.append(f"{names[id(file)]} was not searched by the model.")
        elif notes := [note for note in file.notes if note != NO_POLYP]:
            lines.append(f"{names[id(file)]}: {' '.join(notes)}")
    return lines


def examination_record(examination: Examination, *, anonymous: bool = False) -> dict[str, Any]:
    """For `polypcad report --json`. An endoscopy has no category, so `suggested` and `confirmed` are null."""
    names = file_names(examination, anonymous=anonymous)

    def record(finding: Finding) -> dict[str, Any]:
        parts = ("size_mm", "segment", "paris", "histology", *(() if anonymous else ("name", "comment")))
        details = {part: finding.agreed(lambda lesion, part=part: getattr(lesion.details, part)) for part in parts}  # type: ignore[misc]
        seen = []
        for case, lesion in finding.sightings:
            prediction = case.prediction(lesion)
            place = {"frame": names[id(case)], "index": lesion.key_index if case.is_clip else None}
            call = {"label": case.call(lesion), "p_neoplastic": prediction and round(prediction.p_neoplastic, 4)}
            seen.append(place | {"box": list(lesion.outlines[lesion.key_index].box)} | call)
        return details | {"reader_label": finding.agreed(lambda lesion: lesion.label), "seen": seen}

    return {
        "suggested": None,
        "confirmed": None,
        "limitations": limitations(examination, anonymous=anonymous),
        "findings": [record(finding) for finding in confirmed_findings(examination)],
        "unreviewed": [record(finding) for finding in open_marks(examination)],
        **examination.provenance,
        **({"reader": None} if anonymous else {}),
    }
