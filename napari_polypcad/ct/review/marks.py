"""What a reader says about a place in a scan."""

import uuid
from enum import StrEnum
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from napari_polypcad.ct.pictures.drawing import RGB
from napari_polypcad.ct.scan import Triple

REASONS = (
    "fold", "stool", "ileocecal valve", "rectal tube", "segmentation or fluid artefact", "lipoma", "diverticulum",
    "outside the colon", "other",
)  # fmt: skip
Shape = Literal["", "sessile", "pedunculated", "flat", "mass"]


class Verdict(StrEnum):
    NONE = "unreviewed"
    POLYP = "polyp"
    FALSE = "false positive"
    UNSURE = "unsure"


VERDICT_RGB: dict[Verdict, RGB] = {
    Verdict.NONE: (255, 226, 40),
    Verdict.POLYP: (255, 80, 80),
    Verdict.FALSE: (150, 155, 165),
    Verdict.UNSURE: (200, 140, 255),
}


class Mark(BaseModel):
    """It belongs to a place in the patient and not to a rank, so it outlives tuning and new models."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    id: str = Field(default_factory=lambda: uuid.uuid4().hex)
    centre_lps_mm: Triple
    axis_lps: Triple = (0.0, -1.0, 0.0)
    size_mm: float = Field(gt=0)
    """The detector's, when the mark was made."""
    caliper_mm: float | None = Field(default=None, gt=0)
    verdict: Verdict = Verdict.NONE
    reason: str = ""
    shape: Shape = ""
    comment: str = ""
    added: bool = False
    """Whether the reader placed it, and not the detector."""
    partner: str = ""
    """The id of the same lesion's mark in the other position."""
    not_partners: tuple[str, ...] = ()
    features: dict[str, float] = {}
    """The candidate's, for retraining without the scan."""
    reader: str = ""
    time: str = ""

    @property
    def is_blank(self) -> bool:
        return self.verdict == Verdict.NONE and not (
            self.caliper_mm or self.comment or self.added or self.partner or self.shape
        )
