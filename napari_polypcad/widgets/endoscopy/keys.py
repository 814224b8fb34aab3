"""The keys of the endoscopy widget. While it has the focus, they come before napari's own."""

from napari_polypcad.endoscopy.classifier import NEOPLASTIC, NON_NEOPLASTIC
from napari_polypcad.endoscopy.review.lesions import NOT_A_POLYP, UNSURE

KEYS = {
    "accept": "Return",
    "accept, on the keypad": "Enter",
    NON_NEOPLASTIC: "1",
    NEOPLASTIC: "2",
    UNSURE: "3",
    NOT_A_POLYP: "0",
    f"toggle {NON_NEOPLASTIC}": "Alt+1",
    f"toggle {NEOPLASTIC}": "Alt+2",
    "next unreviewed": "N",
    "undo": "Ctrl+Z",
    "redo": "Ctrl+Shift+Z",
    "box": "B",
    "draw": "D",
    "brush": "P",
    "erase": "E",
    "escape": "Esc",
    "hide outlines": "H",
    "back": "Left",
    "forward": "Right",
    "back, with Alt": "Alt+Left",
    "forward, with Alt": "Alt+Right",
    "second back": "Shift+Left",
    "second forward": "Shift+Right",
    "file back": "PgUp",
    "file forward": "PgDown",
    "polyp back": "Up",
    "polyp forward": "Down",
    "play": "Space",
    "key frame": "K",
    "split": "S",
    "merge": "M",
    "zoom in": "+",
    "zoom out": "-",
}
REPEATING = [name for name in KEYS if name.startswith(("back", "forward", "second", "file", "zoom"))]
