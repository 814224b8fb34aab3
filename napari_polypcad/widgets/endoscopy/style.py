"""Colours and wording that the endoscopy panels share."""

from napari_polypcad.endoscopy.classifier import NEOPLASTIC, NON_NEOPLASTIC, UNCERTAIN, Prediction
from napari_polypcad.endoscopy.records import Row

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = {NEOPLASTIC: "#d55e00", NON_NEOPLASTIC: "#009e73", UNCERTAIN: "#e6b800"}
ACCENT = "#56b4e9"


def colour_of(label: str | None) -> str:
    return _COLOURS.get(label or "", "#8a8f98")


def probability_text(p: float) -> str:
    """Never 0.00 or 1.00, which no model can claim."""
    return ">0.99" if p > 0.99 else "<0.01" if p < 0.01 else f"{p:.2f}"


def call_text(call: Prediction | Row | None) -> str:
    if call is None or call.p_neoplastic is None:
        return "no class"
    return f"{call.label}, p {probability_text(call.p_neoplastic)}"
