"""Read DICOM, NIfTI, NRRD and MHA into a `Scan`."""

from napari_polypcad.ct.reading.sources import ScanSource, find_scans, looks_like_scan, read_scan
from napari_polypcad.ct.reading.trees import find_all_scans, search

__all__ = ["ScanSource", "find_all_scans", "find_scans", "looks_like_scan", "read_scan", "search"]
