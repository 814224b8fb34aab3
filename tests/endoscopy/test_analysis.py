import json

import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy import ndimage
from skimage import data

from napari_polypcad.endoscopy.analysis import NO_POLYP, Models, analyse_frame
from napari_polypcad.endoscopy.classifier import label_of, load_model
from napari_polypcad.endoscopy.clips import Video
from napari_polypcad.endoscopy.features.blocks import texture_features
from napari_polypcad.endoscopy.features.inspection import inspect_polyp
from napari_polypcad.endoscopy.networks import OUTLINE_KIND, SHIPPED_APPEARANCE, SHIPPED_OUTLINER, load_network
from napari_polypcad.endoscopy.nsct import PAPER_FILTERS
from napari_polypcad.endoscopy.outlining.quality import Flaw
from napari_polypcad.endoscopy.pictures import read_picture
from napari_polypcad.endoscopy.sources.generated import generate_clip, generate_frame, write_video
from napari_polypcad.endoscopy.video.search import analyse_clip
from napari_polypcad.endoscopy.video.tracking import Sighting, Tracker
from napari_polypcad.endoscopy.view.crop import cut_crop
from napari_polypcad.endoscopy.view.field import bounding_box, find_view, resize, resize_mask
from napari_polypcad.endoscopy.view.region import Region
from napari_polypcad.errors import Cancelled, InputError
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


def test_a_clip_gives_one_class_a_polyp(clip_path):
    analysis = analyse_clip(Video(clip_path))
    first, second = (track for track in analysis.tracks if not track.brief)
    assert [seen.index for seen in first.sightings] == list(range(12))
    assert [seen.index for seen in second.sightings] == list(range(42, 54))
    assert first.prediction.p_neoplastic > 0.75 > second.prediction.p_neoplastic
    assert analysis.notes == ("30 of 54 frames were skipped: each is too dark.",)


def test_the_sharpest_view_is_the_best_and_a_cut_clip_says_so(tmp_path):
    frames = list(generate_clip(0, 24))[:10]
    frames = [frame if at == 3 else ndimage.gaussian_filter(frame, (1, 1, 0)) for at, frame in enumerate(frames)]
    write_video(path := tmp_path / "a.avi", frames, g="1", qmax="2")
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    analysis = analyse_clip(Video(path))
    assert analysis.tracks[0].best_views[0] == 3
    assert "damaged or missing" in analysis.notes[0]


def test_a_search_can_be_cancelled(clip_path):
    def stop(stage, fraction):
        raise Cancelled

    with pytest.raises(Cancelled):
        analyse_clip(Video(clip_path), progress=stop)


def test_the_real_clip_has_its_polyp_followed(shared):
    boxes = json.loads((shared / "data/endoscopy/clip_boxes.json").read_text())["frames"]
    longest = max(
        analyse_clip(Video(shared / "data/endoscopy/clip.mp4")).tracks, key=lambda track: len(track.sightings)
    )
    inside = [
        any(
            x0 < seen.centre.real < x1 and y0 < seen.centre.imag < y1
            for x0, y0, x1, y1 in (b["bbox"] for b in boxes[seen.index])
        )
        for seen in longest.sightings
    ]
    assert all(inside) and len(inside) >= 15


def test_two_polyps_keep_their_trails_through_a_gap():
    tracker = Tracker()
    for index in (0, 1, 2, 3, 10, 11):
        boxes = [(top, 10 * index, top + 40, 10 * index + 40) for top in (0, 60)][:: (-1) ** index]
        tracker.follow([Sighting(index, index / 25, Region(box, b"")) for box in boxes])
    tracker.follow([Sighting(12, 12 / 25, Region((400, 400, 440, 440), b""))])
    assert [[seen.box[0] for seen in trail.sightings] for trail in tracker.close_before(2)] == [
        [0] * 6,
        [60] * 6,
        [400],
    ]


def test_a_false_mark_does_not_join_a_large_polyp_to_a_small_one():
    tracker = Tracker()
    for index, side in ((0, 140), (1, 140), (2, 140), (15, 80), (30, 50)):
        tracker.follow([Sighting(index, index / 25, Region((0, 0, side, side), b""))])
    assert [trail.sightings[0].index for trail in tracker.open] == [0, 30]
