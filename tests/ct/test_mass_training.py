"""The mass network's examples and training, at a small size."""

from types import SimpleNamespace

import numpy as np
import pytest

from napari_polypcad.ct.masses.cells import LUMEN, TISSUE
from napari_polypcad.ct.masses.network import FORMAT_VERSION, KIND, RING_CELLS
from napari_polypcad.networks.running import read_network
from tests.ct.phantoms import long_colon

pytest.importorskip("torch")

from napari_polypcad.ct.learning.masses import crops, fitting, volumes
from napari_polypcad.ct.learning.masses.network import MassNetwork
from napari_polypcad.ct.learning.masses.volumes import TUMOUR
from napari_polypcad.networks.training import Run


@pytest.fixture
def planes():
    """A tube in fat that a tumour closes."""
    z, y, x = np.indices((64, 48, 48))
    tube = np.clip(7.3 - np.hypot(y - 24, x - 24), 0, 1)
    tumour = tube * np.clip(6.4 - abs(z - 32), 0, 1)
    lumen = tube - tumour
    return np.stack([lumen, 1 - lumen, 0.5 * tumour - (1 - tube), tumour, tumour], dtype=np.float16)


def test_made_up_organs_leave_the_tumour_and_nearly_all_lumen_as_they_were(planes):
    cubes, rng = crops.Cubes(planes), np.random.default_rng(0)
    for _ in range(6):
        before = cubes.cut(rng)
        after = crops.in_another_patient(before, cubes.cut(rng), rng)
        assert (after[TUMOUR:] == before[TUMOUR:]).all()
        assert after[LUMEN].sum() > 0.9 * before[LUMEN].sum()
        assert np.allclose(after[LUMEN] + after[TISSUE], 1, atol=0.01)


@pytest.mark.slow
def test_a_diverticular_stretch_gets_cancers_too_and_the_truth_lies_on_them(monkeypatch):
    for name, value in {"_REMODELLED_SHARE": 1, "_ANATOMY_SHARES": (1, 0, 0), "_WITH_RINGS_SHARE": 1}.items():
        monkeypatch.setattr(volumes, name, value)
    monkeypatch.setattr(volumes, "_CANCERS", 0)
    planes = volumes.simulated_volume(SimpleNamespace(seed=[0], base=long_colon()[:2]), 0).astype(float)
    is_ring = planes[volumes.RING] == 1
    assert is_ring.sum() > 100
    assert planes[TISSUE][is_ring].mean() > 0.95


@pytest.mark.slow
def test_a_trained_network_finds_the_tumour_that_it_was_shown(planes, tmp_path, monkeypatch):
    for module in (crops, fitting):
        monkeypatch.setattr(module, "SIDE_CELLS", 24)
    fitting.torch.manual_seed(0)
    network = MassNetwork()
    fitting.fit_masses(network, [crops.Cubes(planes)], 180, Run(tmp_path / "checkpoint"))
    fitting.export_masses(network, path := tmp_path / "masses.onnx", {})
    (logits,), (ring_logits,) = read_network(path, KIND, FORMAT_VERSION).run(planes[:TUMOUR])
    assert logits[planes[TUMOUR] == 1].mean() > logits[planes[TUMOUR] == 0].mean() + 1
    assert ring_logits[32 // RING_CELLS, 24 // RING_CELLS, 24 // RING_CELLS] > 0
