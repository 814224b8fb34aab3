"""The paper's deep baselines on the plugin's folds: frozen ImageNet features of each polyp's crop under an LS-SVM.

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

from napari_polypcad.endoscopy.features.blocks import measure
from napari_polypcad.endoscopy.learning.dataset import find_entries
from napari_polypcad.endoscopy.learning.evaluation.experiments import MODELS, outcome
from napari_polypcad.endoscopy.learning.fitting import ClassifierDesign
from napari_polypcad.endoscopy.learning.polyp_table import measure_polyps
from napari_polypcad.endoscopy.view.crop import cut_crop
from napari_polypcad.endoscopy.view.field import resize

NETWORKS = ("vgg16.tv_in1k", "vgg19.tv_in1k", "resnet50.a1_in1k", "inception_v3.tv_in1k")
TIMED = 10


def describe(network, crop):
    """The last convolutional maps, averaged."""
    settings = network.pretrained_cfg
    pixels = (resize(crop.rgb, settings["input_size"][1:]) / 255 - settings["mean"]) / settings["std"]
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
    for crop in patches[:TIMED]:
        describing(crop)
    scores = f"AUC {found.estimates['AUC']}, accuracy {found.estimates['accuracy']}" if found else "no weights"
    print(f"{name:22} {scores}, {1000 * (time.process_time() - started) / TIMED:.0f} ms of CPU a polyp", flush=True)


def main(data):
    entries = find_entries(data)
    table = measure_polyps(entries)
    frames = (entries[at].load() for at in np.unique(table.frame))
    patches = [cut_crop(frame.view, mask) for frame in frames for mask, label in frame.polyps if label is not None]
    for name in ("Default model", "Paper's model"):
        report(name, outcome(table, MODELS[name]), lambda crop, name=name: measure(crop, MODELS[name].blocks), patches)
    for name in NETWORKS:
        try:
            network, pretrained = timm.create_model(name, pretrained=True), True
        except (OSError, RuntimeError):
            network, pretrained = timm.create_model(name), False
        network, found = network.eval().to(memory_format=torch.channels_last), None
        if pretrained:
            with torch.autocast("cpu"):
                features = {name: np.array([describe(network, crop) for crop in patches])}
            found = outcome(replace(table, features=features), ClassifierDesign((name,)))
        report(name, found, lambda crop, network=network: describe(network, crop), patches)


if __name__ == "__main__":
    torch.set_num_threads(1)
    with threadpool_limits(1):
        main(Path(sys.argv[1]))
