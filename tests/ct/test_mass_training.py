"""The mass network's examples and training, at a small size."""

from types import SimpleNamespace

import numpy as np
import pytest

from napari_polypcad.ct.masses.cells import LUMEN, TISSUE, is_at_wall
from napari_polypcad.ct.masses.network import FORMAT_VERSION, KIND, RING_CELLS
from napari_polypcad.networks.running import read_network
from tests.ct.phantoms import long_colon

pytest.importorskip("torch")

from napari_polypcad.ct.learning.masses import crops, fitting, replay, volumes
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


def cubes_of(planes):
    return crops.Cubes(volumes.SimulatedVolume(planes, is_at_wall(planes[LUMEN])))


def test_made_up_organs_leave_the_tumour_and_nearly_all_lumen_as_they_were(planes):
    cubes, rng = cubes_of(planes), np.random.default_rng(0)
    for _ in range(6):
        before = cubes.cut(rng)
        after = crops.in_another_patient(before, cubes.cut(rng), rng)
        assert (after[TUMOUR:] == before[TUMOUR:]).all()
        assert after[LUMEN].sum() > 0.9 * before[LUMEN].sum()
        assert np.allclose(after[LUMEN] + after[TISSUE], 1, atol=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("simulate", [volumes.whole_volume, volumes.diverticular_volume])
def test_the_truth_lies_on_the_planted_rings(simulate, monkeypatch):
    for name, value in {"_RINGS_WITHIN": [1], "_REMODELLED_SHARE": 0, "_SHAPE_SHARES": (1, 0, 0)}.items():
        monkeypatch.setattr(volumes, name, value)
    scan, lumen, centreline = long_colon()
    volume = simulate(SimpleNamespace(seed=[0], base=(scan, lumen), centreline=centreline), 0)
    planes = volume.planes.astype(float)
    is_ring = planes[volumes.RING] == 1
    assert is_ring.sum() > 100
    assert planes[TISSUE][is_ring].mean() > 0.95
    assert ((planes[LUMEN] > 0) | (planes[TUMOUR] > 0))[volume.is_site].mean() > 0.8


def test_the_worst_example_comes_again_with_its_planes_turned_alike():
    hard, rng = replay.HardExamples(), np.random.default_rng(0)
    cube = fitting.torch.arange(27.0).reshape(1, 3, 3, 3).repeat(2, 1, 1, 1)
    hard.keep(cube, 1.0, True, rng)
    assert hard.take(1, rng) == []
    for _ in range(200):
        hard.keep(0 * cube, 0.0, True, rng)
    worst, other = hard.take(2, rng)
    assert worst[0].flatten().sort().values.tolist() == list(range(27))
    assert (worst[0] == worst[1]).all()
    assert not other.any()


@pytest.mark.slow
def test_a_trained_network_finds_the_tumour_that_it_was_shown(planes, tmp_path, monkeypatch):
    for module in (crops, fitting):
        monkeypatch.setattr(module, "SIDE_CELLS", 24)
    fitting.torch.manual_seed(0)
    network = MassNetwork()
    fitting.fit_masses(network, [cubes_of(planes)], 180, Run(tmp_path / "checkpoint"))
    fitting.export_masses(network, path := tmp_path / "masses.onnx", {})
    (logits,), (ring_logits,) = read_network(path, KIND, FORMAT_VERSION).run(planes[:TUMOUR])
    assert logits[planes[TUMOUR] == 1].mean() > logits[planes[TUMOUR] == 0].mean() + 1
    assert ring_logits[32 // RING_CELLS, 24 // RING_CELLS, 24 // RING_CELLS] > 0
