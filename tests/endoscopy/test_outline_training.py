import json

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score

from napari_polypcad.endoscopy.learning.dataset import find_entries
from napari_polypcad.endoscopy.networks import load_outliner
from napari_polypcad.endoscopy.outlining.outlines import balanced, mean_colour, polyp_logits
from napari_polypcad.endoscopy.view.field import find_view
from napari_polypcad.errors import Cancelled
from tests.commands import records, run

pytestmark = pytest.mark.slow


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    torch.set_num_threads(1)
    torch.manual_seed(0)
    return torch


@pytest.fixture
def tiny(torch, monkeypatch):
    """Encoders of a few thousand random weights, on small pictures."""
    from transformers import ConvNextConfig, ConvNextModel, Dinov2Config, Dinov2Model

    from napari_polypcad.endoscopy.learning.outlines import network

    transformer = Dinov2Config(hidden_size=16, num_hidden_layers=4, num_attention_heads=2, image_size=70)
    convnext = ConvNextConfig(hidden_sizes=[8, 12, 16, 20], depths=[1] * 4)
    monkeypatch.setattr(network, "pretrained_transformer", lambda: Dinov2Model(transformer))
    monkeypatch.setattr(network, "pretrained_convnext", lambda: ConvNextModel(convnext))
    monkeypatch.setattr(network, "_TAPPED_LAYERS", (2, 4))
    monkeypatch.setattr(network.TokenNetwork, "side_px", 70)
    monkeypatch.setattr(network.TokenNetwork, "crop_px", 56)
    monkeypatch.setattr(network.QuickNetwork, "crop_px", 64)
    for kind, side_px in ((network.QuickNetwork, 64), (network.TwoLooks, 96), (network.CarefulNetwork, 96)):
        monkeypatch.setattr(kind, "side_px", side_px)
    return network


def test_train_outlines_writes_networks_that_classify_uses(tiny, labelled, tmp_path, monkeypatch, adenoma):
    monkeypatch.chdir(tmp_path)
    (earlier := tmp_path / "endoscopy-outlines.onnx").write_text("earlier work")
    trained = run("train", "outlines", labelled / "frames.csv", "--careful", "--epochs", 12, "--hold-out", "P7")
    card = json.loads(trained.stdout)
    assert (card["frames"], card["held out"]["polyps"], card["video"]["epochs"]) == (14, 2, 12)
    assert earlier.read_text() == "earlier work" and not list(tmp_path.glob("*.checkpoint"))
    outliner, view = load_outliner(written := tmp_path / "endoscopy-outlines-2.onnx"), find_view(adenoma[0])
    assert (outliner.careful.card["side_px"], outliner.quick.card["side_px"]) == (96, 64)
    truth = view.from_frame(adenoma[1])
    for network in (outliner.quick, outliner.careful):
        assert roc_auc_score(truth.ravel(), polyp_logits(view, network).ravel()) > 0.75
    Image.fromarray(adenoma[0]).save("a.png")
    own, shipped = (records(run("classify", "a.png", "--json", *more)) for more in (["--outliner", written], []))
    assert own[0]["polyps"] != shipped[0]["polyps"]


@pytest.mark.parametrize("stopped_in", [1, 2], ids=["in the quick network", "in the transformer"])
def test_a_stopped_training_ends_as_an_unbroken_one(tiny, labelled, tmp_path, monkeypatch, stopped_in):
    from napari_polypcad.endoscopy.learning.outlines.fitting import OutlineTraining, train_outliner
    from napari_polypcad.networks import training

    monkeypatch.setattr(training, "_CHECKPOINT_S", 0)
    monkeypatch.setattr(training, "best_device", lambda: training.torch.device("cpu"))
    entries, settings, steps = find_entries(labelled / "frames.csv")[:4], OutlineTraining(12, careful=True), []
    stopped = []

    def stop_once(stage, fraction):
        if stage.startswith("Training"):
            steps.append(fraction)
            if steps.count(0) == stopped_in and fraction > 0 and not stopped:
                stopped.append(len(steps))
                raise Cancelled

    with pytest.raises(Cancelled):
        train_outliner(entries, tmp_path / "resumed.onnx", settings, progress=stop_once)
    train_outliner(entries, tmp_path / "resumed.onnx", settings, progress=stop_once)
    train_outliner(entries, tmp_path / "unbroken.onnx", settings)
    assert steps[stopped[0]] == steps[stopped[0] - 1] > 0
    assert (tmp_path / "resumed.onnx").read_bytes() == (tmp_path / "unbroken.onnx").read_bytes()


def test_an_example_is_drawn_by_its_weight_as_that_changes(torch, tmp_path):
    from napari_polypcad.networks.training import Run, fit

    network, weights, drawn = torch.nn.Linear(1, 1), torch.tensor([1.0, 0.0, 0.0]), []

    def loss_of(index):
        drawn.append(set(index.tolist()))
        weights.copy_(weights.roll(1))
        return network.bias.square().sum()

    fit(network, loss_of, weights, 96, [("", 0.1)], Run(tmp_path / "checkpoint"))
    assert drawn[:3] == [{0}, {1}, {2}]


def test_examples_keep_outlines_on_their_polyps_and_some_leave_them_out(torch, monkeypatch):
    from napari_polypcad.endoscopy.learning.outlines.examples import Examples

    monkeypatch.setattr(Examples, "_relit", lambda self, rgb: rgb)
    frames = torch.full((1, 5, 448, 448), 255, dtype=torch.uint8)
    frames[:, :3], frames[:, 3] = 60, 0
    frames[:, [0, 3], 90:190, 250:350] = 255
    pixels, truth = Examples(frames).draw(torch.zeros(100, dtype=int), 96)
    redness, polyp = pixels[:, 0] - pixels[:, 1], truth[:, 0] > 0.5
    assert roc_auc_score(polyp.ravel(), redness.ravel()) > 0.9
    assert 0.15 < 1 - polyp.flatten(1).any(1).float().mean() < 0.5


def test_stains_show_on_mucosa_and_never_hide_a_polyp(torch):
    from napari_polypcad.endoscopy.learning.outlines.stains import stained

    rgb, polyp = torch.tensor([0.7, 0.35, 0.25])[:, None, None].repeat(100, 1, 64, 64), torch.zeros(100, 1, 64, 64)
    polyp[..., 20:44, 20:44] = 1
    red, _, blue = stained(rgb, polyp).unbind(1)
    assert (abs(red - 0.7) + abs(blue - 0.25) > 0.05).flatten(1).any(1).float().mean() > 0.95
    assert (blue > red).any()
    assert (red > blue)[:, 23:41, 23:41].all()


def test_about_one_example_in_four_is_stained(torch, monkeypatch):
    from napari_polypcad.endoscopy.learning.outlines import examples

    stained = []
    monkeypatch.setattr(examples, "stained", lambda rgb, polyp: stained.extend(rgb) or rgb)
    examples.Examples(torch.full((1, 5, 64, 64), 255, dtype=torch.uint8)).draw(torch.zeros(400, dtype=int), 56)
    assert 0.18 < len(stained) / 400 < 0.32


def test_a_camouflaged_polyp_comes_nearer_to_the_mucosa_in_colour_and_keeps_its_outline(torch):
    from napari_polypcad.endoscopy.learning.outlines.examples import Examples

    mucosa, polyp = torch.tensor([0.7, 0.4, 0.3, 0, 1]), torch.tensor([0.8, 0.35, 0.27, 1, 1])
    planes = mucosa[:, None, None].repeat(8, 1, 112, 112)
    planes[..., 44:68, 44:68] = polyp[:, None, None]
    after = Examples((255 * planes).byte())._camouflaged(planes)
    redness = after[:, 0, 56, 56] / after[:, 1, 56, 56]
    assert (abs(redness - 0.7 / 0.4) < 0.45 * (0.8 / 0.35 - 0.7 / 0.4)).all()
    assert (after[:, 3:] == planes[:, 3:]).all()
    assert (after[..., :30, :] == planes[..., :30, :]).all()


def test_training_and_use_balance_colours_alike(torch, adenoma):
    from napari_polypcad.endoscopy.learning.outlines import examples

    view = find_view(adenoma[0])
    trained = examples.balanced(
        torch.tensor(view.rgb).permute(2, 0, 1)[None] / 255, torch.tensor(view.inside)[None, None]
    )
    assert np.allclose(trained[0].permute(1, 2, 0), balanced(view.rgb, mean_colour(view.rgb, view.inside)), atol=0.03)


def test_weights_stored_as_bytes_give_nearly_the_same_output(torch, tmp_path):
    from napari_polypcad.networks.export import export_network
    from napari_polypcad.networks.running import read_network

    module = torch.nn.Sequential(torch.nn.Linear(32, 400), torch.nn.Linear(400, 400))
    export_network(module, path := tmp_path / "a.onnx", ("test", 1), {}, (3, 32, 32))
    pixels = torch.randn(1, 3, 32, 32)
    assert np.allclose(
        read_network(path, "test", 1)(pixels[0].permute(1, 2, 0).numpy()), module(pixels).detach(), atol=0.01
    )
    assert path.stat().st_size < 200_000
