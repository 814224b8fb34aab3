"""Features of a whole lesion, beyond the paper's twelve: its outline, its solidity and what it is made of.

The small offsets, clips and scales in the formulas keep each feature finite and of about unit size. A model file names
the features that it was trained on, so a changed formula needs a new name.
"""

import numpy as np

from napari_polypcad.ct.candidates.outline import (
    CLOSED,
    DROP,
    FALL,
    FOOT,
    RADIUS,
    RISE,
    ROUGHNESS,
    SKIRT,
    Outlines,
    diameters,
    heights,
)
from napari_polypcad.ct.candidates.walking import SPOKES
from napari_polypcad.ct.geometry.directions import sphere_directions
from napari_polypcad.ct.geometry.raycast import cast
from napari_polypcad.ct.geometry.sampling import sample_rays
from napari_polypcad.ct.segmentation.lumen import Lumen

Columns = dict[str, np.ndarray]
_DIRECTIONS = sphere_directions(64)
_RAY_RADII = np.linspace(0.0, 2.5, 16)
"""Where rays from a lesion's centre are sampled, in units of its radius."""
_WITHIN_BODY, _JUST_OUTSIDE, _SHELL = 6, 8, 9  # of those: up to 0.83 radii, at 1.33, and at 1.5
_ON_SPHERE = (0.7, 1.4)  # radii at which a ray leaves a round head
_BENEATH_TOP_MM = {"shallow": 2.0, "middle": 3.0, "deep": 4.5}
_USUAL_FLUID_HU = 600.0


def _spread(name: str, values: np.ndarray) -> Columns:
    least, low, middle, high = np.quantile(values, [0.03, 0.25, 0.5, 0.9], axis=1)
    return {f"{name}_least": least, f"{name}_low": low, f"{name}_median": middle, f"{name}_high": high}


def _opposite(values: np.ndarray) -> np.ndarray:
    return np.roll(values, SPOKES // 2, axis=1)


def raggedness(outlines: Outlines) -> tuple[np.ndarray, np.ndarray]:
    """How far a rim's radii lie from half its long diameter, and from their neighbours, as shares of that half."""
    radius, half = outlines.spokes[..., RADIUS], diameters(outlines)[0][:, None] / 2
    scatter, jumps = np.abs(radius - half), np.abs(radius - np.roll(radius, 1, axis=1))
    return np.minimum(scatter / half, 1).mean(axis=1), np.minimum(jumps / half, 1).mean(axis=1)


def outline_features(outlines: Outlines) -> Columns:
    """From the walks alone: how round, even and steep each rim is."""
    radius, drop, rise, fall = (outlines.spokes[..., column] for column in (RADIUS, DROP, RISE, FALL))
    long, short = diameters(outlines)
    half = long[:, None] / 2
    # A walk that ends far away has left the lesion, so its descent is no evidence for it.
    near_rise = rise * np.clip(2.2 - radius / half, 0, 1)
    step = np.minimum(near_rise, fall)
    scatter, jumps = raggedness(outlines)
    return {
        "log_size": np.log(long),
        "roundness": short / long,
        "log_height": np.log(heights(outlines) + 0.2),
        "closed_share": outlines.spokes[..., CLOSED].mean(axis=1),
        "rim_scatter": scatter,
        "rim_jumps": jumps,
        "rim_asymmetry": np.minimum(np.abs(radius - _opposite(radius)) / half, 1).mean(axis=1),
        "rim_warp": np.minimum(drop.std(axis=1) / half[:, 0], 2),
        "ridge_rise": np.maximum(near_rise, _opposite(near_rise)).min(axis=1),
        "ridge_fall": (fall + _opposite(fall)).min(axis=1),
        "roughness": np.log(outlines.spokes[..., ROUGHNESS].mean(axis=1) + 0.005),
        **_spread("rise", near_rise),
        **_spread("fall", np.minimum(fall, 2.5)),
        **_spread("step", np.log(step + 0.1)),
        "step_evenness": step.mean(axis=1) / (step.std(axis=1) + 0.1),
        **_spread("drop", np.clip(drop / half, -1, 2)),
        **_spread("skirt", np.clip(outlines.spokes[..., SKIRT], -2.5, 2.5)),
    }


def edge_features(smoothed: Outlines, measured: Outlines) -> Columns:
    """How the outline on the CT values differs from that on the smoothed wall, and how far its foot runs out."""
    rim_mm = diameters(measured)[0]
    change = np.clip(np.log(rim_mm / diameters(smoothed)[0]), -0.7, 0.7)
    radii = measured.spokes[..., RADIUS]
    across_mm = np.quantile(radii + _opposite(radii), 0.8, axis=1)
    return {
        "size_stability": np.abs(change),
        "size_change": change,
        "foot_by_rim": np.clip(np.log(diameters(measured, FOOT)[0] / rim_mm), -0.5, 1),
        "widest_by_rim": np.log(np.clip(across_mm / rim_mm, 0.6, 2.7)),
        "log_measured_height": np.log(heights(measured) + 0.2),
        "measured_rise": np.median(measured.spokes[..., RISE], axis=1),
    }


def _solidity_features(is_open: np.ndarray) -> Columns:
    """From whether each (lesion, ray, radius) lies in the lumen."""
    leaves = is_open.any(axis=2)
    exits = np.where(leaves, _RAY_RADII[is_open.argmax(axis=2)], _RAY_RADII[-1])
    # The directions that stay in tissue: a cone for a polyp, a plane or two lobes for a fold.
    stays = ~leaves / np.maximum((~leaves).sum(axis=1, keepdims=True), 1)
    attachment = np.linalg.eigvalsh(np.tensordot(stays, _DIRECTIONS[:, :, None] * _DIRECTIONS[:, None], 1))
    return {
        "open_near": is_open[:, :, _JUST_OUTSIDE].mean(axis=1),
        "open_far": is_open[:, :, -1].mean(axis=1),
        "exit_share": leaves.mean(axis=1),
        "exit_early": (exits < _ON_SPHERE[0]).mean(axis=1),
        "exit_on_sphere": ((exits > _ON_SPHERE[0]) & (exits < _ON_SPHERE[1])).mean(axis=1),
        "attachment_thin": attachment[:, 0],
        "attachment_long": attachment[:, 2],
        "attachment_one_sided": np.linalg.norm(stays @ _DIRECTIONS, axis=1),
    }


def _core_features(outlines: Outlines, radius: np.ndarray, hu: np.ndarray) -> Columns:
    """From the CT values just beneath the top, where stool is tagged or holds gas and a lipoma is fat."""
    inner = np.clip(0.8 * heights(outlines), 1.5, np.maximum(radius, 1.5))
    centres = outlines.tops - outlines.axes * (inner + 0.5)[:, None]
    core = sample_rays(hu, centres, inner[:, None, None] * _DIRECTIONS, np.array([0.45]))[..., 0]
    beneath = sample_rays(hu, outlines.tops, -outlines.axes[:, None], np.array([*_BENEATH_TOP_MM.values()]))[:, 0]
    return {
        "core_hu": np.arcsinh(np.median(core, axis=1) / 100),
        "core_lowest_hu": np.arcsinh(core.min(axis=1) / 200),
        "core_spread_hu": np.log(core.std(axis=1) + 40),
        **{f"hu_{name}": np.arcsinh(own / 150) for name, own in zip(_BENEATH_TOP_MM, beneath.T, strict=True)},
    }


def body_features(outlines: Outlines, lumen: Lumen, field: np.ndarray, level: float) -> Columns:
    """From rays that start inside the lesion, and from the CT values in and around it."""
    radius = np.mean(diameters(outlines), axis=0) / 2
    centres = outlines.tops - outlines.axes * np.clip(heights(outlines), 0.7 * radius, radius)[:, None]
    rays = radius[:, None, None] * _DIRECTIONS
    is_open = sample_rays(field, centres, rays, _RAY_RADII) > level
    hu = sample_rays(lumen.hu, centres, rays, np.append(_RAY_RADII[:_WITHIN_BODY], _RAY_RADII[_SHELL]))
    has_left = np.maximum.accumulate(is_open[:, :, :_WITHIN_BODY], axis=2)
    brightest_hu = np.quantile(np.where(has_left, -1000, hu[..., :-1]), 0.95, axis=(1, 2))
    open_shell = is_open[:, :, _SHELL]
    in_fluid = (open_shell & (hu[..., -1] > 0)).sum(axis=1) / np.maximum(open_shell.sum(axis=1), 1)
    clearance, _ = cast(field, level, outlines.tops + 0.5 * outlines.axes, outlines.axes)
    return {
        **_solidity_features(is_open),
        **_core_features(outlines, radius, lumen.hu),
        "brightest_tagging": np.clip(brightest_hu / (lumen.materials.fluid_hu or _USUAL_FLUID_HU), -0.5, 1.5),
        "fluid_share": in_fluid,
        "at_level": np.minimum(in_fluid, 1 - in_fluid),
        "facing_up": -outlines.axes @ np.array(lumen.materials.gravity, float),
        "log_clearance": np.log(np.minimum(clearance, 30) + 1),
    }
