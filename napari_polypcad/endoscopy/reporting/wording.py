"""The words and colours for a lesion, the same in the window and in a report."""

from napari_polypcad.endoscopy.classifier import NEOPLASTIC, NON_NEOPLASTIC, UNCERTAIN
from napari_polypcad.endoscopy.review.cases import Case
from napari_polypcad.endoscopy.review.lesions import UNSURE, Lesion
from napari_polypcad.endoscopy.review.searches import BRIEF, DOUBTFUL

# Light colours, which stand out from red mucosa and stay apart for colour-blind readers.
_COLOURS = {NEOPLASTIC: "#ffd21f", NON_NEOPLASTIC: "#1fe0c0", UNCERTAIN: "#b0a0ff", UNSURE: "#b0a0ff"}
NO_CLASS_COLOUR = "#c4c8d0"
_DOUBTS = {BRIEF: "seen briefly", DOUBTFUL: "doubtful mark"}


def colour_of(label: str | None) -> str:
    return _COLOURS.get(label or "", NO_CLASS_COLOUR)


def lesion_colour(case: Case, lesion: Lesion) -> str:
    """That of the reader's label, or else of the model's call."""
    return colour_of(lesion.label or case.call(lesion))


def probability_text(p: float) -> str:
    """Never 0.00 or 1.00, which no model can claim."""
    return ">0.99" if p > 0.99 else "<0.01" if p < 0.01 else f"{p:.2f}"


def call_text(case: Case, lesion: Lesion) -> str:
    """What the model says."""
    if prediction := case.prediction(lesion):
        return f"{case.call(lesion)}, p {probability_text(prediction.p_neoplastic)}"
    if any(lesion is each for each in case.unclassified):
        return "classifying…"
    return _DOUBTS.get(lesion.doubt or "", "no class")


def caption(case: Case, lesion: Lesion) -> str:
    """A tick marks the reader's own label."""
    return f"{lesion.number} ✓ {lesion.label}" if lesion.label else f"{lesion.number} {call_text(case, lesion)}"


def clock(seconds: float, decimals: int = 1) -> str:
    minutes, rest = divmod(round(seconds, decimals), 60)
    return f"{minutes:.0f}:{rest:0{2 + bool(decimals) + decimals}.{decimals}f}"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
