"""The paper's deep baselines on the plugin's folds: frozen ImageNet features of each polyp's patch under an LS-SVM.

    python benchmarks/endoscopy_deep.py FRAMES_CSV

Needs timm. A network whose weights cannot be downloaded is only timed.
"""

import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import timm
import torch
from threadpoolctl import threadpool_limits

from napari_polypcad.endoscopy.features import measure
from napari_polypcad.endoscopy.field import resize
from napari_polypcad.endoscopy.learning.dataset import find_entries
from napari_polypcad.endoscopy.learning.evaluation import MODELS, outcome
from napari_polypcad.endoscopy.learning.fitting import Recipe
from napari_polypcad.endoscopy.learning.polyp_table import measure_polyps
from napari_polypcad.endoscopy.patch import cut_patch

NETWORKS = ("vgg16.tv_in1k", "vgg19.tv_in1k", "resnet50.a1_in1k", "inception_v3.tv_in1k")
TIMED = 10


def describe(network, patch):
    """The last convolutional maps, averaged."""
    settings = network.pretrained_cfg
    pixels = (resize(patch.rgb, settings["input_size"][1:]) / 255 - settings["mean"]) / settings["std"]
    with torch.inference_mode():
        return (
            network.forward_features(torch.tensor(pixels[None]).float().permute(0, 3, 1, 2))[0]
            .float()
            .mean((1, 2))
            .numpy()
        )


def report(name, found, describing, patches):
    describing(patches[0])
    started = time.process_time()
    for patch in patches[:TIMED]:
        describing(patch)
    scores = f"AUC {found.estimates['AUC']}, accuracy {found.estimates['accuracy']}" if found else "no weights"
    print(f"{name:22} {scores}, {1000 * (time.process_time() - started) / TIMED:.0f} ms of CPU a polyp", flush=True)


def main(data):
    entries = find_entries(data)
    table = measure_polyps(entries)
    frames = (entries[at].load() for at in np.unique(table.entry))
    patches = [cut_patch(frame.view, mask) for frame in frames for mask, label in frame.polyps if label is not None]
    for name in ("Default model", "Paper's model"):
        report(
            name, outcome(table, MODELS[name]), lambda patch, name=name: measure(patch, MODELS[name].blocks), patches
        )
    for name in NETWORKS:
        try:
            network, pretrained = timm.create_model(name, pretrained=True), True
        except (OSError, RuntimeError):
            network, pretrained = timm.create_model(name), False
        network, found = network.eval().to(memory_format=torch.channels_last), None
        if pretrained:
            with torch.autocast("cpu"):
                features = {name: np.array([describe(network, patch) for patch in patches])}
            found = outcome(replace(table, features=features), Recipe((name,)))
        report(name, found, lambda patch, network=network: describe(network, patch), patches)


if __name__ == "__main__":
    torch.set_num_threads(1)
    with threadpool_limits(1):
        main(Path(sys.argv[1]))
