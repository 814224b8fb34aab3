"""Names on their way to `napari_polypcad.ct.candidates`."""

from napari_polypcad.ct.candidates.finding import PAPER_FEATURES, CandidateSettings

BumpSettings = CandidateSettings
__all__ = ["PAPER_FEATURES", "BumpSettings"]
