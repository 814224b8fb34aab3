"""Stage: from the smoothed lumen to a table of candidates and their features."""

from napari_polypcad.ct.candidates.finding import PAPER_FEATURES, CandidateSettings

__all__ = ["PAPER_FEATURES", "CandidateSettings"]
