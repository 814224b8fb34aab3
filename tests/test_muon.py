"""The Muon optimiser, and a training with it that is stopped."""

import pytest

from napari_polypcad.errors import Cancelled
from napari_polypcad.progress import silent

pytest.importorskip("torch")

import torch

from napari_polypcad.networks import training
from napari_polypcad.networks.muon import orthogonalised


@pytest.mark.parametrize("shape", [(16, 50), (50, 16)])
def test_a_step_keeps_its_directions_and_evens_out_their_lengths(shape):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    evened = left.T @ orthogonalised(left * torch.logspace(0, 2, 16) @ right) @ right.T
    assert torch.allclose(evened, evened.diag().diag(), atol=1e-3)
    assert evened.diag().tolist() == pytest.approx([1] * 16, abs=0.35)


def test_a_stopped_training_ends_as_an_unbroken_one_and_fits_a_linear_map(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "_CHECKPOINT_S", 0)

    def trained(name, progress=silent):
        torch.manual_seed(0)
        network = torch.nn.Linear(16, 16)

        def loss_of(index):
            inputs = torch.randn(len(index), 16, device=network.bias.device)
            return (network(inputs) - inputs.flip(1)).square().mean()

        run = training.Run(tmp_path / name, progress=progress)
        training.fit(network, loss_of, torch.ones(1), 64 * 60, [("", 0.1)], run, 64, with_muon=True)
        return network.weight.detach().cpu()

    def stop_halfway(stage, done):
        if done > 0.5:
            raise Cancelled

    with pytest.raises(Cancelled):
        trained("stopped", stop_halfway)
    assert (trained("stopped") == trained("unbroken")).all()
    assert torch.allclose(trained("unbroken"), torch.eye(16).flip(0), atol=0.1)
