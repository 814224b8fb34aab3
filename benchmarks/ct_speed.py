"""Time and memory of `polypcad detect`, from process start to exit, against SimpleITK's CurvatureFlow. Linux only.

python benchmarks/ct_speed.py SCAN.nii.gz [--compile] [--scaling]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import nibabel
import numpy as np

YARDSTICK = """
import sys, time, SimpleITK
image = SimpleITK.ReadImage(sys.argv[1], SimpleITK.sitkFloat32)
started = time.perf_counter()
SimpleITK.CurvatureFlow(image, 0.04, 15)
print(time.perf_counter() - started)
"""


def measure(*arguments, **environment):
    """Seconds, peak GiB and the output of a Python process."""
    started = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, *map(str, arguments)], stdout=subprocess.PIPE, env=os.environ | environment
    ) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("The run failed.")
    return time.perf_counter() - started, usage.ru_maxrss / 2**20, output


def write_finer(scan, path, factors):
    """The same patient in more voxels, as thinner slices and a larger matrix would give. Written a slice at a time."""
    image = nibabel.load(scan)
    hu = np.asarray(image.dataobj, np.float32).astype(np.int16)
    x, y, z = (
        (np.arange(int(size * factor)) / factor).astype(int) for size, factor in zip(hu.shape, factors, strict=True)
    )
    header = nibabel.Nifti1Header()
    header.set_data_dtype(np.int16)
    header.set_data_shape((len(x), len(y), len(z)))
    header.set_sform(image.affine / [*factors, 1], "scanner")
    with path.open("wb") as stream:
        header.write_to(stream)
        for k in z:
            stream.write(hu[:, :, k][x][:, y].tobytes("F"))
    return len(x) * len(y) * len(z) / hu.size


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scan", type=Path)
    parser.add_argument("--scaling", action="store_true", help="also at up to ten times the voxels; needs 6 GiB")
    parser.add_argument("--compile", action="store_true", help="compile the kernels anew first, and time that")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        environment = {"POLYPCAD_HOME": scratch, "PYTHONDONTWRITEBYTECODE": ""}
        if arguments.compile:
            environment["NUMBA_CACHE_DIR"] = scratch

        def polypcad(*words):
            return measure("-m", "napari_polypcad", *words, **environment)

        def detect(scan):
            return polypcad("detect", scan, "--json")

        _, gib, output = measure("-c", YARDSTICK, arguments.scan)
        yardstick = float(output)
        print(f"CurvatureFlow alone: {yardstick:.1f} s, {gib:.2f} GiB")
        if arguments.compile:
            print(f"polypcad compile, from nothing: {polypcad('compile')[0]:.1f} s")
        first, later = detect(arguments.scan), sorted(detect(arguments.scan) for _ in range(3))[1]
        for name, (seconds, gib, _) in (("First run", first), ("Later runs, median of 3", later)):
            print(f"{name}: {seconds:.1f} s, {yardstick / seconds:.1f} times as fast, {gib:.2f} GiB")
        stages = json.loads(later[2])["seconds"]
        rest = later[0] - sum(seconds for stage, seconds in stages.items() if stage != "centreline")
        print(
            "By stage (the centreline and the masses run beside the others):",
            stages,
            f"; starting and saving: {rest:.1f}",
        )
        print(f"--help: {min(measure('-m', 'napari_polypcad', '--help')[0] for _ in range(3)):.2f} s")
        if arguments.scaling:
            finer, runs = Path(scratch, "finer.nii"), []
            for factors in ((1, 1, 1), (1, 1, 2), (2, 2, 1), (2, 2, 2.5)):
                # In a process of its own: a child's peak memory starts from its parent's.
                with ProcessPoolExecutor(1) as pool:
                    voxels = pool.submit(write_finer, arguments.scan, finer, factors).result()
                runs.append(detect(finer))
                seconds, gib = np.divide(runs[-1][:2], runs[0][:2])
                print(f"{voxels:4.1f}× the voxels: {seconds:.1f}× the time, {gib:.1f}× the memory")


if __name__ == "__main__":
    main()
