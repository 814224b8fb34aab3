"""What one reader says about one place in a scan."""

import uuid
from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from napari_polypcad.ct.pictures.drawing import RGB
from napari_polypcad.ct.scan import Triple

REASONS = (
    "fold", "stool", "ileocecal valve", "rectal tube", "segmentation or fluid artefact", "lipoma", "diverticulum",
    "outside the colon", "other",
)  # fmt: skip
Shape = Literal["", "sessile", "pedunculated", "flat", "mass"]
Segment = Literal["rectum", "sigmoid", "descending", "transverse", "ascending", "cecum"]
CONFIDENCES = {1: "a guess", 2: "doubtful", 3: "likely", 4: "very likely", 5: "certain"}
"""How sure a reader is of their verdict."""
CONSENSUS = "(consensus)"
"""The reader's name under which the word that several readers settled on is stored."""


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


def _in_utc(time: str) -> str:
    return time and datetime.fromisoformat(time).astimezone(UTC).isoformat(timespec="microseconds")


Time = Annotated[str, AfterValidator(_in_utc)]
"""ISO 8601, brought to UTC so that the later of two times is also the greater text. Empty if unknown."""


class KeyImage(BaseModel):
    """A picture of a finding that the reader chose for the report."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    plane: str
    window: str
    centre_lps_mm: Triple
    field_of_view_mm: float = Field(gt=0)


class Mark(BaseModel):
    """One reader's word on a place in the patient. It has no rank, so it outlives tuning and new models."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    id: str = Field(default_factory=lambda: uuid.uuid4().hex)
    centre_lps_mm: Triple
    axis_lps: Triple = (0.0, -1.0, 0.0)
    added: bool = False
    """Whether a reader placed it, and not the detector."""

    size_mm: float | None = Field(default=None, gt=0)
    """This and the next four are the detector's, at the time of the first verdict. An added mark has none."""
    score: float | None = None
    kind: str = "polyp"
    model: str = ""
    features: dict[str, float] = {}

    verdict: Verdict = Verdict.NONE
    unaided_verdict: Verdict | None = None
    """The verdict that stood when the reader ended their own search, before the detector's marks were shown."""
    reason: str = ""
    confidence: int | None = Field(default=None, ge=min(CONFIDENCES), le=max(CONFIDENCES))
    caliper_mm: float | None = Field(default=None, gt=0)
    caliper_line_lps_mm: tuple[Triple, Triple] | None = None
    shape: Shape = ""
    segment: Segment | None = None
    """Set by the reader, in place of the estimate."""
    comment: str = ""
    key_images: tuple[KeyImage, ...] | None = None
    """None leaves the choice to the report."""
    partners: tuple[str, ...] = ()
    """The ids of the same lesion's other marks."""
    not_partners: tuple[str, ...] = ()

    reader: str = ""
    settled_by: str = ""
    """Who entered it, if it is a consensus."""
    time: Time = ""

    @property
    def is_blank(self) -> bool:
        """Whether it says nothing that would keep it in the list."""
        details = (self.caliper_mm, self.comment, self.partners, self.shape, self.segment, self.key_images)
        return self.verdict == Verdict.NONE and not self.added and not any(details)

    def changed(self, **fields: Any) -> "Mark":
        """A copy with other values, which are checked."""
        return Mark.model_validate({**dict(self), **fields})

    def unsaid(self) -> "Mark":
        """The place and what the detector said of it, with no word of any reader."""
        kept = ("id", "centre_lps_mm", "axis_lps", "size_mm", "score", "kind", "model", "features")
        return Mark(**{name: getattr(self, name) for name in kept})
