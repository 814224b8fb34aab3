"""Rebuild the two shipped files that no `polypcad train` command writes: the appearance network and the domain.

    python benchmarks/endoscopy_models.py FRAMES_CSV

Needs the `train` extra.
"""

import sys
from pathlib import Path

from napari_polypcad.endoscopy.learning.dataset import find_entries
from napari_polypcad.endoscopy.learning.domain import write_domain
from napari_polypcad.endoscopy.learning.outlines.export import export_appearance
from napari_polypcad.endoscopy.learning.outlines.network import Encoder
from napari_polypcad.endoscopy.networks import SHIPPED_APPEARANCE
from napari_polypcad.endoscopy.outlining.quality import DOMAIN_FILE

if __name__ == "__main__":
    export_appearance(Encoder.pretrained(), SHIPPED_APPEARANCE)
    write_domain((entry.load().view for entry in find_entries(Path(sys.argv[1]))), DOMAIN_FILE)
