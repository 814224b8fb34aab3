"""Stage: find cancers, which thicken the wall and narrow or close the lumen between shoulders."""

from napari_polypcad.ct.masses.finding import FLAGGED_SCORE, Mass, find_centreline_and_masses

__all__ = ["FLAGGED_SCORE", "Mass", "find_centreline_and_masses"]
