"""Features of a whole lesion, beyond the paper's twelve: its outline, its solidity and what it is made of."""

import numpy as np

from napari_polypcad.ct.candidates.outline import (
    CLOSED,
    DROP,
    FALL,
    RADIUS,
    RISE,
    ROUGHNESS,
    SKIRT,
    SPOKES,
    Outlines,
    diameters,
    heights,
)
from napari_polypcad.ct.geometry.directions import sphere_directions
from napari_polypcad.ct.geometry.raycast import cast
from napari_polypcad.ct.geometry.sampling import sample_points
from napari_polypcad.ct.segmentation.lumen import Lumen

Columns = dict[str, np.ndarray]
_RAY_COUNT = 64
_RAY_RADII = np.linspace(0.0, 2.5, 16)


def _spread(name: str, values: np.ndarray) -> Columns:
    least, low, middle, high = np.quantile(values, [0.03, 0.25, 0.5, 0.9], axis=1)
    return {f"{name}_least": least, f"{name}_low": low, f"{name}_median": middle, f"{name}_high": high}


def _opposite(values: np.ndarray) -> np.ndarray:
    return np.roll(values, SPOKES // 2, axis=1)


def outline_features(outlines: Outlines) -> Columns:
    radius, drop, rise, fall = (outlines.spokes[..., column] for column in (RADIUS, DROP, RISE, FALL))
    long, short = diameters(outlines)
    half = long[:, None] / 2
    # A walk that ends far away has left the lesion, so its descent is no evidence for it.
    near_rise = rise * np.clip(2.2 - radius / half, 0, 1)
    return {
        "log_size": np.log(long),
        "roundness": short / long,
        "log_height": np.log(heights(outlines) + 0.2),
        "closed_share": outlines.spokes[..., CLOSED].mean(axis=1),
        "rim_scatter": np.minimum(np.abs(radius / half - 1), 1).mean(axis=1),
        "rim_jumps": np.minimum(np.abs(radius - np.roll(radius, 1, axis=1)) / half, 1).mean(axis=1),
        "rim_asymmetry": np.minimum(np.abs(radius - _opposite(radius)) / half, 1).mean(axis=1),
        "rim_warp": np.minimum(drop.std(axis=1) / half[:, 0], 2),
        "ridge_rise": np.maximum(near_rise, _opposite(near_rise)).min(axis=1),
        "ridge_fall": (fall + _opposite(fall)).min(axis=1),
        "roughness": np.log(outlines.spokes[..., ROUGHNESS].mean(axis=1) + 0.005),
        **_spread("rise", near_rise),
        **_spread("fall", np.minimum(fall, 2.5)),
        **_spread("step", np.log(np.minimum(near_rise, fall) + 0.1)),
        "step_evenness": np.minimum(near_rise, fall).mean(axis=1) / (np.minimum(near_rise, fall).std(axis=1) + 0.1),
        **_spread("drop", np.clip(drop / half, -1, 2)),
        **_spread("skirt", np.clip(outlines.spokes[..., SKIRT], -2.5, 2.5)),
    }


def body_features(outlines: Outlines, lumen: Lumen, field: np.ndarray, level: float) -> Columns:
    """From rays that start inside the lesion, and from the CT values in and around it."""
    long, short = diameters(outlines)
    radius, height = (long + short) / 4, heights(outlines)
    directions = sphere_directions(_RAY_COUNT)
    centres = outlines.tops - outlines.axes * np.clip(height, 0.7 * radius, radius)[:, None]
    points = centres[:, None, None] + radius[:, None, None, None] * directions[:, None] * _RAY_RADII[:, None]
    is_open = sample_points(field, points) > level
    leaves = is_open.any(axis=2)
    exits = np.where(leaves, _RAY_RADII[is_open.argmax(axis=2)], _RAY_RADII[-1])
    # The directions that stay in tissue: a cone for a polyp, a plane or two lobes for a fold.
    stays = ~leaves / np.maximum((~leaves).sum(axis=1, keepdims=True), 1)
    attachment = np.linalg.eigvalsh(np.einsum("nr,ri,rj->nij", stays, directions, directions))

    inner = np.clip(0.8 * height, 1.5, np.maximum(radius, 1.5))
    core_centres = outlines.tops - outlines.axes * (inner + 0.5)[:, None]
    core = sample_points(lumen.hu, core_centres[:, None] + 0.45 * inner[:, None, None] * directions)
    shell = sample_points(lumen.hu, points[:, :, 9])
    body = np.where(np.maximum.accumulate(is_open, axis=2), -1000, sample_points(lumen.hu, points))[:, :, :6]
    fluid_hu = lumen.materials.fluid_hu or 600.0
    around = np.maximum(is_open[:, :, 9].sum(axis=1), 1)
    in_fluid = (is_open[:, :, 9] & (shell > 0)).sum(axis=1) / around
    beneath = sample_points(
        lumen.hu, outlines.tops[:, None] - outlines.axes[:, None] * np.array([2.0, 3.0, 4.5])[:, None]
    )
    clearance, _ = cast(field, level, outlines.tops + 0.5 * outlines.axes, outlines.axes)
    return {
        "open_near": is_open[:, :, 8].mean(axis=1),
        "open_far": is_open[:, :, -1].mean(axis=1),
        "exit_share": leaves.mean(axis=1),
        "exit_early": (exits < 0.7).mean(axis=1),
        "exit_on_sphere": ((exits > 0.7) & (exits < 1.4)).mean(axis=1),
        "attachment_thin": attachment[:, 0],
        "attachment_long": attachment[:, 2],
        "attachment_one_sided": np.linalg.norm(stays @ directions, axis=1),
        "core_hu": np.arcsinh(np.median(core, axis=1) / 100),
        "core_lowest_hu": np.arcsinh(core.min(axis=1) / 200),
        "core_spread_hu": np.log(core.std(axis=1) + 40),
        "brightest_tagging": np.clip(np.quantile(body, 0.95, axis=(1, 2)) / fluid_hu, -0.5, 1.5),
        **{
            f"hu_{name}": np.arcsinh(values / 150)
            for name, values in zip(("shallow", "middle", "deep"), beneath.T, strict=True)
        },
        "fluid_share": in_fluid,
        "at_level": np.minimum(in_fluid, 1 - in_fluid),
        "facing_up": -outlines.axes @ np.array(lumen.materials.gravity, float),
        "log_clearance": np.log(np.minimum(clearance, 30) + 1),
    }
