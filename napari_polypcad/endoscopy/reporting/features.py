"""The paper's features of chosen polyps: α and β of each subband, and the generic Fourier descriptor (GFD)."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from napari_polypcad.endoscopy.features.inspection import LEVEL_CHOICES, Inspection, inspect_polyp
from napari_polypcad.endoscopy.nsct import CHANNELS, PAPER_FILTERS, Filters
from napari_polypcad.endoscopy.reporting.examination import Examination
from napari_polypcad.endoscopy.review.cases import Case
from napari_polypcad.endoscopy.review.lesions import Lesion
from napari_polypcad.endoscopy.review.searches import read_frame
from napari_polypcad.endoscopy.view.crop import measurable_mask
from napari_polypcad.endoscopy.view.field import View, find_view
from napari_polypcad.errors import InputError
from napari_polypcad.progress import Progress, silent
from napari_polypcad.storage.tables import write_table


@dataclass(frozen=True)
class Decomposition:
    """How a polyp is split into subbands for looking at. The classifier always uses its own."""

    filters: Filters = PAPER_FILTERS
    levels: tuple[int, ...] = LEVEL_CHOICES[0]

    def inspect(self, view: View, mask: np.ndarray, channel: int) -> Inspection:
        return inspect_polyp(view, mask, self.filters, channel, self.levels)

    def __str__(self) -> str:
        return f"filters {self.filters}; levels {list(self.levels)}"


def _measured(case: Case, lesion: Lesion, decomposition: Decomposition) -> dict[str, float]:
    """Of its key frame. Empty for an outline that is too small."""
    view = find_view(read_frame(case.source, lesion.key_index))
    mask = measurable_mask(view, lesion.outlines[lesion.key_index].mask(view.frame_shape))
    if mask is None:
        return {}
    values: dict[str, float] = {}
    for channel, name in enumerate(CHANNELS):
        inspection = decomposition.inspect(view, mask, channel)
        for band in inspection.bands:
            values |= {f"{name} {band.name} alpha": band.alpha, f"{name} {band.name} beta": band.beta}
    values |= {f"gfd rho {rho} phi {phi}": value for (rho, phi), value in np.ndenumerate(inspection.descriptor)}
    return {name: float(f"{value:.6g}") for name, value in values.items()}


def write_feature_table(
    path: Path, examination: Examination, decomposition: Decomposition, progress: Progress = silent
) -> None:
    """A CSV with one row for each polyp, without rejected and doubted marks."""
    polyps = [
        (case, each) for case in examination.cases for each in case.lesions if not each.rejected and not each.ignorable
    ]
    if not polyps:
        raise InputError("No polyp is outlined, so there are no features to export.")
    rows: list[dict[str, Any]] = []
    for case, lesion in polyps:
        progress("Measuring polyps", len(rows) / len(polyps))
        place = {"frame": case.source.name, "polyp": lesion.number, "index": lesion.key_index if case.is_clip else None}
        said = {"label": case.call(lesion), "reader_label": lesion.label, "histology": lesion.details.histology}
        origin = {"decomposition": str(decomposition), **examination.provenance}
        rows.append(place | said | origin | _measured(case, lesion, decomposition))
    columns = list(dict.fromkeys(column for row in rows for column in row))
    write_table(path, columns, ([row.get(column) for column in columns] for row in rows))
