"""Small frames and clips, and writers that store them as recorders do."""

import numpy as np
from pydicom import Dataset, FileMetaDataset, uid

from napari_polypcad.endoscopy.sources import find_sources

RGB = np.random.default_rng(0).integers(0, 256, (30, 40, 3), np.uint8)
GREY = np.dstack([RGB[..., 0]] * 3)
COUNTING = [np.full((48, 64, 3), 5 * index + 10, np.uint8) for index in range(45)]
"""Each frame's brightness tells its number."""


def only(path):
    (source,) = find_sources([path])
    return source


def number_of(frame):
    return round((frame.mean() - 9.5) / 5)


def write_dicom(path, pixels, photometric="RGB", bits=8, modality="ES", change=lambda data: None):
    data = Dataset()
    data.file_meta = FileMetaDataset()
    data.SOPClassUID, data.Modality = uid.VLEndoscopicImageStorage, modality
    data.set_pixel_data(pixels, photometric, bits)
    change(data)
    data.save_as(path, enforce_file_format=True)
    return path
