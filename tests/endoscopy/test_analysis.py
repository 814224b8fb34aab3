import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy import ndimage
from scipy.special import expit, logit
from skimage import data

from napari_polypcad.endoscopy.analysis import NO_POLYP, Models, analyse_frame, judge
from napari_polypcad.endoscopy.classifier import label_of, load_model
from napari_polypcad.endoscopy.features.blocks import measure, texture_features
from napari_polypcad.endoscopy.features.groups import GROUP_MEANINGS
from napari_polypcad.endoscopy.features.inspection import class_ranges, inspect_polyp
from napari_polypcad.endoscopy.networks import (
    OUTLINE_KIND,
    SHIPPED_APPEARANCE,
    SHIPPED_OUTLINER,
    load_network,
    load_outliner,
)
from napari_polypcad.endoscopy.nsct import PAPER_FILTERS
from napari_polypcad.endoscopy.outlining.outlines import LEAST_CONFIDENCE, SURE_CONFIDENCE, outlines_of
from napari_polypcad.endoscopy.outlining.quality import Flaw, find_flaw
from napari_polypcad.endoscopy.pictures import read_picture
from napari_polypcad.endoscopy.records import frame_record
from napari_polypcad.endoscopy.sources.generated import generate_frame
from napari_polypcad.endoscopy.view.crop import cut_crop
from napari_polypcad.endoscopy.view.field import bounding_box, find_view, resize, resize_mask
from napari_polypcad.errors import InputError
from napari_polypcad.storage.archive import SHIPPED_MODELS


def dice(a, b):
    return 2 * np.sum(a & b) / (a.sum() + b.sum())


def on_a_screen(frame, background):
    """Twice as large, off centre, among text, a status bar and an inset picture."""
    screen = Image.new("RGB", (1920, 1080), background)
    screen.paste(
        Image.fromarray(np.where(frame.any(axis=2, keepdims=True), frame, np.uint8(background))).resize((1280, 960)),
        (600, 20),
    )
    screen.paste(Image.fromarray(frame).resize((320, 240)), (60, 700))
    pen = ImageDraw.Draw(screen)
    pen.rectangle((0, 1000, 1920, 1080), fill=(30, 60, 150))
    pen.text((40, 40), "DOE, JANE\nID 123456789\n2020-01-01", fill=(250, 250, 0), font_size=44)
    return np.asarray(screen)


@pytest.mark.parametrize("background", [(0, 0, 0), (16, 16, 16), (255, 255, 255)])
def test_what_surrounds_the_field_changes_nothing(hyperplastic, background):
    (plain,) = analyse_frame(hyperplastic[0]).polyps
    analysis = analyse_frame(on_a_screen(hyperplastic[0], background))
    assert analysis.view.box == pytest.approx((20, 660, 980, 1820), abs=12)
    assert analysis.polyps[0].box == pytest.approx(2 * np.array(plain.box) + (20, 600, 20, 600), abs=6)
    assert analysis.polyps[0].prediction.p_neoplastic == pytest.approx(plain.prediction.p_neoplastic, abs=0.1)


@pytest.mark.parametrize("method", ["default", "paper"])
def test_polyps_are_outlined_and_told_apart(adenoma, hyperplastic, method):
    calls = []
    for frame, mask in (adenoma, hyperplastic):
        analysis = analyse_frame(frame, models=Models(load_model(method)))
        assert dice(analysis.outlines == 1, mask) > 0.85
        calls.append(analysis.polyps[0].prediction)
    assert calls[0].label == "neoplastic" and calls[1].p_neoplastic < 0.5
    assert sum(effect for _, effect in calls[0].reasons) > 0.5 + sum(effect for _, effect in calls[1].reasons)


def test_a_bare_wall_says_so():
    analysis = analyse_frame(generate_frame(10, neoplastic=None)[0])
    assert (analysis.polyps, analysis.notes) == ((), (NO_POLYP,))


def test_real_frames_at_other_resolutions(shared):
    changes = []
    for number in range(0, 700, 70):
        frame = read_picture(shared / f"data/endoscopy/frames/f{number:04}.jpg")
        mask = np.asarray(Image.open(shared / f"data/endoscopy/masks/f{number:04}.png")) > 0
        found = [analyse_frame(resize(frame, shape), resize_mask(mask, shape)) for shape in ((480, 640), (1080, 1440))]
        changes.append(np.ptp([analysis.polyps[0].prediction.p_neoplastic for analysis in found]))
    assert np.mean(changes) < 0.04


def test_glare_does_not_enter_the_texture(adenoma):
    frame, mask = adenoma
    spots = np.zeros_like(mask)
    spots[::37, ::37] = True
    glaring = np.where(ndimage.binary_dilation(spots, iterations=3)[..., None], np.uint8(255), frame)
    plain, spoilt = (
        texture_features(cut_crop(view, view.from_frame(mask))) for view in map(find_view, (frame, glaring))
    )
    assert np.abs(plain["f1"] - spoilt["f1"]).mean() < 0.12
    assert np.abs(plain["colour"] - spoilt["colour"]).max() < 1


@pytest.mark.parametrize(
    ("spoil", "flaw"),
    [
        (lambda frame: frame // 8, Flaw.DARK),
        (lambda frame: frame * 0, Flaw.DARK),
        (lambda frame: ndimage.gaussian_filter(frame, (5, 5, 0)), Flaw.BLURRED),
        (lambda frame: ndimage.uniform_filter1d(frame, 45, axis=1), Flaw.BLURRED),
        (lambda frame: frame[..., 1], Flaw.GREY),
        (lambda frame: frame[..., ::-1], Flaw.SWAPPED),
        (lambda frame: np.asarray(Image.fromarray(frame).convert("YCbCr")), Flaw.YCBCR),
        (lambda frame: resize(data.chelsea(), frame.shape), Flaw.FOREIGN),
        (lambda frame: resize(data.coffee(), frame.shape), Flaw.FOREIGN),
        (lambda frame: resize(data.immunohistochemistry(), frame.shape), Flaw.FOREIGN),
        (lambda frame: np.full_like(frame, (200, 120, 100)), Flaw.FOREIGN),
    ],
)
def test_unusable_pictures_get_no_class(adenoma, spoil, flaw):
    analysis = analyse_frame(spoil(adenoma[0]), adenoma[1])
    assert (analysis.flaw, analysis.polyps[0].prediction) == (flaw, None)
    assert flaw.value in analysis.notes[0]


@pytest.mark.parametrize("shape", [(1, 1), (2, 900), (40, 30)])
def test_odd_sizes(shape):
    analysis = analyse_frame(np.random.default_rng(0).integers(100, 256, (*shape, 3), np.uint8))
    assert (analysis.flaw, analysis.polyps) == (Flaw.TINY, ())


def test_outlines_that_cannot_be_judged_are_still_listed(adenoma):
    mask = adenoma[1].copy()
    mask[460:475, 2:20], mask[240, 100] = True, True
    analysis = analyse_frame(adenoma[0], mask)
    assert [polyp.prediction is not None for polyp in analysis.polyps] == [True, False, False]
    assert len(analysis.notes) == 2
    assert analyse_frame(adenoma[0], np.ones_like(mask)).polyps[0].prediction is not None


def test_boxes_and_rough_outlines_are_refined(adenoma):
    frame, mask = adenoma
    (row0, column0, row1, column1), box = bounding_box(mask), np.zeros_like(mask)
    box[row0 - 8 : row1 + 8, column0 - 8 : column1 + 8] = True
    for analysis in (
        analyse_frame(frame, box),
        analyse_frame(frame, ndimage.binary_dilation(mask, iterations=18), refine=True),
    ):
        assert analysis.polyps[0].outline == "refined"
        assert dice(analysis.outlines > 0, mask) > 0.92


def test_subbands_lie_on_their_polyp(adenoma):
    view = find_view(adenoma[0])
    shown = inspect_polyp(view, view.from_frame(adenoma[1]), PAPER_FILTERS, 0)
    centre = np.array(ndimage.center_of_mass(shown.crop.mask)) * shown.scale + shown.translate
    assert centre == pytest.approx(ndimage.center_of_mass(adenoma[1]), abs=0.3)
    assert all(np.corrcoef(band.histogram, band.fitted)[0, 1] > 0.9 for band in shown.bands[1:])


def test_uncertain_polyps_are_called_uncertain():
    assert label_of(0.7, (0.4, 0.6)) == "neoplastic"
    assert list(map(label_of, (0.25, 0.26, 0.74, 0.75))) == ["non-neoplastic", "uncertain", "uncertain", "neoplastic"]


def test_damaged_and_newer_models_are_refused_and_untouched(tmp_path):
    arrays = dict(np.load(SHIPPED_MODELS / "endoscopy-paper.npz"))
    header = json.loads(arrays["header"].tobytes()) | {"version": 99}
    np.savez(tmp_path / "newer.npz", **arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})
    np.savez(tmp_path / "damaged.npz", **arrays | {"columns": arrays["columns"] + 500})
    for cause in ("newer", "damaged"):
        before = (path := tmp_path / f"{cause}.npz").read_bytes()
        with pytest.raises(InputError, match=f"is .*{cause}"):
            load_model(path)
        assert path.read_bytes() == before
    (cut := tmp_path / "cut.onnx").write_bytes(SHIPPED_OUTLINER.read_bytes()[:100_000])
    for path, cause in ((cut, "damaged"), (SHIPPED_APPEARANCE, "appearance network file, not")):
        with pytest.raises(InputError, match=cause):
            load_network(path, OUTLINE_KIND)


def test_the_reasons_add_up_to_the_call(adenoma):
    view = find_view(adenoma[0])
    crop = cut_crop(view, view.from_frame(adenoma[1]))
    for model in map(load_model, ("default", "paper")):
        call = model.predict(crop)
        total = call.baseline + sum(effect for _, effect in call.reasons)
        assert total == pytest.approx(model.log_odds(measure(crop))[0], abs=5e-3)
        assert total == pytest.approx(logit(call.p_neoplastic)) and set(dict(call.reasons)) <= set(GROUP_MEANINGS)


def test_a_group_that_the_model_ignores_gets_no_share(adenoma):
    view, paper = find_view(adenoma[0]), load_model("paper")
    (scorer,) = paper.scorers
    only_shape = scorer.units * np.char.startswith(paper.feature_names, "GFD")
    model = replace(paper, scorers=(replace(scorer, units=only_shape),))
    (group, effect), *others = model.predict(cut_crop(view, view.from_frame(adenoma[1]))).reasons
    assert group == "shape" and abs(effect) > 1e-4 and np.allclose([share for _, share in others], 0, atol=1e-9)


def test_classifiers_of_the_first_release_give_the_same_answers(released):
    expected = json.loads((released / "expected.json").read_text())["frame_models"]
    for name, p in expected.items():
        frame, models = read_picture(released / "frames/0.png"), Models(load_model(released / name))
        (polyp,) = analyse_frame(frame, released / "masks/0.png", models=models).polyps
        assert polyp.prediction.p_neoplastic == pytest.approx(p, abs=2e-4)


def test_an_outline_network_of_the_first_release_is_run_as_it_was(tmp_path):
    """A network of any input size, whose logit is the red over the green."""
    helper = pytest.importorskip("onnx.helper")
    pixels, logits = (helper.make_tensor_value_info(name, 1, [1, None, None, None]) for name in ("pixels", "logits"))
    weights = [helper.make_tensor("w", 1, (1, 3, 1, 1), [2, -2, 0]), helper.make_tensor("b", 1, (1,), [-4])]
    node = helper.make_node("Conv", ["pixels", "w", "b"], ["logits"], strides=[4, 4])
    graph = helper.make_graph([node], "red", [pixels], [logits], weights)
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 20)])
    helper.set_model_props(model, {"format": OUTLINE_KIND, "version": "1", "card": "{}"})
    (path := tmp_path / "old.onnx").write_bytes(model.SerializeToString())
    frame = np.random.default_rng(0).integers(95, 106, (420, 560, 3), np.uint8)
    frame[100:200, 300:400] = 200, 60, 100
    view = find_view(frame)
    (outline,) = Models(outliner=load_outliner(path)).outlines(view)
    red, green, _ = np.array([200, 60, 100]) / frame.mean(axis=(0, 1))
    assert view.box_in_frame(bounding_box(outline.mask)) == pytest.approx((100, 300, 200, 400), abs=3)
    assert outline.confidence == pytest.approx(expit(5 * (red - green) - 4 + 1.5), abs=0.04)


def test_sensitivity_lists_fainter_marks_and_doubtful_ones_get_no_class(adenoma):
    view, network = find_view(adenoma[0]), SimpleNamespace(version=2, card={"calibration": (1, 2)})
    logits = np.full(view.inside.shape, -9, np.float32)
    confidences = (0.97, (LEAST_CONFIDENCE + SURE_CONFIDENCE) / 2, LEAST_CONFIDENCE / 2)
    for left, confidence in zip((150, 250, 350), confidences, strict=True):
        logits[200:260, left : left + 60] = 2 + logit(confidence)
    found = [outlines_of(logits, view.inside, network, sensitivity) for sensitivity in (0, 0.5, 1)]
    assert list(map(len, found)) == [1, 2, 3]
    assert [outline.confidence for outline in found[2]] == pytest.approx(confidences, abs=1e-6)
    numbers = (view.to_frame(found[1][0].mask) + 2 * view.to_frame(found[1][1].mask)).astype(np.uint8)
    analysis = judge(view, None, numbers, "automatic", load_model(), dict(enumerate(confidences, 1)))
    listed = frame_record("a", analysis)["polyps"]
    assert [(polyp["doubtful"], polyp["label"] is None) for polyp in listed] == [(False, False), (True, True)]
    assert "Mark 2 is doubtful" in analysis.notes[0]


def test_a_small_sharp_crop_is_classified_and_a_blurred_one_is_not(adenoma):
    row0, column0, row1, column1 = bounding_box(adenoma[1])
    crop = resize(adenoma[0][row0:row1, column0:column1], (80, 80))
    sharp, blurred = (
        analyse_frame(each, np.ones((80, 80))) for each in (crop, ndimage.gaussian_filter(crop, (3, 3, 0)))
    )
    assert sharp.polyps[0].prediction and blurred.flaw is Flaw.BLURRED


@pytest.mark.slow
def test_real_crops_in_both_lights_are_accepted_unless_red_and_blue_are_swapped(shared):
    for path in sorted((shared / "data/endoscopy/histology/crops").iterdir())[::7]:
        crop = read_picture(path)
        assert [find_flaw(find_view(each.copy())) for each in (crop, crop[..., ::-1])] == [None, Flaw.SWAPPED], (
            path.name
        )


def test_class_ranges_are_in_the_units_that_are_shown(adenoma):
    view = find_view(adenoma[0])
    shown, ranges = inspect_polyp(view, view.from_frame(adenoma[1]), PAPER_FILTERS, 0), class_ranges(PAPER_FILTERS)
    low, middle, high = ranges["neoplastic"].beta[0].T
    assert (low < middle).all() and (middle < high).all() and ranges["non-neoplastic"].alpha.shape == (3, 11, 3)
    assert np.abs(np.log([band.beta for band in shown.bands] / middle)).mean() < 0.7
    assert ranges["neoplastic"].gfd[0, 0, 0] < shown.descriptor[0, 0] < 1
