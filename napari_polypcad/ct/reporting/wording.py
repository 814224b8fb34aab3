"""Words that all forms of the report share."""

from collections.abc import Sequence
from datetime import date, datetime

from napari_polypcad.ct.review.position import Position
from napari_polypcad.ct.review.study import Study

NOT_KNOWN = "not known"


def counted(number: int, noun: str) -> str:
    """`1 mark`, `2 marks`."""
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def listed(words: Sequence[str]) -> str:
    """`a, b and c`."""
    return " and ".join([", ".join(words[:-1]), words[-1]]) if len(words) > 1 else "".join(words)


def sentence_case(words: str) -> str:
    return words[:1].upper() + words[1:]


def day_in_words(day: date) -> str:
    """`5 March 2024`, which nobody can take for the third of May."""
    return f"{day.day} {day:%B %Y}"


def time_in_words(iso_time: str) -> str:
    local = datetime.fromisoformat(iso_time).astimezone()
    return f"{day_in_words(local)}, {local:%H:%M}"


def label_of(study: Study, position: Position) -> str:
    """`supine` or `prone`, numbered if that is ambiguous. Never a file or series name, which may name the patient."""
    if position.copy_of:
        return f"{label_of(study, study.position(position.copy_of))} (another series)"
    alike = [each.key for each in study.acquisitions if each.posture == position.posture]
    name = position.posture or "scan"
    return name if len(alike) == 1 else f"{name} {alike.index(position.key) + 1}"
