from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from napari_polypcad.ct.candidates.surface import SurfaceSettings
from napari_polypcad.ct.geometry.sampling import sample_points
from napari_polypcad.ct.masses import Mass
from napari_polypcad.ct.model.ranking import merge, with_masses
from napari_polypcad.ct.model.scoring import load_model
from napari_polypcad.ct.pictures.cleansing import cleansed
from napari_polypcad.ct.pipeline import Pipeline, detect
from napari_polypcad.ct.review.detections import load_detection, save_detection
from napari_polypcad.ct.scan import Scan
from napari_polypcad.ct.segmentation.lumen import segment
from napari_polypcad.ct.segmentation.volume import working_volume
from napari_polypcad.ct.settings import DEFAULTS, OperatingPoint
from napari_polypcad.ct.simulation.abdomen import demo_case, folded_tube, render_abdomen
from napari_polypcad.ct.simulation.planting import plant_polyps
from napari_polypcad.ct.smoothing import Motion, SmoothingSettings
from napari_polypcad.errors import Cancelled
from tests.ct.phantoms import FROM_SITE_MM, FROM_WALL_MM, SITE, with_lesion
from tests.scans import KNOTS, SHAPE, clean_colon, flagged, gaps_mm, small_colon


def lumen_of(scan):
    return segment(working_volume(scan))


@pytest.mark.parametrize("fluid_hu", [250.0, 600.0, 1100.0])
def test_the_lumen_holds_air_and_fluid_with_no_gutter_between(fluid_hu):
    scan, tube = clean_colon(fluid_hu=fluid_hu), folded_tube(KNOTS, SHAPE, np.random.default_rng(0))
    lumen = lumen_of(scan)
    assert lumen.materials.fluid_hu == pytest.approx(fluid_hu, rel=0.1)
    assert lumen.volume_ml == pytest.approx(tube.sum() / 1000, rel=0.04)
    inner = np.argwhere(ndimage.binary_erosion(tube == 1, iterations=2))
    assert sample_points(lumen.field, lumen.grid.to_index(scan.grid.to_lps(inner))).min() > 0.7


@pytest.mark.parametrize(("turn", "gravity"), [(0, (0, 1, 0)), (1, (0, 0, 1)), (2, (0, -1, 0)), (3, (0, 0, -1))])
def test_gravity_comes_from_the_fluid_and_overrules_the_tag(turn, gravity):
    scan = clean_colon()
    turned = Scan(np.rot90(scan.hu, turn, (1, 2)).copy(), scan.grid, tagged_gravity=(1, 0, 0))
    assert lumen_of(turned).materials.gravity == gravity


def test_a_colon_without_tagging_or_fluid_is_searched():
    for scan in (clean_colon(fluid_hu=15.0), clean_colon(fluid_share=0.0)):
        lumen = lumen_of(scan)
        assert lumen.materials.fluid_hu is None
        planted, (polyp,) = plant_polyps(scan, lumen, 1, np.random.default_rng(1), wanted=[("sessile", 9)])
        assert gaps_mm(polyp.centre_lps_mm, flagged(detect(planted))) < 3
    assert any("untagged" in note for note in lumen_of(clean_colon(fluid_hu=15.0)).notes)


@pytest.mark.parametrize("seed", range(3))
def test_each_polyp_gets_one_mark_of_its_size(seed):
    scan, polyps = small_colon(seed)
    detection = detect(scan)
    for polyp in polyps:
        (candidate,) = [
            c
            for c in detection.candidates
            if np.linalg.norm(np.subtract(c.centre_lps_mm, polyp.centre_lps_mm)) < polyp.size_mm / 2
        ]
        assert detection.is_flagged(candidate)
        assert candidate.size_mm == pytest.approx(polyp.size_mm, abs=2.3)
    assert len(flagged(detection)) <= len(polyps) + 1
    scores = [candidate.score for candidate in detection.candidates]
    assert scores == sorted(scores, reverse=True)


@pytest.mark.slow
@pytest.mark.parametrize(("radius_mm", "hu"), [(8, 0), (14, 130), (22, 40), (31, 70)])
def test_a_large_plain_lesion_gets_one_mark_of_its_size_though_the_simulator_never_made_it(radius_mm, hu):
    scan = with_lesion(FROM_SITE_MM - radius_mm, hu)
    detection = detect(scan)
    (best,) = filter(detection.is_flagged, detection.candidates)
    assert best.score > 0.8
    assert gaps_mm(best.centre_lps_mm, scan.grid.to_lps([SITE])) < radius_mm
    assert best.size_mm == pytest.approx(2 * radius_mm, rel=0.2)
    assert best.kind == ("mass" if radius_mm > 15 else "polyp")


@pytest.mark.slow
@pytest.mark.parametrize(("size_mm", "edge_mm"), [(12, 6), (12, 1), (20, 5), (44, 3)])
def test_a_flat_lesion_or_carpet_is_measured_to_its_edge(size_mm, edge_mm):
    height_mm = 2.5 * np.sin(np.pi / 2 * np.clip((size_mm / 2 - FROM_SITE_MM) / edge_mm, 0, 1))
    detection = detect(with_lesion(FROM_WALL_MM - height_mm))
    (best,) = filter(detection.is_flagged, detection.candidates)
    assert best.size_mm == pytest.approx(size_mm, rel=0.17)


def test_a_flagged_mass_comes_first_and_takes_the_place_of_the_candidates_on_it():
    polyps = detect(small_colon()[0]).candidates[:3]

    def mass_on(candidate, score):
        core = np.array([candidate.centre_lps_mm])
        return Mass(candidate.centre_lps_mm, 40.0, score, True, (1, 0, 0), np.eye(2, 3), core, core, {})

    ranked = with_masses(polyps, [mass_on(polyps[1], 0.9), mass_on(polyps[2], 0.3)])
    assert [candidate.kind for candidate in ranked] == ["mass", "polyp", "polyp", "mass"]
    assert ranked[1:3] == [polyps[0], polyps[2]]
    assert [OperatingPoint().flags(candidate.score, 40) for candidate in ranked] == [True, True, True, False]
    sure = replace(polyps[1], score=0.99)
    assert sure in with_masses([sure], [mass_on(sure, 0.6)])


@pytest.mark.parametrize(
    ("size_mm", "score", "apart_mm", "marks"),
    [
        *[(16, 0.6, 10, 1), (6, 0.6, 10, 2), (16, 0.6, 14, 2)],  # a faint mark, by its edge
        *[(16, 0.9, 3, 2), (16, 0.9, 2, 1), (24, 0.9, 10, 1)],  # a distinct polyp, by its middle
        *[(32, 0.9, 10, 2), (32, 0.9, 5, 1)],  # perhaps a second cancer
    ],
)
def test_which_candidates_beside_a_mass_keep_their_marks(size_mm, score, apart_mm, marks):
    found = detect(small_colon()[0]).candidates[0]
    polyp = replace(found, size_mm=size_mm, score=score, centre_lps_mm=(apart_mm, 0, 0))
    core = np.zeros((1, 3))
    mass = Mass((0, 0, 0), 40.0, 0.9, True, (1, 0, 0), np.eye(2, 3), core, core, {})
    assert len(with_masses([polyp], [mass])) == marks


def test_a_colon_with_no_candidate_gives_an_empty_result(tmp_path):
    z, y, x = np.indices((110, 120, 140), np.float32)
    ball = np.clip(0.5 + 34 - np.sqrt((z - 55) ** 2 + (y - 50) ** 2 + (x - 70) ** 2), 0, 1)
    detection = detect(render_abdomen(ball, np.random.default_rng(0), fluid_share=0, noise_hu=0))
    assert detection.candidates == []
    save_detection(tmp_path / "d.npz", detection)
    assert load_detection(tmp_path / "d.npz").candidates == []


def test_the_long_axis_spans_the_size_and_is_stored(tmp_path):
    save_detection(tmp_path / "d.npz", detect(small_colon()[0]))
    best = load_detection(tmp_path / "d.npz").candidates[0]
    first, second = best.long_axis_lps_mm
    assert np.linalg.norm(first - second) == pytest.approx(best.size_mm)
    np.testing.assert_allclose((first + second) / 2, best.centre_lps_mm)
    assert best.kind == "polyp"


def test_invented_texture_without_a_shape_is_not_found():
    scan = clean_colon()
    planted, decoys = plant_polyps(scan, lumen_of(scan), 0, np.random.default_rng(0), decoys=4)
    shams = [decoy.centre_lps_mm for decoy in decoys if decoy.kind == "sham"]
    assert len(shams) >= 2
    assert gaps_mm(shams, flagged(detect(planted))).min() > 6


def test_the_papers_model_ranks_polyps_near_the_top():
    scan, polyps = small_colon()
    top = [c.centre_lps_mm for c in detect(scan, model=load_model("paper")).candidates[:6]]
    assert gaps_mm([polyp.centre_lps_mm for polyp in polyps], top).max() < 4


def test_only_the_stages_after_a_change_rerun():
    pipeline = Pipeline(small_colon()[0])
    assert {"segment", "smooth", "mesh", "describe", "rank", "centreline"} <= set(pipeline.run().seconds)
    assert not pipeline.run(replace(DEFAULTS, operating_point=OperatingPoint(0.9))).seconds
    assert set(pipeline.run(replace(DEFAULTS, surface=SurfaceSettings(0.6))).seconds) == {"mesh", "describe", "rank"}
    assert "segment" not in pipeline.run(replace(DEFAULTS, smoothing=SmoothingSettings(Motion.AFFINE))).seconds


@pytest.mark.parametrize("stage", ["Segmenting", "Smoothing", "Meshing", "Finding candidates"])
def test_a_cancelled_run_leaves_the_pipeline_sound(stage):
    def cancel(name, fraction):
        if name == stage and fraction > 0:
            raise Cancelled

    pipeline = Pipeline(small_colon()[0])
    with pytest.raises(Cancelled):
        pipeline.run(progress=cancel)
    np.testing.assert_array_equal(flagged(pipeline.run()), flagged(detect(small_colon()[0])))


def test_cleansing_empties_the_fluid_and_keeps_the_polyps():
    scan, polyps = small_colon()
    hu = cleansed(scan, detect(scan).wall).hu
    assert np.mean(hu[:, :82][scan.hu[:, :82] > 500] < -500) > 0.97
    centres = scan.grid.to_index([polyp.centre_lps_mm for polyp in polyps])
    assert sample_points(hu, centres).min() > -100
    np.testing.assert_array_equal(hu[:, 88:], scan.hu[:, 88:])


@pytest.mark.slow
def test_the_demo_abdomen_shows_the_colon_alone_and_its_polyps():
    scan, polyps = demo_case()
    detection = detect(scan)
    wall = detection.wall
    for organ in ([395, 160, 110], [345, 86, 200], [200, 5, 5], [229, 195, 180]):  # lung, stomach, outside, spine
        assert sample_points(wall.field, wall.grid.to_index(scan.grid.to_lps(organ))) < 0.1
    assert (
        gaps_mm([p.centre_lps_mm for p in polyps if p.size_mm >= 6 and p.kind != "flat"], flagged(detection)).max() < 4
    )
    assert not detection.centreline.doubts


@pytest.mark.parametrize(("logit", "gap_mm", "marks"), [(1.0, 2, 1), (5.0, 2, 2), (1.0, 6, 2)])
def test_only_a_faint_outline_right_beside_a_large_lesion_is_part_of_it(logit, gap_mm, marks):
    centres, sizes = np.array([(0, 0, 0), (10 + gap_mm + 4.0, 0, 0)]), np.array([20.0, 8.0])
    assert len(merge(centres, sizes, np.array([6.0, logit]))[0]) == marks
