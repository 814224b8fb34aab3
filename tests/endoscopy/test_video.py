import json
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage
from skimage import data

from napari_polypcad.endoscopy.analysis import Models
from napari_polypcad.endoscopy.batch import Batch
from napari_polypcad.endoscopy.clips import Clip, Video
from napari_polypcad.endoscopy.networks import Outliner
from napari_polypcad.endoscopy.outlining.outlines import Outline
from napari_polypcad.endoscopy.outlining.quality import Flaw
from napari_polypcad.endoscopy.review import searches
from napari_polypcad.endoscopy.sources.generated import generate_clip, generate_frame, write_video
from napari_polypcad.endoscopy.video import analyse_clip, classify_views, follow_polyp
from napari_polypcad.endoscopy.video.camera import Camera, Pose, thumbnail
from napari_polypcad.endoscopy.video.tracking import Look, Sighting, Tracker
from napari_polypcad.endoscopy.view.field import find_view, resize, resize_mask
from napari_polypcad.endoscopy.view.region import Region, overlap
from napari_polypcad.errors import Cancelled


class Shots(Clip):
    """Frames at five a second, each with the outline that `Knowing` gives it."""

    path, fingerprint = Path("shots"), "shots"

    def __init__(self, shots):
        self.shots = shots

    @property
    def seconds(self):
        return np.arange(len(self.shots)) / 5

    @property
    def promised_frames(self):
        return len(self.shots)

    def frames(self, start=0, every=1):
        for index in range(start, len(self.shots), every):
            yield index, self.shots[index][0]


@dataclass(frozen=True)
class Knowing(Models):
    """Outlines as the test says, so that the following is tested and not the network."""

    masks: dict = field(default_factory=dict)
    careful_confidence: float = 0.99
    name = "knowing"

    def outlines(self, view, *, thorough=True):
        mask = self.masks.get(view.rgb.tobytes())
        confidence = self.careful_confidence if thorough else 0.9
        return [] if mask is None or not mask.any() else [Outline(view.from_frame(mask), confidence)]


def knowing(shots, **more):
    masks = {find_view(frame).rgb.tobytes(): mask for frame, mask in shots}
    return Knowing(outliner=Outliner("careful", "quick"), masks=masks, **more)


def search(shots, **more):
    return analyse_clip(Shots(shots), models=knowing(shots, **more))


def shot(scene, shift=0, zoom=1.0):
    """The middle of a generated frame, moved to the right and enlarged."""
    half = np.rint(np.array([170, 200]) / zoom).astype(int)
    place = np.s_[240 - half[0] : 240 + half[0], 320 - shift - half[1] : 320 - shift + half[1]]
    return resize(scene[0][place].copy(), (340, 400)), resize_mask(scene[1][place], (340, 400))


def pan(scene, first=0, zoom=1.0):
    return [shot(scene, first + 4 * step, zoom) for step in range(4)]


DARK = (np.full((340, 400, 3), 9, np.uint8), None)


def frames_of(analysis):
    return [[seen.index for seen in track.sightings] for track in analysis.tracks]


def test_a_lesion_stays_one_through_blur_absence_zoom_and_another_light(adenoma):
    blurred = [(ndimage.gaussian_filter(frame, (6, 6, 0)), None) for frame, _ in pan(adenoma, 14)[:2]]
    relit = [((frame * [0.65, 0.85, 0.85]).astype(np.uint8), mask) for frame, mask in pan(adenoma, -8, 1.15)]
    analysis = search([*pan(adenoma), *blurred, *pan(adenoma, 22), *[DARK] * 15, *relit])
    assert frames_of(analysis) == [[0, 1, 2, 3, 6, 7, 8, 9, 25, 26, 27, 28]]
    assert analysis.tracks[0].prediction.label == "neoplastic"


@pytest.mark.parametrize("between", [0, 5])
def test_spliced_polyps_stay_apart_even_at_one_place(adenoma, hyperplastic, between):
    apart = np.subtract(*(ndimage.center_of_mass(mask) for _, mask in (adenoma, hyperplastic))).astype(int)
    other = [np.roll(part, apart, (0, 1)) for part in hyperplastic]
    analysis = search([*pan(adenoma), *[DARK] * between, *pan(other)])
    assert [len(frames) for frames in frames_of(analysis)] == [4, 4]


@pytest.mark.slow
def test_spliced_real_lesions_stay_apart_and_each_is_known_again(shared):
    def views(name, first):
        frames = Video(shared / f"data/endoscopy/histology/videos/{name}_WL.mp4").frames(first, 2)
        return [(frame, None) for _, frame in islice(frames, 3)]

    shots = [*views("adenoma_05", 0), *views("adenoma_11", 0), *[DARK] * 5, *views("adenoma_05", 75)]
    tracks = frames_of(analyse_clip(Shots(shots)))
    assert tracks[:2] == [[0, 1, 2, 11, 12, 13], [3, 4, 5]]


def test_a_stopped_search_keeps_its_polyps_and_goes_on_to_the_same_result(adenoma, hyperplastic):
    # The second polyp comes back after the search has passed ten seconds, and must not be cut in two.
    shots = [*pan(adenoma), *[DARK] * 40, *pan(hyperplastic), *[DARK] * 10, *pan(hyperplastic), *[DARK] * 60]
    shots += pan(adenoma)
    clip, models, shown, shares = Shots(shots), knowing(shots), [], []

    def stop_once_shown(stage, share):
        if shown:
            raise Cancelled

    with pytest.raises(Cancelled):
        searches.search(Batch(), clip, models, stop_once_shown, shown.append)
    kept = searches.recall(Batch(), clip, models)
    assert not kept.done and "Only the first" in kept.notes[0] and kept.so_far == shown[0].so_far
    assert [(lesion.number, lesion.span) for lesion in kept.lesions] == [(1, (0, 3)), (2, (44, 61))]

    resumed = searches.search(Batch(), clip, models, lambda stage, share: shares.append(share))
    unbroken = analyse_clip(clip, models=models)
    assert round(min(shares) * len(shots)) == len(kept.so_far) > 61
    assert [sorted(lesion.outlines) for lesion in resumed.lesions] == frames_of(unbroken) and len(unbroken.tracks) == 3
    assert list(resumed.predictions.values()) == [track.prediction for track in unbroken.tracks]
    assert resumed.notes == unbroken.notes and searches.recall(Batch(), clip, models).done


def test_a_glimpse_and_a_mark_that_fails_the_second_look_get_no_class(adenoma):
    unmarked = [(frame, None) for frame, _ in pan(adenoma, 8)]
    (glimpse,) = search([*pan(adenoma)[:2], *unmarked]).tracks
    (doubted,) = search(pan(adenoma), careful_confidence=0.55).tracks
    assert (glimpse.brief, glimpse.prediction, doubted.brief, doubted.doubtful, doubted.prediction) == (
        True, None, False, True, None,
    )  # fmt: skip


def test_a_leaked_outline_is_never_the_best_view(hyperplastic):
    shots = [(ndimage.gaussian_filter(frame, (0.8, 0.8, 0)), mask) for frame, mask in pan(hyperplastic)]
    sharp, mask = shot(hyperplastic, 6)
    shots.insert(2, (sharp, ndimage.binary_dilation(mask, iterations=22)))
    (track,) = search(shots).tracks
    assert len(track.sightings) == 5 and 2 not in track.best_views


def test_other_pictures_in_a_clip_are_skipped(adenoma):
    photo = resize(data.coffee(), (340, 400)), shot(adenoma)[1]
    analysis = search([*pan(adenoma)[:2], photo, photo, *pan(adenoma, 8)[:2]])
    assert list(analysis.flaws.values()) == [None, None, Flaw.FOREIGN, Flaw.FOREIGN, None, None]
    assert frames_of(analysis) == [[0, 1, 4, 5]]


def test_the_camera_is_followed_until_a_cut(adenoma):
    camera, bare = Camera(), generate_frame(10, neoplastic=None)
    views = [find_view(frame) for frame, _ in (shot(adenoma, -20), shot(adenoma, 20), shot(bare))]
    first, moved, cut = (camera.see(thumbnail(view), view.box) for view in views)
    assert first.scene == moved.scene != cut.scene and moved.offset == pytest.approx(40, abs=7)


def test_two_polyps_keep_their_trails_when_the_camera_jumps():
    tracker = Tracker()
    for index, left in ((0, 0), (1, 10), (2, 200), (9, 400)):
        boxes = [(top, left, top + 40, left + 40) for top in (0, 60)][:: (-1) ** index]
        tracker.follow(
            [Look(Sighting(index, index / 25, Region(box, b"")), None, None) for box in boxes], Pose(0, left)
        )
    assert [[seen.box[0] for seen in trail.sightings] for trail in tracker.close(2, Pose())] == [[0] * 4, [60] * 4]


def test_a_drawn_outline_is_followed_where_the_network_sees_nothing(hyperplastic):
    shots = [DARK, *pan(hyperplastic, -10), *pan(hyperplastic, 10, 1.04), *[DARK] * 4, shot(hyperplastic)]
    sightings = follow_polyp(clip := Shots(shots), 3, Region.of(shots[3][1]), Knowing())
    assert [seen.index for seen in sightings] == list(range(1, 9))
    assert min(overlap(seen.box, Region.of(shots[seen.index][1]).box) for seen in sightings) > 0.75
    views = {seen.index: seen.region for seen in sightings[:2]}
    alone = [classify_views(clip, {index: region}, Models()).p_neoplastic for index, region in views.items()]
    assert min(alone) <= classify_views(clip, views | {0: views[1]}, Models()).p_neoplastic <= max(alone)
    assert classify_views(clip, {0: views[1]}, Models()) is None


def test_a_region_is_its_mask_and_is_cut_to_the_frame(adenoma):
    assert np.array_equal(Region.of(adenoma[1]).mask(adenoma[1].shape), adenoma[1])
    assert Region.placed(np.ones((5, 5), bool), (-2, 8), (10, 10)).box == (0, 8, 3, 10)
    assert Region.placed(np.ones((5, 5), bool), (12, 0), (10, 10)) is None


@pytest.mark.slow
def test_a_clip_gives_one_class_a_polyp(clip_path):
    analysis = analyse_clip(Video(clip_path))
    first, second = (track for track in analysis.tracks if not track.brief)
    assert [seen.index for seen in first.sightings] == list(range(12))
    assert [seen.index for seen in second.sightings] == list(range(42, 54))
    assert first.prediction.p_neoplastic > 0.75 > second.prediction.p_neoplastic
    assert analysis.notes == ("30 of 54 frames were skipped: each is too dark.",)


@pytest.mark.slow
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


@pytest.mark.slow
@pytest.mark.parametrize("every", [1, 2])
def test_the_real_clip_has_its_polyp_followed(shared, every):
    boxes = json.loads((shared / "data/endoscopy/clip_boxes.json").read_text())["frames"]
    tracks = analyse_clip(Video(shared / "data/endoscopy/clip.mp4"), every=every).tracks

    def on_a_polyp(seen):
        corners = (box["bbox"] for box in boxes[seen.index])
        return any(x0 < seen.centre.real < x1 and y0 < seen.centre.imag < y1 for x0, y0, x1, y1 in corners)

    most, *others = sorted((sum(map(on_a_polyp, track.sightings)) for track in tracks), reverse=True)
    assert most >= 10 and sum(others) <= 2
