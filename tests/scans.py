"""Small generated scans, and writers that store them as hospitals and converters do."""

from functools import cache

import nibabel
import numpy as np
import pydicom
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian, generate_uid

from napari_polypcad.ct.scan import Grid, Scan
from napari_polypcad.ct.segmentation.lumen import segment
from napari_polypcad.ct.segmentation.volume import working_volume
from napari_polypcad.ct.simulation.abdomen import folded_tube, render_abdomen
from napari_polypcad.ct.simulation.planting import plant_polyps

KNOTS = np.array([(24, 62, 44, 15), (52, 58, 46, 17), (78, 52, 70, 16), (66, 54, 104, 16), (34, 60, 112, 17)], float)
SHAPE = (112, 120, 160)
POLYPS = (("sessile", 12.0), ("stalked", 10.0), ("sessile", 8.0))


@cache
def clean_colon(seed=0, fluid_hu=600.0, fluid_share=0.2):
    rng = np.random.default_rng(seed)
    return render_abdomen(folded_tube(KNOTS, SHAPE, rng), rng, fluid_hu=fluid_hu, fluid_share=fluid_share)


@cache
def small_colon(seed=0, polyps=POLYPS):
    """A bent, folded tube with tagged fluid, and the polyps planted in it."""
    scan = clean_colon(seed)
    rng = np.random.default_rng(seed)
    return plant_polyps(scan, segment(working_volume(scan)), len(polyps), rng, wanted=list(polyps))


def flagged(detection):
    return np.array([c.centre_lps_mm for c in detection.candidates if detection.is_flagged(c)]).reshape(-1, 3)


def gaps_mm(places, marks):
    """From each place to the nearest mark."""
    return np.linalg.norm(np.reshape(places, (-1, 1, 3)) - marks, axis=2).min(axis=1, initial=np.inf)


def nifti_image(scan, values=None):
    affine = np.diag([*np.multiply(scan.grid.spacing_mm[::-1], [-1, -1, 1]), 1])
    affine[:3, 3] = np.multiply(scan.grid.origin_lps_mm, [-1, -1, 1])
    return nibabel.Nifti1Image((scan.hu if values is None else values).T, affine)


def save_nifti(path, scan, values=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(nifti_image(scan, values), path)
    return path


def ct_slice(hu, position, across=(1, 0, 0), down=(0, 1, 0), spacing=(1, 1), **tags):
    """`spacing` is between rows, then between columns."""
    dataset = pydicom.Dataset()
    dataset.file_meta = pydicom.dataset.FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    dataset.set_pixel_data(np.ascontiguousarray(hu, np.int16), "MONOCHROME2", 16)
    defaults = {
        "SpecificCharacterSet": "ISO_IR 192",
        "SOPClassUID": CTImageStorage,
        "SOPInstanceUID": generate_uid(),
        "StudyInstanceUID": "1.2.826.0.1.3680043.8.498.1",
        "SeriesInstanceUID": "1.2.826.0.1.3680043.8.498.1.1",
        "FrameOfReferenceUID": "1.2.826.0.1.3680043.8.498.1.2",
        "Modality": "CT",
        "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
        "PatientName": "Müller^Zoë",
        "PatientID": "SECRET-4711",
        "PatientPosition": "HFS",
        "SeriesNumber": 2,
        "ImagePositionPatient": [round(float(value), 4) for value in position],
        "ImageOrientationPatient": [round(float(value), 7) for value in (*across, *down)],
        "PixelSpacing": list(spacing),
        "RescaleSlope": 1,
        "RescaleIntercept": 0,
    }
    for keyword, value in (defaults | tags).items():
        setattr(dataset, keyword, value)
    return dataset


def axial_slices(scan, **tags):
    return [
        ct_slice(plane, scan.grid.to_lps([k, 0, 0]), spacing=scan.grid.spacing_mm[1:], InstanceNumber=k + 1, **tags)
        for k, plane in enumerate(scan.hu)
    ]


def save_slices(folder, slices, name="{:04}.dcm"):
    """File names are shuffled, so that nothing can depend on their order."""
    for number, dataset in zip(np.random.default_rng(0).permutation(len(slices)), slices, strict=True):
        path = folder / name.format(number)
        path.parent.mkdir(parents=True, exist_ok=True)
        dataset.file_meta.MediaStorageSOPClassUID = dataset.SOPClassUID
        dataset.file_meta.MediaStorageSOPInstanceUID = dataset.SOPInstanceUID or generate_uid()
        dataset.preamble = bytes(128)
        dataset.save_as(path)
    return folder


@cache
def tiny_scan():
    """Small and lopsided, with pixels that are not square: air, and beneath it tissue with a pocket of gas."""
    hu = np.random.default_rng(0).integers(-50, 50, (14, 40, 48)).astype(np.int16) * 2
    hu[:, :9] = -1000
    hu[:, 20:26, 8:20] = -900
    return Scan(hu, Grid((1.5, 0.7, 0.9), (-11.0, 22.0, -33.0)))


def assert_same(scan, expected):
    np.testing.assert_array_equal(scan.hu, expected.hu)
    np.testing.assert_allclose(scan.grid.spacing_mm, expected.grid.spacing_mm, atol=1e-4)
    np.testing.assert_allclose(scan.grid.origin_lps_mm, expected.grid.origin_lps_mm, atol=1e-3)
