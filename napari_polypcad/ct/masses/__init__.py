"""Stage: find cancers, which thicken the wall and narrow or close the lumen between shoulders."""

from napari_polypcad.ct.masses.finding import Mass, find_centreline_and_masses
from napari_polypcad.ct.masses.tumours import FLAGGED_SCORE

__all__ = ["FLAGGED_SCORE", "Mass", "find_centreline_and_masses"]
