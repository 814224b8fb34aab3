"""Stage: read DICOM, NIfTI, NRRD and MHA into a `Scan`."""

from napari_polypcad.ct.reading.containers import looks_like_scan
from napari_polypcad.ct.reading.sources import ScanSource, group_studies, one_per_position
from napari_polypcad.ct.reading.spacing import UnknownSpacing
from napari_polypcad.ct.reading.trees import find_all_scans, find_scans, read_scan, search

__all__ = [
    "ScanSource",
    "UnknownSpacing",
    "find_all_scans",
    "find_scans",
    "group_studies",
    "looks_like_scan",
    "one_per_position",
    "read_scan",
    "search",
]
