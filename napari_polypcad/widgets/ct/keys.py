"""The CT widget's keys. They keep to those that napari leaves free."""

from napari_polypcad.ct.review.marks import REASONS

KEYS = {
    "polyp": "G",
    "false positive": "N",
    "unsure": "U",
    "next": "J",
    "previous": "K",
    "undo": ",",
    "redo": ".",
    "comment": "0",
    "delete": "Shift+Del",
    "same": "Shift+S",
    "not same": "Shift+D",
    "patches": "H",
    "window": "W",
    "cleansing": "Q",
    "oblique": "Shift+O",
    "play": "8",
    "other scan": "9",
    "slice up": "PgUp",
    "slice down": "PgDown",
    "next study": "Ctrl+J",
    "Review": "Ctrl+1",
    "2D read": "Ctrl+2",
    "Fly-through": "Ctrl+3",
    "Compare": "Ctrl+4",
    "Tune": "Ctrl+5",
    "Caliper": "Shift+C",
    "ROI": "Shift+R",
    "Add": "Ins",
    **{reason: f"F{n}" for n, reason in enumerate(REASONS, 1)},
}
REPEATING = ("next", "previous", "slice up", "slice down")
"""A key that is held down must not judge a row of marks unseen, so only these act again."""
