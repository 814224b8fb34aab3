"""The frames and clips that a user opened, with their masks."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from napari_polypcad.endoscopy.analysis import Analysis, Models, analyse_frame
from napari_polypcad.endoscopy.sources.finding import Source, Still
from napari_polypcad.endoscopy.sources.masks import Mask, mask_file, read_mask
from napari_polypcad.endoscopy.sources.matching import match_masks


@dataclass(frozen=True, eq=False)
class Batch:
    sources: Sequence[Source] = ()
    masks: dict[Path, Mask] = field(default_factory=dict)

    def with_masks(self, folder: Path) -> "Batch":
        """With a folder of masks or a COCO file. Masks that lie among the frames are no longer taken for frames."""
        place = folder.resolve()
        outside = [source for source in self.sources if not source.path.resolve().is_relative_to(place)]
        sources = outside or self.sources
        stills = [source.path for source in sources if isinstance(source, Still) and source.page is None]
        return Batch(sources, match_masks(stills, folder))

    def files(self) -> list[Path]:
        return [*(source.path for source in self.sources), *map(mask_file, self.masks.values())]

    def analyse(self, source: Source, frame: np.ndarray, models: Models, *, refine: bool = False) -> Analysis:
        mask, still = self.masks.get(source.path), isinstance(source, Still)
        given = None if mask is None else read_mask(mask, frame.shape)
        analysis = analyse_frame(frame, given, models=models, refine=refine, thorough=still)
        if self.masks and still and mask is None:
            return replace(
                analysis, notes=("The frame has no mask, so it was searched automatically.", *analysis.notes)
            )
        return analysis
