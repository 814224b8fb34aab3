"""Find every bump on the wall and describe it. One lesion may give several; ranking merges them."""

from dataclasses import dataclass

import numpy as np

from napari_polypcad.ct.candidates.lesion_features import Columns, body_features, outline_features
from napari_polypcad.ct.candidates.outline import (
    CLOSED,
    FALL,
    RISE,
    Outlines,
    diameters,
    heights,
    long_axes,
    retrace,
    trace_outlines,
)
from napari_polypcad.ct.candidates.patches import (
    GEOMETRIC_FEATURES,
    LEVEL_COUNT,
    Patch,
    adaptive_patch,
    faint_minima,
    find_seeds,
)
from napari_polypcad.ct.candidates.profiles import PROFILES, wall_profiles
from napari_polypcad.ct.candidates.surface import Surface
from napari_polypcad.ct.candidates.texture import ABSOLUTE_TEXTURE_FEATURES, TEXTURE_FEATURES, differential_texture
from napari_polypcad.ct.segmentation.lumen import HALF_HEIGHT, Lumen
from napari_polypcad.parallel.compiled import in_threads
from napari_polypcad.progress import Progress, silent

PAPER_FEATURES = GEOMETRIC_FEATURES + TEXTURE_FEATURES
_MIN_CURVEDNESS_PER_MM = 0.015
_MIN_SEED_MM2 = 1.5
_MIN_RISE = 0.17
_MIN_RIM_BEND = 0.05
_BLUR_MM = 2.6  # what the scanner and the working grid add to a diameter, in quadrature
_STAGE = "Detecting"


@dataclass(frozen=True)
class CandidateSettings:
    shape_index_range: tuple[float, float] = (-0.8, -0.5)
    """The tightest and loosest of the seven level sets that are tried as a patch."""


@dataclass(frozen=True, eq=False)
class CandidateTable:
    """One row a bump; positions are indices into the lumen's arrays."""

    centres: np.ndarray
    tops: np.ndarray
    axes: np.ndarray
    long_axes: np.ndarray
    sizes_mm: np.ndarray
    patches: list[Patch]
    features: Columns


def _seeds(surface: Surface, levels: np.ndarray, graph: tuple[np.ndarray, ...]) -> tuple[np.ndarray, ...]:
    """Vertices to start from, the index of the scale that found each, and the scale at which to outline it."""
    seeds = []
    for n, scale_mm in enumerate(surface.scales_mm):
        index, curvedness = surface.shape_index[n], surface.curvedness[n]
        caps = find_seeds(index, curvedness, levels[0], _MIN_CURVEDNESS_PER_MM, _MIN_SEED_MM2, *graph)
        rims = faint_minima(index, curvedness, levels[0], levels[-1], _MIN_RIM_BEND / scale_mm, *graph[2:])
        # The low edge of a flat polyp is lost at a coarse scale.
        seeds += [(seed, n, scale_mm) for seed in caps] + [(seed, n, max(1.0, 0.55 * scale_mm)) for seed in rims]
    table = np.reshape(seeds, (-1, 3))
    return table[:, 0].astype(int), table[:, 1].astype(int), table[:, 2].astype(float)


def _stands_out(outlines: Outlines) -> np.ndarray:
    rise, fall = outlines.spokes[..., RISE], outlines.spokes[..., FALL]
    descends = (np.median(rise, axis=1) > _MIN_RISE) & (np.quantile(rise, 0.25, axis=1) > _MIN_RISE / 2)
    return (
        descends & (outlines.spokes[..., CLOSED].mean(axis=1) > 0.6) & (np.maximum(fall, rise - 1).mean(axis=1) > 0.1)
    )


def find_candidates(
    lumen: Lumen, field: np.ndarray, surface: Surface, settings: CandidateSettings, progress: Progress = silent
) -> CandidateTable:
    """`field` is the smoothed field from which `surface` was taken."""
    progress(_STAGE, 0.0)
    mesh = graph = surface.graph
    levels = np.linspace(*settings.shape_index_range, LEVEL_COUNT)
    seeds, scale_ids, scales_mm = _seeds(surface, levels, graph)

    progress(_STAGE, 0.1)
    outlines = trace_outlines(field, surface.iso_level, mesh.vertices[seeds], scales_mm)
    top_voxels = np.clip(np.rint(outlines.tops).astype(int), 0, np.array(field.shape) - 1)
    rows = np.flatnonzero(_stands_out(outlines) & lumen.seen[tuple(top_voxels.T)])
    # Seeds that led to the same outline are one bump.
    same = np.column_stack(
        [np.rint(scales_mm), np.rint(outlines.tops / 2), np.rint(3 * np.log(diameters(outlines)[0]))]
    )
    rows = rows[np.sort(np.unique(same[rows], axis=0, return_index=True)[1])]
    if not len(rows):
        nowhere = np.empty((0, 3))
        return CandidateTable(nowhere, nowhere, nowhere, nowhere, np.empty(0), [], {})
    seeds, scale_ids, scales_mm, outlines = seeds[rows], scale_ids[rows], scales_mm[rows], outlines.take(rows)
    # The iso-surface lies inside the lumen and smoothing has moved it, so sizes come from the CT values.
    measured = retrace(outlines, lumen.field, HALF_HEIGHT, scales_mm)
    blurred_mm = diameters(measured)[0]
    sizes_mm = np.sqrt(np.maximum(blurred_mm**2 - _BLUR_MM**2, blurred_mm**2 / 4))

    def describe(start: int, stop: int) -> list[tuple[Patch, np.ndarray]]:
        progress(_STAGE, 0.4 + 0.5 * start / max(len(seeds), 1))
        taken = np.zeros(len(mesh.vertices), bool)
        described = []
        for n in range(start, stop):
            patch = adaptive_patch(
                seeds[n], levels, 2 + 0.6 * sizes_mm[n], surface.shape_index[scale_ids[n]], graph, taken
            )
            described.append((patch, differential_texture(lumen.hu, lumen.field, mesh.vertices[patch.vertex_ids])))
        return described

    described = [item for part in in_threads(describe, len(seeds)) for item in part]
    names = PAPER_FEATURES + ABSOLUTE_TEXTURE_FEATURES
    table = np.reshape([[*patch.features, *texture] for patch, texture in described], (-1, len(names)))
    features = {
        **dict(zip(names, table.T, strict=True)),
        **outline_features(outlines),
        **body_features(outlines, lumen, field, surface.iso_level),
        PROFILES: wall_profiles(outlines, field, surface.iso_level, lumen.hu),
        "log_scale": np.log(scales_mm),
        "seed_shape_index": surface.shape_index[scale_ids, seeds],
        "seed_offset": np.minimum(np.linalg.norm(outlines.tops - mesh.vertices[seeds], axis=1) / sizes_mm, 1),
        "size_stability": np.minimum(np.abs(np.log(blurred_mm / diameters(outlines)[0])), 0.7),
        "curvedness_by_size": np.log(surface.curvedness[scale_ids, seeds] * sizes_mm + 0.05),
        "shape_index_fine": surface.shape_index[0, seeds],
        "shape_index_middle": surface.shape_index[len(surface.scales_mm) // 2, seeds],
        "shape_index_coarse": surface.shape_index[-1, seeds],
    }
    centres = measured.tops - measured.axes * np.minimum(0.75 * heights(measured), sizes_mm / 2)[:, None]
    return CandidateTable(
        centres,
        measured.tops,
        measured.axes,
        long_axes(measured),
        sizes_mm,
        [patch for patch, _ in described],
        features,
    )
