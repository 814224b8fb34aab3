"""Time to list a tree of generated DICOM studies, against reading each header with pydicom.

python benchmarks/ct_listing.py [--studies 5000] [--slices 8]
"""

import argparse
import io
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import pydicom

from napari_polypcad.ct.reading import search

STUDY, SLICE = "77777", "88888"
"""Placeholders in the template, replaced in its bytes."""


def template():
    dataset = pydicom.Dataset()
    dataset.set_pixel_data(np.zeros((8, 8), np.int16), "MONOCHROME2", 16)
    dataset.update(
        {
            "SOPClassUID": pydicom.uid.CTImageStorage,
            "SOPInstanceUID": f"1.2.1{STUDY}.1{SLICE}",
            "StudyInstanceUID": f"1.2.1{STUDY}",
            "SeriesInstanceUID": f"1.2.1{STUDY}.1",
            "Modality": "CT",
            "PatientID": STUDY,
            "PatientPosition": "HFS",
            "ImagePositionPatient": ["-170", "-170", SLICE],
            "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
            "PixelSpacing": [0.7, 0.7],
        }
    )
    dataset.save_as(stream := io.BytesIO(), enforce_file_format=True)
    return stream.getvalue()


def write_tree(root, studies, slices):
    sample = template()
    for study in range(studies):
        (folder := root / f"{study:05}").mkdir(parents=True)
        own = sample.replace(STUDY.encode(), b"%05d" % study)
        for number in range(slices):
            (folder / f"{number}.dcm").write_bytes(own.replace(SLICE.encode(), b"%05d" % number))
    return sorted(root.iterdir())


def seconds_for(paths, expected, **options):
    started = time.perf_counter()
    sources, errors = search(paths, **options)
    assert (len(sources), errors) == (expected, [])
    return time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=5000)
    parser.add_argument("--slices", type=int, default=8)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["POLYPCAD_HOME"] = f"{scratch}/home"
        root, count = Path(scratch, "tree"), arguments.studies
        folders = write_tree(root, count, arguments.slices)
        started = time.perf_counter()
        for file in root.glob("*/*.dcm"):
            pydicom.dcmread(file, stop_before_pixels=True)
        print(f"pydicom alone, reading each header and no value: {time.perf_counter() - started:.1f} s")
        print(f"The tree, first time: {seconds_for([root], count, remember=True):.1f} s")
        print(f"The tree, second time: {seconds_for([root], count, remember=True):.2f} s")
        for part in (count // 4, count):
            print(f"{part} folders, each named: {seconds_for(folders[:part], part):.1f} s")


if __name__ == "__main__":
    main()
