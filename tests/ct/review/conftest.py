from functools import cache

import pytest

from napari_polypcad.ct.pipeline import detect
from napari_polypcad.ct.review.scan_review import ScanReview
from tests.scans import small_colon


@cache
def _detection(seed):
    return detect(small_colon(seed)[0])


@pytest.fixture
def open_reading():
    def opened(seed=0, scan=None):
        reading = ScanReview(scan or small_colon(seed)[0], name=f"scan {seed}")
        reading.show(_detection(seed))
        return reading

    return opened
