"""Curvature, smoothing, meshes, patches and texture against closed forms."""

import numpy as np
import pytest
import trimesh
from scipy import ndimage
from scipy.stats import entropy as relative_entropy
from skimage.feature import graycomatrix, graycoprops
from skimage.measure import marching_cubes

from napari_polypcad.ct.candidates.outline import diameters, heights, long_axes, trace_outlines
from napari_polypcad.ct.candidates.patches import adaptive_patch, histogram_distances
from napari_polypcad.ct.candidates.texture import TEXTURE_FEATURES, differential_texture, haralick
from napari_polypcad.ct.geometry.curvature import shape_at
from napari_polypcad.ct.geometry.mesh import extract_mesh, vertex_graph
from napari_polypcad.ct.geometry.sampling import blur, sample_points, sample_rays
from napari_polypcad.ct.smoothing import TIME_STEP, Motion, SmoothingSettings, smooth

Z, Y, X = np.indices((61, 61, 61)) - 30.2
FROM_CENTRE, FROM_AXIS = np.sqrt(X**2 + Y**2 + Z**2), np.hypot(X, Y)
SEEN = np.ones(X.shape, bool)


def field_of(distance_into_lumen, width=2.5):
    return np.clip(0.5 + distance_into_lumen / (2 * width), 0, 1).astype(np.float32)


def mean_radius(field, level=0.6):
    return np.linalg.norm(extract_mesh(field, SEEN, level).vertices - 30.2, axis=1).mean()


@pytest.mark.parametrize(
    ("distance", "index", "curvedness"),
    [
        (FROM_CENTRE - 8, -1, 1 / 8),
        (FROM_AXIS - 8, -0.5, 1 / 8 / 2**0.5),
        (8 - FROM_AXIS, 0.5, 1 / 8 / 2**0.5),
        (8 - FROM_CENTRE, 1, 1 / 8),
    ],
    ids=["polyp", "fold", "wall", "pit"],
)
@pytest.mark.parametrize("scale_mm", [1, 2])
def test_shape_index_and_curvedness(distance, index, curvedness, scale_mm):
    field = field_of(distance)
    found_index, found_curvedness = shape_at(field, extract_mesh(field, SEEN, 0.5).vertices, scale_mm)
    assert np.median(found_index) == pytest.approx(index, abs=0.06)
    assert np.median(found_curvedness) == pytest.approx(curvedness, rel=0.07)


@pytest.mark.parametrize(
    ("motion", "power"), [(Motion.MEAN_CURVATURE, 1), (Motion.MIN_CURVATURE, 1), (Motion.AFFINE, 0.5)]
)
def test_a_sphere_shrinks_as_its_closed_form_says(motion, power):
    field, steps = field_of(FROM_CENTRE - 5), 20
    before, after = mean_radius(field), mean_radius(smooth(field, SmoothingSettings(motion, steps)))
    expected = (before ** (1 + power) - (1 + power) * steps * TIME_STEP) ** (1 / (1 + power))
    assert before - after == pytest.approx(before - expected, rel=0.15)


def test_the_papers_motion_follows_the_five_fourths_law_and_spares_polyps():
    pit, polyp = field_of(6 - FROM_CENTRE), field_of(FROM_CENTRE - 6)
    for field, index in ((pit, 1), (polyp, -1)):
        g = np.arctan(10 * (index + 0.75)) / np.pi + 0.5
        before = mean_radius(field)
        expected = (before**1.25 - 1.25 * g * 15 * TIME_STEP) ** 0.8
        assert before - mean_radius(smooth(field)) == pytest.approx(before - expected, rel=0.15, abs=0.03)
    assert mean_radius(polyp) - mean_radius(smooth(polyp)) < 0.25 * (mean_radius(pit) - mean_radius(smooth(pit)))


def test_the_papers_motion_leaves_a_tube_alone():
    tube = field_of(10 - FROM_AXIS)
    np.testing.assert_allclose(smooth(tube), tube, atol=0.01)


def test_the_mesh_is_closed_and_has_the_right_area():
    mesh = extract_mesh(field_of(25 - FROM_CENTRE), SEEN, 0.5)
    solid = trimesh.Trimesh(mesh.vertices[:, ::-1], mesh.faces, process=False)
    assert solid.is_watertight
    assert solid.volume == pytest.approx(4 / 3 * np.pi * 25**3, rel=0.01)
    assert vertex_graph(mesh).areas.sum() == pytest.approx(4 * np.pi * 25**2, rel=0.01)


def test_a_patch_covers_the_cap_and_its_ring_has_the_same_area():
    field = field_of(np.minimum(Z, FROM_CENTRE - 6), 1)
    mesh = extract_mesh(field, SEEN, 0.5)
    graph = vertex_graph(mesh)
    index, _ = shape_at(field, mesh.vertices, 1)
    taken = np.zeros(len(index), bool)
    patch = adaptive_patch(int(mesh.vertices[:, 0].argmax()), np.linspace(-0.8, -0.5, 7), 20, index, graph, taken)
    area = graph[1][patch.vertex_ids].sum()
    assert 0.5 < area / (2 * np.pi * 6**2) < 1
    assert graph[1][patch.ring_ids].sum() == pytest.approx(area, rel=0.02)
    assert not set(patch.vertex_ids) & set(patch.ring_ids)
    assert patch.features[0] > 1.8
    assert not taken.any()


def test_histogram_distances():
    p, q = np.array([0.5, 0.5, 0]), np.array([0, 0.5, 0.5])
    assert histogram_distances(p, p) == (0, 0)
    assert histogram_distances(p, q) == pytest.approx(histogram_distances(q, p))
    assert histogram_distances(p, q)[0] == 1


def test_kl_is_the_symmetric_divergence_of_the_histograms_with_a_floor():
    p, q = np.random.default_rng(0).dirichlet(np.full(16, 0.2), 2)
    expected = relative_entropy(p + 0.005, q + 0.005) + relative_entropy(q + 0.005, p + 0.005)
    assert histogram_distances(p, q)[1] == pytest.approx(expected)
    assert np.isfinite(histogram_distances(np.eye(16)[0], np.eye(16)[9])[1])


def test_differential_texture_compares_the_tissue_under_a_patch_with_the_shell_around_it():
    field, point = field_of(Z, 0.5), np.array([[30.2, 30.2, 30.2]], np.float32)
    is_tissue = field < 0.35
    wall = np.where(is_tissue, np.random.default_rng(0).normal(50, 60, X.shape), -1000).astype(np.int16)
    with_core = np.where(is_tissue & (FROM_CENTRE <= 3), wall + 400, wall).astype(np.int16)
    inner, shell = (
        haralick(with_core, (is_tissue & region).astype(np.uint8), 1)[0]
        for region in (FROM_CENTRE <= 3, (FROM_CENTRE > 3) & (FROM_CENTRE <= 5))
    )
    features = differential_texture(with_core, field, point)
    np.testing.assert_allclose(features, [*(inner - shell), *inner], atol=1e-6)
    mean_hu = TEXTURE_FEATURES.index("mean_hu_difference")
    assert features[mean_hu] == pytest.approx(400, abs=25)
    assert abs(differential_texture(wall, field, point)[mean_hu]) < 40


def test_an_outline_finds_the_middle_and_long_axis_of_an_oblong_polyp():
    polyp = (np.sqrt((X / 9) ** 2 + (Y / 6) ** 2 + (Z / 6) ** 2) - 1) * 6
    off_centre = np.array([[35.6, 31.2, 33.2]])
    outlines = trace_outlines(field_of(np.minimum(Z, polyp), 1), 0.5, off_centre, np.array([2.0]), np.array([False]))
    np.testing.assert_allclose(outlines.tops[0], [36.2, 30.2, 30.2], atol=0.7)
    np.testing.assert_allclose(np.ravel(diameters(outlines)), [18, 12], rtol=0.1)
    assert heights(outlines)[0] == pytest.approx(6, abs=1)
    assert abs(long_axes(outlines)[0, 2]) > 0.98


def test_the_mesh_is_scikit_images_on_a_random_field():
    field = ndimage.gaussian_filter(np.random.default_rng(0).random((20, 21, 22), np.float32), 0.7)
    mesh = extract_mesh(field, np.ones(field.shape, bool), 0.5)
    vertices, faces, _, _ = marching_cubes(field, 0.5, method="lorensen")
    assert (len(mesh.vertices), len(mesh.faces)) == (len(vertices), len(faces))
    own, theirs = (trimesh.Trimesh(*each, process=False) for each in ((mesh.vertices, mesh.faces), (vertices, faces)))
    assert own.area == pytest.approx(theirs.area, rel=1e-5)


def test_haralick_agrees_with_scikit_image_on_a_slice():
    levels = np.random.default_rng(0).integers(0, 16, (20, 20), np.uint8)
    hu = (levels[None] * np.int16(50) - 400).astype(np.int16)
    entropy, energy, contrast, _, _, mean_hu = haralick(hu, np.ones(hu.shape, np.uint8), 1)[0]
    matrix = graycomatrix(levels, [1], [0, np.pi / 2, np.pi / 4], 16, symmetric=True, normed=True)
    expected = [graycoprops(matrix, name).mean() for name in ("entropy", "ASM", "contrast")]
    np.testing.assert_allclose([entropy, energy, contrast, mean_hu], [*expected, hu.mean()], rtol=1e-6)


def test_sampling_agrees_with_scipy():
    rng = np.random.default_rng(0)
    volume, points = rng.random((20, 21, 22), np.float32), rng.uniform(0, 18.9, (100, 3))
    np.testing.assert_allclose(
        sample_points(volume, points), ndimage.map_coordinates(volume, points.T, order=1), atol=1e-5
    )
    rays = sample_rays(volume, points[:50], (points[50:] - points[:50])[:, None], np.array([0, 1]))
    np.testing.assert_allclose(rays[:, 0].T.ravel(), sample_points(volume, points), atol=1e-5)
    volume[:15, 3:] = 0
    expected = ndimage.gaussian_filter(volume, 2, mode="nearest", truncate=3)[::2, ::2, ::2]
    np.testing.assert_allclose(blur(volume, 2, step=2), expected, atol=1e-5)
