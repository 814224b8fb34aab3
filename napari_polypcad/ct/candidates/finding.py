"""Find every place on the wall that might be a lesion, and compute its features.

A lesion is usually outlined several times, from different seeds and at different scales. Ranking merges those rows.
"""

from dataclasses import dataclass

import numpy as np

from napari_polypcad.ct.candidates.lesion_features import (
    Columns,
    body_features,
    edge_features,
    outline_features,
    raggedness,
)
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
from napari_polypcad.ct.candidates.patches import GEOMETRIC_FEATURES, LEVEL_COUNT, Patch, adaptive_patch
from napari_polypcad.ct.candidates.plaques import PLAQUE_FEATURES, find_plaques
from napari_polypcad.ct.candidates.profiles import PROFILES, wall_profiles
from napari_polypcad.ct.candidates.seeds import Seeds, nearest_vertices, shape_seeds
from napari_polypcad.ct.candidates.surface import Surface
from napari_polypcad.ct.candidates.texture import ABSOLUTE_TEXTURE_FEATURES, TEXTURE_FEATURES, differential_texture
from napari_polypcad.ct.segmentation.lumen import HALF_HEIGHT, Lumen
from napari_polypcad.parallel.compiled import in_threads
from napari_polypcad.progress import Progress, silent

PAPER_FEATURES = GEOMETRIC_FEATURES + TEXTURE_FEATURES
IS_PLAQUE = "is_plaque"
"""The feature that is 1 where a row's extent comes from the wall's thickness, and 0 where it comes from its shape."""
# What an outline needs in order to stand out, in radians and shares of its spokes; chosen on planted polyps.
_MIN_RISE, _MIN_FALL, _MIN_CLOSED_SHARE = 0.17, 0.1, 0.6
_MAX_SCATTER, _MAX_JUMPS = 0.35, 0.36  # half of all outlines are more ragged, but 1 in 400 of the polyps' best
_PLAQUE_FROM_MM = 7.0  # a smaller one is only a seed for an outline
_BLUR_MM = 2.6  # what the scanner and the working grid add to a diameter, in quadrature
_CENTRE_DEPTH = 0.75  # of the height, below the top
_PATCH_REACH_MM, _PATCH_REACH_BY_SIZE = 2.0, 0.6
_STAGE = "Finding candidates"


@dataclass(frozen=True)
class CandidateSettings:
    """How candidates are found on the wall."""

    shape_index_range: tuple[float, float] = (-0.8, -0.5)
    """The tightest and loosest of the seven level sets that are tried as a patch (the paper's)."""


@dataclass(frozen=True, eq=False)
class CandidateTable:
    """One row for each outline of a candidate; positions are indices into the lumen's arrays."""

    centres: np.ndarray
    axes: np.ndarray
    """Unit vectors out of the wall."""
    long_axes: np.ndarray
    sizes_mm: np.ndarray
    patches: list[Patch]
    features: Columns
    """Empty if there are no rows."""


def _stands_out(outlines: Outlines) -> np.ndarray:
    rise, fall = outlines.spokes[..., RISE], outlines.spokes[..., FALL]
    low_rise, median_rise = np.quantile(rise, [0.25, 0.5], axis=1)
    descends = (median_rise > _MIN_RISE) & (low_rise > _MIN_RISE / 2)
    has_rim = outlines.spokes[..., CLOSED].mean(axis=1) > _MIN_CLOSED_SHARE
    # A walk down a head on a stalk gets ever steeper, and never levels off.
    levels_off = np.maximum(fall, rise - 1).mean(axis=1) > _MIN_FALL
    return descends & has_rim & levels_off


def _worth_describing(outlines: Outlines, scales_mm: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """The rows that stand out on imaged wall with an even rim.

    Of the seeds that led to the same outline, the first is kept.
    """
    top_voxels = np.clip(np.rint(outlines.tops).astype(int), 0, np.array(seen.shape) - 1)
    rows = np.flatnonzero(_stands_out(outlines) & seen[tuple(top_voxels.T)])
    own = outlines.take(rows)
    rounded = np.rint(np.column_stack([scales_mm[rows], own.tops / 2, 3 * np.log(diameters(own)[0])]))
    firsts = np.sort(np.unique(rounded, axis=0, return_index=True)[1])
    scatter, jumps = raggedness(own.take(firsts))
    return rows[firsts[(scatter < _MAX_SCATTER) & (jumps < _MAX_JUMPS)]]


def _patch_features(
    lumen: Lumen, surface: Surface, seeds: Seeds, sizes_mm: np.ndarray, levels: np.ndarray, progress: Progress
) -> tuple[list[Patch], Columns]:
    """The paper's patches and features."""
    graph = surface.graph

    def describe(start: int, stop: int) -> list[tuple[Patch, np.ndarray]]:
        progress(_STAGE, 0.4 + 0.4 * start / len(sizes_mm))
        taken = np.zeros(len(graph.vertices), bool)
        described = []
        for n in range(start, stop):
            reach_mm, index = (
                _PATCH_REACH_MM + _PATCH_REACH_BY_SIZE * sizes_mm[n],
                surface.shape_index[seeds.scale_ids[n]],
            )
            patch = adaptive_patch(seeds.vertex_ids[n], levels, reach_mm, index, graph, taken)
            described.append((patch, differential_texture(lumen.hu, lumen.field, graph.vertices[patch.vertex_ids])))
        return described

    patches, textures = zip(*(row for part in in_threads(describe, len(sizes_mm)) for row in part), strict=True)
    values = np.hstack([[patch.features for patch in patches], textures])
    return list(patches), dict(zip(PAPER_FEATURES + ABSOLUTE_TEXTURE_FEATURES, values.T, strict=True))


def _seed_features(surface: Surface, seeds: Seeds, tops: np.ndarray, sizes_mm: np.ndarray) -> Columns:
    ids = seeds.vertex_ids
    return {
        "log_scale": np.log(seeds.scales_mm),
        "seed_shape_index": surface.shape_index[seeds.scale_ids, ids],
        "seed_offset": np.minimum(np.linalg.norm(tops - surface.graph.vertices[ids], axis=1) / sizes_mm, 1),
        "curvedness_by_size": np.log(surface.curvedness[seeds.scale_ids, ids] * sizes_mm + 0.05),
        "shape_index_fine": surface.shape_index[0, ids],
        "shape_index_middle": surface.shape_index[len(surface.scales_mm) // 2, ids],
        "shape_index_coarse": surface.shape_index[-1, ids],
    }


def find_candidates(
    lumen: Lumen, field: np.ndarray, surface: Surface, settings: CandidateSettings, progress: Progress = silent
) -> CandidateTable:
    """Outline whatever bulges from the wall or thickens it, and compute the features of each outline.

    Parameters
    ----------
    lumen : Lumen
    field : (Z, Y, X) ndarray of float32
        The smoothed field from which `surface` was taken.
    surface : Surface
    settings : CandidateSettings
    progress : callable, optional

    Returns
    -------
    table : CandidateTable
        One or two thousand rows for a whole colon.
    """
    progress(_STAGE, 0.0)
    vertices, level, nowhere = surface.graph.vertices, surface.iso_level, np.empty((0, 3))
    no_candidates = CandidateTable(nowhere, nowhere, nowhere, np.empty(0), [], {})
    if not len(vertices):
        return no_candidates
    levels, plaques = np.linspace(*settings.shape_index_range, LEVEL_COUNT), find_plaques(lumen)
    on_plaques, is_wide = nearest_vertices(vertices, plaques.tops), plaques.sizes_mm >= _PLAQUE_FROM_MM
    middle, last = len(surface.scales_mm) // 2, len(surface.scales_mm) - 1
    seeds = Seeds.joined(
        [
            (on_plaques[is_wide], last, surface.scales_mm[last]),
            *shape_seeds(surface, levels[0], levels[-1]),
            (on_plaques, middle, surface.scales_mm[middle]),
        ]
    )

    progress(_STAGE, 0.1)
    wide = slice(np.count_nonzero(is_wide))  # these first rows stay where they are, and keep the plaque's extent
    stays = np.arange(len(seeds.vertex_ids)) < wide.stop
    outlines = trace_outlines(field, level, vertices[seeds.vertex_ids], seeds.scales_mm, stays)
    moved = wide.stop + _worth_describing(outlines.take(~stays), seeds.scales_mm[~stays], lumen.seen)
    if not len(rows := np.concatenate([np.flatnonzero(stays), moved])):
        return no_candidates
    seeds, outlines = seeds.take(rows), outlines.take(rows)

    # The iso-surface lies inside the lumen and smoothing has moved it, so sizes come from the CT values.
    measured = retrace(outlines, lumen.field, HALF_HEIGHT, seeds.scales_mm)
    smoothed_mm, lengthwise = diameters(outlines)[0], long_axes(measured)
    # On a thin fold the CT values may not reach half height, and the walk is then lost.
    blurred_mm = np.clip(diameters(measured)[0], smoothed_mm / 2, smoothed_mm * 2)
    sizes_mm = np.sqrt(np.maximum(blurred_mm**2 - _BLUR_MM**2, blurred_mm**2 / 4))
    centres = measured.tops - measured.axes * np.minimum(_CENTRE_DEPTH * heights(measured), sizes_mm / 2)[:, None]
    to_rim_mm = np.hypot(smoothed_mm / 2, heights(outlines))
    patches, paper_features = _patch_features(lumen, surface, seeds, sizes_mm, levels, progress)
    seed_features = _seed_features(surface, seeds, outlines.tops, sizes_mm)

    centres[wide], lengthwise[wide] = plaques.centres[is_wide], plaques.long_axes[is_wide]
    sizes_mm[wide], to_rim_mm[wide] = plaques.sizes_mm[is_wide], plaques.sizes_mm[is_wide] / 2
    of_plaques = np.zeros((len(rows), len(PLAQUE_FEATURES)))
    of_plaques[wide] = plaques.features[is_wide]
    progress(_STAGE, 0.8)
    features = {
        **paper_features,
        **outline_features(outlines),
        **body_features(outlines, lumen, field, level),
        **seed_features,
        **edge_features(outlines, measured),
        IS_PLAQUE: stays[rows].astype(float),
        **dict(zip(PLAQUE_FEATURES, of_plaques.T, strict=True)),
        PROFILES: wall_profiles(outlines, to_rim_mm, field, level, lumen.hu),
    }
    return CandidateTable(centres, measured.axes, lengthwise, sizes_mm, patches, features)
