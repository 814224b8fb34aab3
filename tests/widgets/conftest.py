import napari
import pytest

from tests.scans import save_nifti, small_colon
from tests.widgets.window import Window


@pytest.fixture
def new_viewer(qtbot):
    """Viewers as a user gets them, with the installed plugin."""
    yield napari.Viewer
    napari.Viewer.close_all()


@pytest.fixture
def new_window(new_viewer, qtbot):
    return lambda: Window(new_viewer(), qtbot)


@pytest.fixture
def scan_file(tmp_path):
    return save_nifti(tmp_path / "supine.nii", small_colon()[0])


@pytest.fixture
def window(new_window, scan_file):
    """With a small scan open and searched."""
    opened = new_window()
    opened.open(scan_file)
    return opened
