"""Compressed slices give the values that were packed, and a damaged one costs only itself."""

import imagecodecs
import numpy as np
import pytest
from pydicom import encaps, uid

from napari_polypcad.ct.reading import read_scan
from napari_polypcad.ct.scan import Scan
from napari_polypcad.errors import InputError
from tests.scans import assert_same, axial_slices, save_slices

ENCODERS = {
    uid.JPEGLosslessSV1: lambda stored: imagecodecs.jpeg8_encode(stored, lossless=True, predictor=1, bitspersample=16),
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEG2000Lossless: lambda stored: imagecodecs.jpeg2k_encode(stored, codecformat="j2k", reversible=True),
    uid.HTJ2KLossless: lambda stored: imagecodecs.htj2k_encode(stored, reversible=True),
}


def packed(scan, syntax, encode, bits=16):
    slices = axial_slices(scan, RescaleIntercept=-1024)
    for dataset, plane in zip(slices, scan.hu, strict=True):
        dataset.set_pixel_data(stored := (plane + 1024).astype(np.uint16), "MONOCHROME2", bits)
        dataset.PixelData = encaps.encapsulate([bytes(encode(stored))])
        dataset["PixelData"].is_undefined_length = True
        dataset.file_meta.TransferSyntaxUID = syntax
    return slices


@pytest.mark.parametrize("syntax", ENCODERS, ids=lambda syntax: syntax.keyword)
def test_lossless_encodings(tmp_path, clean, syntax):
    scan = read_scan(save_slices(tmp_path, packed(clean, syntax, ENCODERS[syntax])))
    assert_same(scan, clean)
    assert scan.notes == ()


def test_lossy_compression_is_named(tmp_path, clean):
    for folder, slices in {
        "ls": packed(clean, uid.JPEGLSNearLossless, lambda stored: imagecodecs.jpegls_encode(stored, level=3)),
        "jpeg": packed(clean, uid.JPEGExtended12Bit, lambda s: imagecodecs.jpeg8_encode(s, 100, bitspersample=12), 12),
        "unpacked": axial_slices(clean, LossyImageCompression="01"),
    }.items():
        scan = read_scan(save_slices(tmp_path / folder, slices))
        assert np.abs(scan.hu - clean.hu).max() <= 3
        assert ["compressed with loss" in note for note in scan.notes] == [True]


def test_an_unknown_compression_is_not_called_damage(tmp_path, clean):
    with pytest.raises(InputError, match=r"compression .*Multi-component.* cannot be read"):
        read_scan(save_slices(tmp_path, packed(clean, uid.JPEG2000MCLossless, lambda stored: bytes(64))))


@pytest.mark.slow
@pytest.mark.parametrize("syntax", [uid.JPEGLosslessSV1, uid.JPEGLSLossless], ids=lambda syntax: syntax.keyword)
def test_flipped_bits_cost_only_their_slices(tmp_path, clean, syntax, capfd):
    """Some of these abort GDCM, and some make it return noise without a word."""
    scan = Scan(np.concatenate([clean.hu] * 5), clean.grid)
    slices, hit = packed(scan, syntax, ENCODERS[syntax]), range(2, 68, 3)
    for number, k in enumerate(hit):
        (frame,) = map(bytearray, encaps.generate_frames(slices[k].PixelData, number_of_frames=1))
        frame[2 * number + 1] ^= 0x40
        slices[k].PixelData = encaps.encapsulate([bytes(frame)])
    read = read_scan(save_slices(tmp_path, slices))
    np.testing.assert_array_equal(np.delete(read.hu, hit, 0), np.delete(scan.hu, hit, 0))
    assert np.abs(read.hu[hit] - scan.hu[hit].astype(int)).mean(axis=(1, 2)).max() < 100
    assert any("could not be read" in note for note in read.notes)
    assert capfd.readouterr().err == ""
