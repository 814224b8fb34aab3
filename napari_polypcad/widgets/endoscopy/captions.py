"""The words over each polyp in the frame."""

from typing import Any

import numpy as np

from napari_polypcad.widgets.endoscopy.results import Results
from napari_polypcad.widgets.endoscopy.style import call_text

# napari's text has no outline, and white alone is lost on bright mucosa; so four black copies lie beneath it.
_OFFSETS = np.array([(-1, -1), (-1, 1), (1, -1), (1, 1), (0, 0)]) / 600
_COLOURS = ["black"] * 4 + ["white"]


def captions_of(results: Results) -> tuple[np.ndarray, dict[str, Any]]:
    """The data and text of a points layer."""
    session, places, texts = results.session, [np.empty((0, 2))], []
    if frame := session.frame:
        height, width = frame.pixels.shape[:2]
        for polyp in frame.analysis.polyps:
            row0, column0, row1, column1 = polyp.box
            row = row0 - height / 30 if row0 > height / 15 else min(row1 + height / 30, height * 0.97)
            places.append(_OFFSETS * width + (row, np.clip((column0 + column1) / 2, 0.22 * width, 0.78 * width)))
            followed, name = results.followed(polyp), results.name_of(polyp)
            own = (frame.correction and frame.correction.label(polyp.number)) or (followed and followed.reader_label)
            name = f"[{name}]" if polyp.number == session.selected else name
            texts += [f"{name} {f'{own} (reader)' if own else call_text(followed or polyp.prediction)}"] * len(_OFFSETS)
    return np.vstack(places), {"string": texts, "color": _COLOURS * (len(places) - 1) or "white", "size": 11}
