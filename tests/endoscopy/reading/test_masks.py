import base64
import json

import imagecodecs
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from napari_polypcad.endoscopy.batch import Batch
from napari_polypcad.endoscopy.sources import matching
from napari_polypcad.endoscopy.sources.finding import find_sources
from napari_polypcad.endoscopy.sources.masks import read_mask, split_polyps
from napari_polypcad.endoscopy.sources.matching import match_masks
from napari_polypcad.errors import InputError
from tests.frames import RGB

MASK = np.zeros((120, 160), np.uint8)
MASK[20:60, 30:70], MASK[80:100, 110:140] = 1, 1
RIM = ndimage.binary_dilation(MASK, iterations=2) & ~ndimage.binary_erosion(MASK, iterations=2)
OUTSIDE = np.hypot(*(np.indices(MASK.shape) - np.reshape([60, 80], (2, 1, 1)))) > 85
PURPLE, YELLOW = (68, 1, 84), (253, 231, 36)


def painted(background, polyp, *others):
    pixels = np.uint8([background, polyp])[MASK]
    for region, value in others:
        pixels[region] = value
    return Image.fromarray(pixels)


def with_palette(indices, palette):
    picture = Image.fromarray(np.asarray(indices))
    picture.putpalette(np.ravel(palette).tolist())
    return picture


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("ones.png", lambda: Image.fromarray(MASK)),
        ("bits.png", lambda: Image.fromarray(MASK > 0)),
        ("deep.png", lambda: Image.fromarray(MASK.astype(np.uint16) * 1000)),
        ("white.jpg", lambda: Image.fromarray(MASK * 255)),
        ("red.jpg", lambda: Image.fromarray(MASK[..., None] * np.uint8([255, 0, 0]))),
        ("palette.png", lambda: Image.fromarray(MASK[..., None] * np.uint8([0, 128, 0])).quantize()),
        ("alpha.png", lambda: Image.fromarray(MASK[..., None] * np.uint8([0, 0, 0, 255]))),
        ("colour map.png", lambda: painted(PURPLE, YELLOW)),
        ("colour map.jpg", lambda: painted(PURPLE, YELLOW)),
        ("smooth colour map.png", lambda: painted(PURPLE, YELLOW).resize((400, 300), Image.Resampling.BILINEAR)),
        ("opaque colour map.png", lambda: painted((*PURPLE, 255), (*YELLOW, 255))),
        ("one and two.png", lambda: painted(1, 2)),
        ("two and one.tif", lambda: painted(2, 1)),
        ("video levels.png", lambda: painted(16, 235)),
        ("inverted.png", lambda: painted(255, 0)),
        ("inverted.jpg", lambda: painted(255, 0)),
        ("red on white.png", lambda: painted((255, 255, 255), (255, 0, 0))),
        ("white on clear white.png", lambda: painted((255, 255, 255, 0), (255, 255, 255, 255))),
        ("rim.png", lambda: painted(0, 1, (RIM, 255))),
        ("thin rim.png", lambda: painted(0, 1, (ndimage.binary_dilation(MASK) > MASK, 255))),
        ("grey rim.png", lambda: painted(0, 255, (RIM, 128))),
        ("trimap.png", lambda: painted(2, 1, (RIM, 3))),
        ("coloured rim.png", lambda: painted((0, 0, 0), (128, 0, 0), (RIM, (224, 224, 192)))),
        ("palette rim.png", lambda: with_palette(painted(0, 1, (RIM, 255)), np.arange(768) % 251 // 3 * 3)),
        ("ignored corners.png", lambda: painted(0, 1, (OUTSIDE, 255))),
        ("ignored tool.png", lambda: painted(0, 1, (np.s_[5:40, 100:150], 255))),
        ("black palette.png", lambda: with_palette(MASK, np.zeros(768, int))),
        ("coloured palette.png", lambda: with_palette(MASK, [PURPLE, YELLOW])),
        ("negative.tif", lambda: Image.fromarray(np.where(OUTSIDE, -1, MASK.astype(np.int32)).astype(np.int32))),
        ("float.tif", lambda: Image.fromarray(ndimage.gaussian_filter(MASK.astype(np.float32), 1))),
        ("half.png", lambda: Image.fromarray(MASK[::2, ::2] * 2)),
        ("smooth.png", lambda: Image.fromarray(MASK * 255).resize((400, 300), Image.Resampling.BICUBIC)),
        ("square.png", lambda: Image.fromarray(MASK).resize((256, 256), Image.Resampling.NEAREST)),
    ],
)
def test_masks_of_every_kind_give_the_same_polyps(tmp_path, name, make):
    make().save(tmp_path / name)
    polyps = split_polyps(read_mask(tmp_path / name, MASK.shape))
    assert polyps.max() == 2
    assert np.sum((polyps > 0) != MASK) < 0.06 * MASK.sum()


def test_classes_survive_a_palette_and_a_rim(tmp_path):
    classes = MASK * np.where(np.arange(160) > 100, 2, 1).astype(np.uint8)
    with_palette(np.where(RIM, 255, classes).astype(np.uint8), np.arange(768)[::-1] % 256).save(tmp_path / "a.png")
    assert np.array_equal(read_mask(tmp_path / "a.png", MASK.shape)[~RIM], classes[~RIM])


def test_a_small_polyp_beside_a_large_one_is_no_rim(tmp_path):
    values = np.asarray(painted(0, 255, (np.s_[30:40, 70:74], 128)))
    Image.fromarray(values).save(tmp_path / "a.png")
    assert np.array_equal(read_mask(tmp_path / "a.png", MASK.shape), values)


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
@pytest.mark.parametrize(("colour", "share"), [(0, 0), (PURPLE, 0), (255, 1), ((255, 255, 255), 1)])
def test_a_mask_of_one_colour(tmp_path, name, colour, share):
    painted(colour, colour).save(tmp_path / name)
    assert (read_mask(tmp_path / name, MASK.shape) > 0).mean() == share


def test_a_polyp_that_fills_most_of_the_frame(tmp_path):
    Image.fromarray(large := np.where(OUTSIDE, 0, 255).astype(np.uint8)).save(tmp_path / "a.png")
    assert np.array_equal(read_mask(tmp_path / "a.png", MASK.shape), large)


def test_touching_polyps_stay_two_and_rings_are_filled():
    mask = np.zeros((20, 30), int)
    mask[2:12, 2:12], mask[2:12, 12:20], mask[4:10, 4:10] = 1, 2, 0
    assert np.bincount(split_polyps(mask).ravel())[1:].tolist() == [100, 80]


@pytest.mark.parametrize(
    ("name", "mask", "cause"),
    [
        ("a.png", MASK.T, "turned"),
        ("a.jpg", MASK * 2, "faint"),
        ("a.png", MASK * 0 + 1, "all polyp or none"),
        ("a.png", OUTSIDE, "inverted or empty"),
    ],
)
def test_ambiguous_masks_are_refused(tmp_path, name, mask, cause):
    Image.fromarray(mask).save(tmp_path / name)
    with pytest.raises(InputError, match=cause):
        read_mask(tmp_path / name, MASK.shape)


def test_no_frame_gets_another_patients_mask(tmp_path):
    for name in (
        "f/a/1.jpg",
        "f/b/1.jpg",
        "f/c/1.jpg",
        "f/c/X.jpg",
        "f/drawn/a/1.png",
        "f/drawn/b/1.png",
        "f/drawn/x_mask.png",
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    batch = Batch(find_sources([tmp_path / "f"])).with_masks(tmp_path / "f/drawn")
    assert len(batch.sources) == 4
    pairs = {
        frame.relative_to(tmp_path).as_posix(): mask.relative_to(tmp_path).as_posix()
        for frame, mask in batch.masks.items()
    }
    assert pairs == {"f/a/1.jpg": "f/drawn/a/1.png", "f/b/1.jpg": "f/drawn/b/1.png", "f/c/X.jpg": "f/drawn/x_mask.png"}
    (tmp_path / "f/drawn/b/2.png").touch()
    assert list(match_masks([tmp_path / "f/a/1.jpg", tmp_path / "f/a/2.jpg"], tmp_path / "f/drawn")) == [
        tmp_path / "f/a/1.jpg"
    ]
    with pytest.raises(InputError, match="Several"):
        match_masks([tmp_path / "f/c/1.jpg", tmp_path / "f/d/1.jpg"], tmp_path / "f/drawn/a")


class Counted(frozenset):
    comparisons = 0

    def __rand__(self, other):
        Counted.comparisons += 1
        return frozenset(other).intersection(self)


def test_matching_names_that_repeat_takes_linear_work(tmp_path, monkeypatch):
    words_of = matching._Namesakes._words_of
    monkeypatch.setattr(matching._Namesakes, "_words_of", staticmethod(lambda file: Counted(words_of(file))))
    visits = [f"{patient}/{visit}" for patient in range(150) for visit in (1, 2)]
    for visit in visits:
        (tmp_path / "masks" / visit).mkdir(parents=True)
        (tmp_path / "masks" / visit / "1.png").touch()
    matched = match_masks([tmp_path / "frames" / visit / "1.jpg" for visit in visits], tmp_path / "masks")
    assert matched == {tmp_path / "frames" / v / "1.jpg": tmp_path / "masks" / v / "1.png" for v in visits}
    assert 0 < Counted.comparisons < 30 * len(visits)


def coco_file(path, *outlines):
    images = [
        {"id": n, "file_name": f"images\\{name}", "height": 120, "width": 160}
        for n, name in enumerate(["a.jpg", "b.jpg"])
    ]
    categories = [
        {"id": n, "name": name} for n, name in enumerate(["Polyp", "non-neoplastic", "Adenoma", "instrument"])
    ]
    annotations = [{"image_id": 0, "category_id": 0, **outline} for outline in outlines]
    path.write_text(json.dumps({"images": images, "categories": categories, "annotations": annotations}))
    return path


SQUARE = [30, 20, 70, 20, 70, 60, 30, 60]
BOX = {"bbox": [110, 80, 30, 20], "segmentation": []}
RUNS = [30 * 120 + 20, *[40, 80] * 39, 40, 60 + 90 * 120]


@pytest.mark.parametrize("square", [[SQUARE], {"size": [120, 160], "counts": RUNS}])
@pytest.mark.parametrize("named", ["coco.json", "."])
def test_coco(tmp_path, square, named):
    coco_file(tmp_path / "coco.json", {"segmentation": square}, BOX, {"bbox": [0, 0, 9, 9], "category_id": 3})
    frames = [tmp_path / name for name in ("a.png", "b.jpg", "c.jpg")]
    masks = match_masks(frames, tmp_path / named)
    assert list(masks) in (frames[:2], frames[1::-1])
    assert np.array_equal(read_mask(masks[frames[0]], MASK.shape) > 0, MASK)
    assert not read_mask(masks[frames[1]], MASK.shape).any()


def test_coco_classes_and_packed_runs(tmp_path):
    # The runs 3620, 40, 80, 40, 15420 in five-bit letters, the last two as changes from two runs before.
    packed = {"segmentation": {"size": [120, 160], "counts": "Ta3X1`20\\o>"}, "category_id": 2}
    (mask,) = match_masks(
        [tmp_path / "a.jpg"], coco_file(tmp_path / "c.json", packed, {**BOX, "category_id": 1})
    ).values()
    expected = np.zeros_like(MASK)
    expected[20:60, 30:32], expected[80:100, 110:140] = 2, 1
    assert np.array_equal(read_mask(mask, MASK.shape), expected)


def test_labelme_beside_its_frame(tmp_path):
    patch = base64.b64encode(imagecodecs.png_encode(np.ones((10, 30), np.uint8))).decode()
    shapes = [
        {"label": "polyp", "points": np.reshape(SQUARE, (-1, 2)).tolist()},
        {"label": "polyp", "shape_type": "rectangle", "points": [[140, 90], [110, 80]]},
        {"label": "polyp", "shape_type": "mask", "points": [[110, 90], [139, 99]], "mask": patch},
        {"label": "polyp", "shape_type": "point", "points": [[5, 5]]},
        {"label": "_background_", "shape_type": "circle", "points": [[9, 9], [12, 9]]},
    ]
    (tmp_path / "a.json").write_text(json.dumps({"shapes": shapes, "imageHeight": 120, "imageWidth": 160}))
    Image.fromarray(RGB).save(tmp_path / "a.jpg")
    batch = Batch(find_sources([tmp_path])).with_masks(tmp_path)
    assert np.array_equal(read_mask(batch.masks[tmp_path / "a.jpg"], MASK.shape) > 0, MASK)


@pytest.mark.parametrize("text", ["", "[]", '{"shapes": [{"points": "x"}], "images": 1, "annotations": []}'])
def test_damaged_outlines_are_named(tmp_path, text):
    (path := tmp_path / "a.json").write_text(text)
    for read in (lambda: read_mask(path, MASK.shape), lambda: match_masks([tmp_path / "a.jpg"], path)):
        with pytest.raises(InputError, match=r"a\.json is damaged"):
            read()
