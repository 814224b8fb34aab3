import pytest

from tests.scans import tiny_scan


@pytest.fixture
def clean():
    return tiny_scan()
