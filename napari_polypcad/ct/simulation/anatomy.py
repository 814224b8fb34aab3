"""Simulate, in a real scan, the anatomy that narrows or breaks a colon, and keep track of the true lumen."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from napari_polypcad.ct.colon.centreline import Centreline
from napari_polypcad.ct.geometry.directions import sphere_directions
from napari_polypcad.ct.geometry.mesh import extract_mesh
from napari_polypcad.ct.geometry.sampling import blur, sample_points
from napari_polypcad.ct.scan import Scan, box_around, corner_of, triple
from napari_polypcad.ct.segmentation.lumen import HALF_HEIGHT, Lumen
from napari_polypcad.ct.simulation.anatomy_stretch import EXTRA_BLUR_MM, Canvas, Stretch, stretch_of
from napari_polypcad.ct.simulation.appearance import bubbles
from napari_polypcad.ct.simulation.planting import FROTH, FROTH_HU
from napari_polypcad.ct.truth import KnownLesion

# Each pair is a range that is drawn from evenly.
_MUSCLE_HU, _FAT_HU = (20, 60), (-110, -70)
_DIVERTICULAR_FROM_SHARE, _DIVERTICULAR_MM = (0.09, 0.25), (120, 260)
"""It lies in the sigmoid and the descending colon."""
_CHANNEL_MM, _FOLD_MM, _FOLD_EVERY_MM, _FOLD_HEIGHT_MM = (4, 12), (3, 8), (8, 15), (2, 7)
_DIVERTICULAR_WALL_MM, _DIVERTICULAR_TAPER_MM = (3, 10), (15, 35)
_POUCH_MM, _NECK_MM, _POUCHES_A_FOLD = (4, 10), (2, 4), 0.8
_SPASM_MM, _SPASM_CHANNEL_MM, _SPASM_WALL_MM, _SPASM_TAPER_MM = (10, 50), (-3, 5), (4, 8), (12, 30)
"""A channel below 0 is closed."""
_SPASMS, _BEAD_MM, _BEAD_WIDTH_MM = 3, (15, 40), (6, 16)
_STOOL_LUMPS, _LUMP_MM, _PLUG_MM, _PLUG_DEPTH_SHARE = 12, (4, 16), (30, 70), (0.5, 1.1)
_SEARCHED_LEVEL, _SEARCHED_WITHIN_MM = 0.7, 1.5
"""Wall is searched if the detector's surface, at its default level, passes this near."""


@dataclass(frozen=True, eq=False)
class Remodelled:
    scan: Scan
    lumen: Lumen
    """The true lumen. Its `seen` is False on stool, which is no wall; its `hu` is that of the unchanged scan."""
    sites: np.ndarray
    """(n, 3) indices into the lumen's field: the true wall of the stretches that were changed."""
    stool: list[KnownLesion]


def _taper(along_mm: np.ndarray, length_mm: float, tapers_mm: np.ndarray) -> np.ndarray:
    """0 within a stretch, rising smoothly to 1 at the end of each taper."""
    beyond = np.clip(np.maximum(-along_mm / tapers_mm[0], (along_mm - length_mm) / tapers_mm[1]), 0, 1)
    return beyond**2 * (3 - 2 * beyond)


def _narrow(
    canvas: Canvas, stretch: Stretch, places: tuple[np.ndarray, ...], outside_mm: np.ndarray, wall_mm: np.ndarray
) -> None:
    """Fill what lies `outside_mm` beyond a new, narrower lumen: muscle for `wall_mm`, and then fat."""
    canvas.fill(stretch, stretch.volume_of(places, outside_mm), canvas.rng.uniform(*_MUSCLE_HU))
    fat = stretch.volume_of(places, outside_mm - wall_mm) * stretch.clear_of_others()
    canvas.paint(stretch.grid, fat, canvas.rng.uniform(*_FAT_HU))


def _widest_mm(along_mm: np.ndarray, across_mm: np.ndarray, length_mm: float, tapers_mm: np.ndarray) -> np.ndarray:
    """The radius at which each voxel's taper meets the old wall."""
    ends = [np.abs(across_mm[np.abs(along_mm - end) < 5]) for end in (-tapers_mm[0], length_mm + tapers_mm[1])]
    before, after = (end.max(initial=10) + 1 for end in ends)
    return np.where(along_mm < length_mm / 2, before, after)


def _add_pouch(share: np.ndarray, root: np.ndarray, centre: np.ndarray, radius_mm: float, neck_mm: float) -> None:
    box = box_around((root + centre) / 2, np.abs(root - centre) / 2 + radius_mm + 2, share.shape)
    points = np.moveaxis(np.indices(share[box].shape), 0, -1) + corner_of(box) - root
    reach = centre - root
    on_neck = np.clip(points @ reach / (reach @ reach), 0, 1)[..., None] * reach
    in_neck = neck_mm / 2 - np.linalg.norm(points - on_neck, axis=-1)
    in_pouch = radius_mm - np.linalg.norm(points - reach, axis=-1)
    share[box] = np.maximum(share[box], np.clip(0.5 + np.maximum(in_neck, in_pouch), 0, 1))


def _diverticular(canvas: Canvas, centreline: Centreline) -> list[tuple[Stretch, np.ndarray]]:
    """A narrow channel between thick, close folds that reach in from alternate sides, with pouches beside it."""
    rng = canvas.rng
    length_mm = int(min(rng.uniform(*_DIVERTICULAR_MM), centreline.length_mm / 2))
    tapers_mm = rng.uniform(*_DIVERTICULAR_TAPER_MM, 2)
    start_mm = int(rng.uniform(*_DIVERTICULAR_FROM_SHARE) * centreline.length_mm)
    stretch = stretch_of(canvas.lumen, centreline, start_mm, length_mm)
    places, along, across = stretch.coordinates(stretch.with_wall())

    folds = np.cumsum(rng.uniform(*_FOLD_EVERY_MM, length_mm)) - _FOLD_EVERY_MM[1]
    folds = folds[folds < length_mm + _FOLD_EVERY_MM[1]]
    channel_mm = np.clip(rng.uniform(*_CHANNEL_MM) + rng.normal(0, 1.5, len(folds)), *_CHANNEL_MM)
    height_mm = rng.uniform(*_FOLD_HEIGHT_MM)
    gaps_mm = np.diff(folds, prepend=-np.inf)
    thick_mm = np.minimum(rng.uniform(*_FOLD_MM, len(folds)), np.minimum(gaps_mm, np.roll(gaps_mm, -1)) - 3)
    sides = np.exp(1j * np.cumsum(rng.normal(np.pi, 0.7, len(folds)))) * rng.uniform(0, 0.6 * height_mm, len(folds))

    fold = np.searchsorted((folds[1:] + folds[:-1]) / 2, along)
    opening = _taper(along, length_mm, tapers_mm) * _widest_mm(along, across, length_mm, tapers_mm)
    beyond_sac = np.abs(across) - np.maximum(np.interp(along, folds, channel_mm / 2 + height_mm), opening)
    crest_mm = np.maximum(channel_mm[fold] / 2, opening) + thick_mm[fold] / 2
    to_fold = np.hypot(along - folds[fold], np.maximum(crest_mm - np.abs(across - sides[fold]), 0))
    outside = np.maximum(beyond_sac, thick_mm[fold] / 2 - to_fold)
    outside[_taper(along, length_mm, tapers_mm) == 1] = -1
    wall_mm = rng.uniform(*_DIVERTICULAR_WALL_MM)
    behind_folds_mm = wall_mm + outside - np.minimum(beyond_sac, outside)
    _narrow(canvas, stretch, places, outside, behind_folds_mm)

    pouches = np.zeros(stretch.own.shape, np.float32)
    near_others = blur(stretch.other, 3.0)
    for n in rng.integers(1, len(folds) - 1, int(_POUCHES_A_FOLD * len(folds))):
        middle_mm, way = (folds[n] + folds[n - 1]) / 2, np.exp(2j * np.pi * rng.random())
        radius_mm = rng.uniform(*_POUCH_MM) / 2
        centre = stretch.index_of(middle_mm, way * (channel_mm[n] / 2 + height_mm + wall_mm / 2 + radius_mm))
        if sample_points(near_others, centre) < 0.01:
            _add_pouch(pouches, stretch.index_of(middle_mm, 0j), centre, radius_mm, rng.uniform(*_NECK_MM))
    canvas.hollow(stretch, blur(pouches, EXTRA_BLUR_MM))
    return [(stretch, np.array([-tapers_mm[0], length_mm + tapers_mm[1]]))]


def _spasm(canvas: Canvas, centreline: Centreline) -> list[tuple[Stretch, np.ndarray]]:
    """Smooth narrowings that taper at both ends, closed or nearly so. The first is double, around a bead of gas."""
    rng, changed = canvas.rng, []
    share_each = 0.8 / _SPASMS
    for n, part in enumerate(rng.permutation(_SPASMS)):
        closed_mm = rng.uniform(*_SPASM_MM, 2)
        bead_mm = rng.uniform(*_BEAD_MM)
        length_mm = int(min(closed_mm.sum() + bead_mm if n == 0 else closed_mm[0], centreline.length_mm / 8))
        start_mm = int((0.06 + share_each * (part + rng.uniform(0, 0.5))) * centreline.length_mm)
        stretch = stretch_of(canvas.lumen, centreline, start_mm, length_mm)
        places, along, across = stretch.coordinates(stretch.with_wall())
        tapers_mm = rng.uniform(*_SPASM_TAPER_MM, 2)
        channel_mm = rng.uniform(*_SPASM_CHANNEL_MM) / 2
        taper = _taper(along, length_mm, tapers_mm)
        radius = channel_mm + taper * (_widest_mm(along, across, length_mm, tapers_mm) - channel_mm)
        if n == 0:
            in_bead = np.clip((along - closed_mm[0]) / bead_mm, 0, 1)
            radius += np.sin(np.pi * in_bead) * max(rng.uniform(*_BEAD_WIDTH_MM) / 2 - channel_mm, 0)
        outside = np.where(taper < 1, np.abs(across) - radius, -1)
        wall_mm = rng.uniform(*_SPASM_WALL_MM) - np.minimum(radius, 0)
        _narrow(canvas, stretch, places, outside, wall_mm)
        changed.append((stretch, np.array([-tapers_mm[0], length_mm + tapers_mm[1]])))
    return changed


def _add_stool(canvas: Canvas, box: tuple[slice, ...], share: np.ndarray) -> None:
    """Soft tissue's density, with bubbles of gas all through it."""
    rng, lumen = canvas.rng, canvas.lumen
    grid = lumen.grid.shifted(corner_of(box))
    canvas.paint(grid, share, rng.uniform(*FROTH_HU))
    canvas.paint(grid, bubbles(share.shape, grid.spacing_mm, rng) * share**2 * (lumen.field[box] > HALF_HEIGHT), -1000)
    lumen.field[box] *= 1 - share
    lumen.seen[box] &= blur(share, 1.0) < 0.02


def _stool_plug(canvas: Canvas, centreline: Centreline) -> list[tuple[Stretch, np.ndarray]]:
    """A heap of stool that fills the lower part of a stretch, or all of it."""
    rng = canvas.rng
    length_mm = int(min(rng.uniform(*_PLUG_MM), centreline.length_mm / 4))
    stretch = stretch_of(canvas.lumen, centreline, int(rng.uniform(0.1, 0.7) * centreline.length_mm), length_mm)
    places, along, _ = stretch.coordinates(stretch.with_wall())
    height = -np.column_stack(places) @ canvas.lumen.materials.gravity
    low, high = np.quantile(height[(along > 0) & (along < length_mm)], [0.01, 0.99])
    inside = np.minimum(low + rng.uniform(*_PLUG_DEPTH_SHARE) * (high - low) - height, along)
    lumps = blur(rng.standard_normal(stretch.own.shape, np.float32), 3.0)[places]
    inside = np.minimum(inside, length_mm - along) + 2 * lumps / lumps.std()
    _add_stool(canvas, stretch.box, stretch.volume_of(places, inside))
    return [(stretch, np.array([-25, length_mm + 25]))]


def _stool_lumps(canvas: Canvas, centreline: Centreline) -> list[KnownLesion]:
    rng, lumen, lumps = canvas.rng, canvas.lumen, []
    for site in lumen.grid.to_index(rng.choice(centreline.rim_lps_mm, _STOOL_LUMPS)):
        size_mm = rng.uniform(*_LUMP_MM)
        box = box_around(site, size_mm / 2 + 6, lumen.field.shape)
        if sample_points(lumen.hu, site) > 0 or not lumen.seen[box].all():
            continue
        offsets = np.moveaxis(np.indices(lumen.field[box].shape), 0, -1) + corner_of(box) - site
        rough = blur(rng.standard_normal(offsets.shape[:3], np.float32), 1.5)
        inside = size_mm / 2 - np.linalg.norm(offsets * rng.uniform(1, 1.4, 3), axis=-1) + 0.6 * rough / rough.std()
        _add_stool(canvas, box, blur(np.clip(0.5 + inside, 0, 1).astype(np.float32), EXTRA_BLUR_MM))
        lumps.append(KnownLesion(triple(lumen.grid.to_lps(site)), size_mm, FROTH))
    return lumps


_CHANGES: dict[str, Callable[[Canvas, Centreline], list[tuple[Stretch, np.ndarray]]]] = {
    "diverticular": _diverticular,
    "spasm": _spasm,
    "untagged stool": _stool_plug,
}
ANATOMIES = tuple(_CHANGES)


def _wall_of(lumen: Lumen, stretch: Stretch, span_mm: np.ndarray) -> np.ndarray:
    vertices = extract_mesh(lumen.field[stretch.box].copy(), lumen.seen[stretch.box].copy(), HALF_HEIGHT).vertices
    voxels = tuple(np.rint(vertices).astype(int).T)
    along = stretch.first_mm + stretch.nearest[voxels]
    is_own = (stretch.nearest[voxels] >= 0) & (blur(stretch.other, 1.0)[voxels] < 0.02)
    return vertices[is_own & (span_mm[0] < along) & (along < span_mm[1])] + corner_of(stretch.box)


def remodel(scan: Scan, lumen: Lumen, centreline: Centreline, anatomy: str, rng: np.random.Generator) -> Remodelled:
    """A copy of a scan with simulated anatomy, and its true lumen.

    Parameters
    ----------
    scan : Scan
    lumen : Lumen
        Of `scan`. It is taken for the truth wherever nothing is changed.
    centreline : Centreline
        Of `lumen`.
    anatomy : {"diverticular", "spasm", "untagged stool"}
    rng : numpy.random.Generator
    """
    canvas = Canvas.copy_of(scan, lumen, rng)
    changed = _CHANGES[anatomy](canvas, centreline)
    stool = _stool_lumps(canvas, centreline) if anatomy == "untagged stool" else []
    sites = np.concatenate([_wall_of(canvas.lumen, stretch, span_mm) for stretch, span_mm in changed])
    return Remodelled(canvas.scan, canvas.lumen, sites.astype(float), stool)


def closed_off(
    scan: Scan, lumen: Lumen, centreline: Centreline, spans_mm: Sequence[tuple[int, int]], rng: np.random.Generator
) -> tuple[Scan, Lumen]:
    """A copy of a scan whose colon has no lumen between each pair of stations, and its true lumen."""
    canvas = Canvas.copy_of(scan, lumen, rng)
    for start_mm, stop_mm in spans_mm:
        length_mm = stop_mm - start_mm
        stretch = stretch_of(lumen, centreline, start_mm, length_mm)
        places, along, _ = stretch.coordinates(stretch.with_wall())
        canvas.fill(stretch, stretch.volume_of(places, np.minimum(along, length_mm - along)), rng.uniform(*_MUSCLE_HU))
    return canvas.scan, canvas.lumen


def is_searched(wall_lps_mm: np.ndarray, found: Lumen) -> np.ndarray:
    """Whether each of (n, 3) points of a true wall has the lumen that was found right beside it."""
    index = found.grid.to_index(wall_lps_mm)
    around = sample_points(found.field, index[:, None] + _SEARCHED_WITHIN_MM * sphere_directions(20))
    return (around.max(axis=1) >= _SEARCHED_LEVEL) & ((index >= 0) & (index < found.field.shape)).all(axis=1)


def searched_share(true: Lumen, found: Lumen) -> float:
    """The share of the true lumen's wall that the detector searches."""
    wall = extract_mesh(true.field, true.seen, HALF_HEIGHT).vertices[::5]
    return float(is_searched(true.grid.to_lps(wall), found).mean())
