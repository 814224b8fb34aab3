"""How things are shown. None of it is stored, and none of it changes a result."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from napari_polypcad.ct.pictures.drawing import RGB
from napari_polypcad.ct.pictures.slices import WINDOWS, Window
from napari_polypcad.ct.review.marks import VERDICT_RGB, Verdict
from napari_polypcad.ct.review.rows import MarkRow

SCORE_RGB: dict[float, RGB] = {0.0: (170, 175, 190), 0.5: (255, 226, 40), 0.9: (255, 150, 30), 1.0: (255, 60, 60)}


class Layout(StrEnum):
    REVIEW = "Review"
    READ = "2D read"
    FLIGHT = "Fly-through"
    COMPARE = "Compare"
    TUNE = "Tune"


class Tool(StrEnum):
    """What the left button does next. A tool is used once."""

    NONE = ""
    CALIPER = "Caliper"
    ROI = "ROI"
    ADD = "Add"
    GAS = "Gas"


@dataclass(frozen=True)
class Display:
    layout: Layout = Layout.REVIEW
    tool: Tool = Tool.NONE
    window: Window = WINDOWS["Wide"]
    read_plane: str = "Axial"
    overlay_plane: str = "Coronal"
    oblique: bool = False
    """Whether the close-up slices follow the chosen mark's own axes."""
    patches: bool = True
    cleansing: bool = False
    attenuation: bool = False
    lumen: bool = False
    left_out: bool = True
    unseen: bool = True
    marks_by_score: bool = False
    mesh_by_shape: bool = False

    def colour_of(self, row: MarkRow) -> RGB:
        if self.marks_by_score and row.score is not None:
            channels = np.transpose(list(SCORE_RGB.values()))
            red, green, blue = (round(np.interp(row.score, list(SCORE_RGB), channel)) for channel in channels)
            return red, green, blue
        return VERDICT_RGB[row.mark.verdict]

    def legend(self, rows: list[MarkRow]) -> dict[str, RGB]:
        if self.marks_by_score:
            return {f"score {score:g}": colour for score, colour in SCORE_RGB.items()}
        given = {row.mark.verdict for row in rows}
        return {f"patch, {verdict}": VERDICT_RGB[verdict] for verdict in Verdict if verdict in given}
