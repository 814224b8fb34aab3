from functools import cache

import pytest

from napari_polypcad.ct.pipeline import detect
from napari_polypcad.review.reading import Reading
from tests.scans import small_colon


@cache
def _detection(seed):
    return detect(small_colon(seed)[0])


@pytest.fixture
def open_reading():
    def opened(seed=0, scan=None):
        reading = Reading(scan or small_colon(seed)[0], name=f"scan {seed}")
        reading.show(_detection(seed))
        return reading

    return opened
