"""The mass network's examples and training, at a small size."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import ndimage

from napari_polypcad.ct.masses.cells import CELL_MM, LUMEN, TISSUE, is_at_wall
from napari_polypcad.ct.masses.network import FORMAT_VERSION, KIND, RING, TO_MIDDLE, TRAIT_CELLS, UNIT_MM
from napari_polypcad.networks.running import read_network
from tests.ct.phantoms import long_colon

pytest.importorskip("torch")

from napari_polypcad.ct.learning.masses import crops, fitting, organs, replay, volumes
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
    return np.stack([lumen, 1 - lumen, 0.5 * tumour - (1 - tube), tumour], dtype=np.float16)


def cubes_of(planes):
    tumour = volumes.PlantedTumour(np.argwhere(planes[TUMOUR] > 0), size_mm=36, is_ring=True)
    return crops.Cubes(volumes.SimulatedVolume(planes, [tumour], is_at_wall(planes[LUMEN])))


def test_traits_give_the_middle_of_a_tumour_however_it_is_cut_and_turned(planes, monkeypatch):
    monkeypatch.setattr(crops, "_AT_A_TUMOUR", 1)
    monkeypatch.setattr(crops, "_OFF_CENTRE_CELLS", 6)
    cubes, rng = cubes_of(planes), np.random.default_rng(0)
    for _ in range(8):
        cut, traits = (part.numpy() for part in cubes.cut(rng).turned(rng))
        own = np.argwhere(traits[crops.WEIGHT] > 0)
        traits = traits[:, *own.T]
        middles = (own + 0.5) * TRAIT_CELLS - 0.5 + traits[TO_MIDDLE].T * UNIT_MM / CELL_MM
        assert np.median(middles, axis=0) == pytest.approx(ndimage.center_of_mass(cut[TUMOUR]), abs=1.5)
        assert traits[RING].all()


def test_made_up_organs_leave_the_tumour_and_nearly_all_lumen_as_they_were(planes):
    cubes, rng = cubes_of(planes), np.random.default_rng(0)
    for _ in range(6):
        before = cubes.cut(rng).planes
        after = organs.in_another_patient(before, cubes.cut(rng).planes, rng)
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
    is_ring = np.zeros(planes.shape[1:], bool)
    is_ring[*np.concatenate([tumour.cells for tumour in volume.tumours if tumour.is_ring]).T] = True
    is_ring &= planes[TUMOUR] == 1
    assert is_ring.sum() > 100
    assert planes[TISSUE][is_ring].mean() > 0.95
    assert ((planes[LUMEN] > 0) | (planes[TUMOUR] > 0))[volume.is_site].mean() > 0.8


def test_the_worst_example_comes_again_with_its_planes_turned_alike():
    hard, rng = replay.HardExamples(), np.random.default_rng(0)
    cube = fitting.torch.arange(27.0).reshape(1, 3, 3, 3).repeat(2, 1, 1, 1)
    traits = fitting.torch.zeros(crops.WEIGHT + 1, 1, 1, 1)
    hard.keep(crops.Example(cube, traits), 1.0, True, rng)
    assert hard.take(1, rng) == []
    for _ in range(200):
        hard.keep(crops.Example(0 * cube, traits), 0.0, True, rng)
    worst, other = (example.planes for example in hard.take(2, rng))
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
    (logits,), traits = read_network(path, KIND, FORMAT_VERSION).run(planes[:TUMOUR])
    assert logits[planes[TUMOUR] == 1].mean() > logits[planes[TUMOUR] == 0].mean() + 1
    assert traits[RING, 32 // TRAIT_CELLS, 24 // TRAIT_CELLS, 24 // TRAIT_CELLS] > 0
