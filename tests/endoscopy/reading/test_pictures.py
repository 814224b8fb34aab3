import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image, ImageOps
from pydicom import encaps, uid

from napari_polypcad.endoscopy.sources.finding import find_sources
from napari_polypcad.errors import InputError
from tests.frames import GREY, RGB, only, write_dicom


@pytest.mark.parametrize(
    ("name", "pixels", "expected"),
    [
        ("a.PNG", RGB, RGB),
        ("a.bmp", RGB, RGB),
        ("a.TIF", RGB, RGB),
        ("grey.png", RGB[..., 0], GREY),
        ("deep.png", RGB[..., 0].astype(np.uint16) * 257, GREY),
        ("ten bits.png", np.rint(RGB[..., 0] * (1023 / 255)).astype(np.uint16), GREY),
        ("float.tiff", RGB[..., 0].astype(np.float32) / 255, GREY),
        ("opaque.png", np.dstack([RGB, np.full((30, 40), 255, np.uint8)]), RGB),
        ("unset alpha.png", np.dstack([RGB, np.zeros((30, 40), np.uint8)]), RGB),
    ],
)
def test_pictures_of_every_kind_give_the_same_pixels(tmp_path, name, pixels, expected):
    Image.fromarray(pixels).save(tmp_path / name)
    assert np.array_equal(only(tmp_path).read(), expected)


def deep(white):
    return np.rint(RGB * (white / 255)).astype(np.uint16)


def with_alpha(pixels):
    return np.dstack([pixels, np.full(pixels.shape[:2], 65535, np.uint16)])


def tagged_as_grey(path, pixels):
    tifffile.imwrite(path, pixels, photometric="rgb", metadata=None)
    with tifffile.TiffFile(path, mode="r+b") as file:
        file.pages[0].tags["PhotometricInterpretation"].overwrite(1)


def after_a_thumbnail(path, pixels):
    with tifffile.TiffWriter(path) as file:
        file.write(pixels[::5, ::5], photometric="rgb", subfiletype=1, metadata=None)
        file.write(pixels, photometric="rgb", metadata=None)


COLOUR_FILES = {
    "plain": lambda path, pixels: tifffile.imwrite(path, pixels, photometric="rgb"),
    "RGBA": lambda path, pixels: tifffile.imwrite(path, with_alpha(pixels), photometric="rgb"),
    "planar": lambda path, p: tifffile.imwrite(path, np.moveaxis(p, 2, 0), photometric="rgb", planarconfig="separate"),
    "tiled": lambda path, pixels: tifffile.imwrite(path, pixels, photometric="rgb", tile=(16, 16)),
    "LZW": lambda path, pixels: tifffile.imwrite(path, pixels, photometric="rgb", compression="lzw", predictor=True),
    "big": lambda path, pixels: tifffile.imwrite(path, pixels, photometric="rgb", bigtiff=True, byteorder=">"),
    "float": lambda path, pixels: tifffile.imwrite(path, pixels / np.float32(pixels.max()), photometric="rgb"),
    "tagged as grey": tagged_as_grey,
    "a grey page for each row": lambda path, pixels: tifffile.imwrite(path, pixels, photometric="minisblack"),
    "ImageJ channels": lambda path, p: tifffile.imwrite(
        path, np.moveaxis(p, 2, 0), imagej=True, metadata={"axes": "CYX"}
    ),
    "after a thumbnail": after_a_thumbnail,
    "PNG": lambda path, pixels: path.write_bytes(imagecodecs.png_encode(pixels)),
    "PNG with alpha": lambda path, pixels: path.write_bytes(imagecodecs.png_encode(with_alpha(pixels))),
}


@pytest.mark.parametrize("white", [1023, 65535])
@pytest.mark.parametrize("write", COLOUR_FILES.values(), ids=COLOUR_FILES)
def test_deep_colour_in_any_layout(tmp_path, write, white):
    write(tmp_path / "a.tif", deep(white))
    assert np.array_equal(only(tmp_path).read(), RGB)


def test_deep_colour_on_later_pages(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.stack([deep(4095)[::-1], deep(4095), deep(4095)]), photometric="rgb")
    assert np.array_equal([source.read() for source in find_sources([tmp_path])], [RGB[::-1], RGB, RGB])


@pytest.mark.parametrize("mode", ["P", "CMYK", "YCbCr", "1", "LA"])
def test_tiffs_in_other_colour_models(tmp_path, mode):
    (picture := Image.fromarray(RGB).convert(mode)).save(tmp_path / "a.tif", compression="tiff_lzw")
    assert np.abs(only(tmp_path).read() - np.asarray(picture.convert("RGB"), int)).max() <= 2


def test_palette_and_pages(tmp_path):
    (palette := Image.fromarray(RGB).quantize(200)).save(tmp_path / "a.png")
    Image.fromarray(RGB).save(tmp_path / "b.tif", save_all=True, append_images=[Image.fromarray(GREY)])
    read = [source.read() for source in find_sources([tmp_path])]
    assert np.array_equal(read, [np.asarray(palette.convert("RGB")), RGB, GREY])


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_exif_orientation(tmp_path, orientation, name):
    stored = Image.fromarray(RGB)
    stored.getexif()[ExifTags.Base.Orientation] = orientation
    stored.save(tmp_path / name, exif=stored.getexif())
    assert np.array_equal(only(tmp_path).read(), ImageOps.exif_transpose(stored))


def test_dicom_pictures(tmp_path):
    assert np.array_equal(only(write_dicom(tmp_path / "IM1", RGB)).read(), RGB)
    packed = write_dicom(tmp_path / "b.dcm", RGB, modality="OT", change=lambda data: data.compress(uid.RLELossless))
    assert np.array_equal(only(packed).read(), RGB)
    inverted = np.rint((255 - RGB[..., 0]) * (4095 / 255)).astype(np.uint16)
    assert np.array_equal(only(write_dicom(tmp_path / "c.dcm", inverted, "MONOCHROME1", 12)).read(), GREY)


def test_jpeg_in_dicom_keeps_its_colours(tmp_path, adenoma):
    Image.fromarray(adenoma[0]).save(tmp_path / "a.jpg", quality=95)

    def wrap(data):
        data.file_meta.TransferSyntaxUID, data.PhotometricInterpretation = uid.JPEGBaseline8Bit, "YBR_FULL_422"
        data.PixelData = encaps.encapsulate([(tmp_path / "a.jpg").read_bytes()])
        data["PixelData"].is_undefined_length = True

    read = only(write_dicom(tmp_path / "a.dcm", adenoma[0], change=wrap)).read()
    assert np.abs(read - adenoma[0].astype(int)).mean() < 2


def test_a_cut_picture_is_refused(tmp_path, adenoma):
    Image.fromarray(adenoma[0]).save(path := tmp_path / "a.jpg")
    path.write_bytes(path.read_bytes()[:9000])
    with pytest.raises(InputError, match="cut short"):
        only(path).read()
