"""Train the network that outlines cancers, on simulated ones in real scans and lumen masks. It needs the `train` extra.

    python benchmarks/ct_mass_network.py OUT.onnx SCAN... [--rounds N] [--examples N]

A round takes 10 seconds a scan, and one core learns from 4 new examples a second. A stopped training goes on.
"""

import argparse
from pathlib import Path

import torch

from napari_polypcad.ct.learning.masses.crops import Cubes
from napari_polypcad.ct.learning.masses.fitting import export_masses, fit_masses
from napari_polypcad.ct.learning.masses.network import MassNetwork
from napari_polypcad.ct.learning.masses.volumes import diverticular_volume, whole_volume
from napari_polypcad.ct.learning.recipes import CaseMaker, Truth
from napari_polypcad.ct.reading import find_scans
from napari_polypcad.networks.training import Run

SEED = 0
DIVERTICULAR_SHARE = 0.6  # such stretches for each whole colon


def main(out, scans, rounds, examples):
    volumes = []
    for path in scans:
        print(f"Planting cancers in {path.name}", flush=True)
        maker = CaseMaker(Truth(find_scans(path)[0]), SEED)
        volumes += [Cubes(whole_volume(maker, number)) for number in range(rounds)]
        volumes += [Cubes(diverticular_volume(maker, number)) for number in range(round(DIVERTICULAR_SHARE * rounds))]
    torch.manual_seed(SEED)
    network, checkpoint = MassNetwork(), out.with_suffix(".checkpoint")
    run = Run(checkpoint, SEED, progress=lambda stage, done: print(f"\r{stage}: {done:.1%}", end=""))
    fit_masses(network, volumes, examples, run)
    export_masses(network, out, {"volumes": len(volumes), "examples": examples})
    checkpoint.unlink()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("scans", type=Path, nargs="+")
    parser.add_argument("--rounds", type=int, default=35)
    parser.add_argument("--examples", type=int, default=90_000)
    main(**vars(parser.parse_args()))
