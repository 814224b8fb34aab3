"""What the names of files and series say, and hashes that stand in for names."""

import hashlib
import re

from napari_polypcad.ct.scan import Position

_POSITION_WORDS: dict[Position, str] = {
    "supine": r"supin[eo]|r(ü|ue|u)ckenlage|d[eé]cubitus dorsal",
    "prone": r"pron[eo]|bauchlage|procubitus|d[eé]cubitus ventral",
    "left decubitus": r"(left|lt|l)( ?lat(eral)?)? ?decub(itus)?|decub(itus)? ?(left|lt)|lld",
    "right decubitus": r"(right|rt|r)( ?lat(eral)?)? ?decub(itus)?|decub(itus)? ?(right|rt)|rld",
}


def words_of(text: str) -> str:
    """`ColonSupine_1.0mm` gives `colon supine mm`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)
    return " ".join(re.findall(r"[^\W\d_]+", spaced.lower()))


def position_named(text: str) -> Position | None:
    """The position that a description or file name gives, if it gives exactly one."""
    words = words_of(text)
    named = [position for position, pattern in _POSITION_WORDS.items() if re.search(rf"\b({pattern})\b", words)]
    return named[0] if len(named) == 1 else None


def one_way(*texts: str) -> str:
    """A short hash, which can be stored where the texts must not be."""
    return hashlib.sha256("\n".join(texts).encode(errors="surrogateescape")).hexdigest()[:16]
