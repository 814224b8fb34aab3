"""Measure the colon's stages on one whole real scan: wall searched, closed stretches, cancers and missing slices.

    python benchmarks/ct_colon.py SCAN wall|closed|masses|diverticular|beside|gaps [--rounds N] [--seed N] [--scale X]

Each round takes up to 20 seconds. Rounds go through the scan conditions in turn.
"""

import argparse
import math
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from napari_polypcad.ct.colon.centreline import find_centreline
from napari_polypcad.ct.geometry.mesh import extract_mesh
from napari_polypcad.ct.learning.cases import hits
from napari_polypcad.ct.masses import FLAGGED_SCORE, find_centreline_and_masses, network
from napari_polypcad.ct.pipeline import detect
from napari_polypcad.ct.reading import read_scan
from napari_polypcad.ct.scan import UNSEEN
from napari_polypcad.ct.segmentation.lumen import HALF_HEIGHT, segment
from napari_polypcad.ct.segmentation.volume import working_volume
from napari_polypcad.ct.simulation.anatomy import ANATOMIES, closed_off, is_searched, remodel, searched_share
from napari_polypcad.ct.simulation.cancers import CANCER_SHAPES, RING_SHAPES, plant_cancers
from napari_polypcad.ct.simulation.conditions import CONDITIONS, rescaled, rescanned, retagged
from napari_polypcad.ct.simulation.planting import plant_polyps

SCANS = ("as scanned", "thick slices", "low dose", "weak tagging")
CANCERS_A_ROUND, SIZE_TOLERANCE, SAME_POLYP_MM = 5, 0.25, 3
INNER_STRETCH = (0.1, 0.9)
POLYP_KINDS, POLYP_MM, BESIDE_MM = ("sessile", "sessile", "stalked", "flat") * 6, (6, 16), (3, 9)
CLOSURES, CLOSED_MM, SCALES = (2, 5), (15, 100), (1, 1, 0.72)
SLABS_MM, NEAR_BORDER_MM, DISTANCE_TOLERANCE = (70, 30, 50), 50, (40, 0.1)


def stages(scan):
    lumen = segment(working_volume(scan))
    return lumen, find_centreline(lumen)


def flagged_masses(scan, lumen):
    return [mass for mass in find_centreline_and_masses(scan, lumen)[1] if mass.score >= FLAGGED_SCORE]


def flagged_marks(detection):
    return list(filter(detection.is_flagged, detection.candidates))


def is_among(mark, polyps):
    """A patient's own polyp is no second mark on a cancer that was planted beside it."""
    places = [polyp.centre_lps_mm for polyp in polyps]
    return mark.kind == "polyp" and any(math.dist(mark.centre_lps_mm, place) < SAME_POLYP_MM for place in places)


def faults_of_place(found, truth, true_centreline):
    is_near_border = np.abs(np.subtract(true_centreline.borders_mm, truth.station_mm)).min() < NEAR_BORDER_MM
    allowed_mm = max(DISTANCE_TOLERANCE[0], DISTANCE_TOLERANCE[1] * truth.station_mm)
    faults = {
        "no segment": found.segment is None,
        "wrong segment": found.segment not in (None, truth.segment) and not is_near_border,
        "no distance": found.distance_mm is None,
        "wrong distance": abs((found.distance_mm or truth.station_mm) - truth.station_mm) > allowed_mm,
    }
    return [fault for fault, holds in faults.items() if holds]


def wall(scan, lumen, centreline, rounds, rng):
    print(f"unchanged: {len(flagged_masses(scan, lumen))} false masses")
    for n in range(rounds):
        anatomy, name = ANATOMIES[n % len(ANATOMIES)], SCANS[n % len(SCANS)]
        made = remodel(retagged(scan, lumen, CONDITIONS[name].tagging)[0], lumen, centreline, anatomy, rng)
        changed = rescanned(made.scan, CONDITIONS[name], rng)
        found = segment(working_volume(changed))
        print(
            f"{anatomy}, {name}: {searched_share(made.lumen, found):.2%} of the wall searched, "
            f"{is_searched(lumen.grid.to_lps(made.sites), found).mean():.2%} in the changed stretches, "
            f"{len(flagged_masses(changed, found))} false masses",
            flush=True,
        )


def closed(scan, lumen, centreline, rounds, rng):
    for n in range(rounds):
        name, scale = SCANS[n % len(SCANS)], SCALES[n % len(SCALES)]
        starts_mm = np.sort(rng.integers(centreline.length_mm - CLOSED_MM[1], size=rng.integers(*CLOSURES)))
        spans_mm = [(int(start), int(start + rng.integers(*CLOSED_MM))) for start in starts_mm]
        made = closed_off(retagged(scan, lumen, CONDITIONS[name].tagging)[0], lumen, centreline, spans_mm, rng)
        changed, true_lumen = rescaled(*made, scale)
        found = segment(working_volume(rescanned(changed, CONDITIONS[name], rng)))
        print(f"{name}, scale {scale}, closed at {spans_mm}: {searched_share(true_lumen, found):.2%}", flush=True)


def anywhere(scan, lumen, centreline, n, rng):
    shapes = [CANCER_SHAPES[(n + m) % len(CANCER_SHAPES)] for m in range(CANCERS_A_ROUND)]
    return plant_cancers(scan, lumen, centreline, shapes, rng)


def among_diverticula(scan, lumen, centreline, n, rng):
    made = remodel(scan, lumen, centreline, "diverticular", rng)
    first_mm, last_mm = np.quantile(centreline.distance_mm(lumen.grid.to_lps(made.sites)), INNER_STRETCH)
    stations = np.arange(len(centreline.points_lps_mm))
    within = (first_mm < stations) & (stations < last_mm)
    return plant_cancers(made.scan, made.lumen, centreline, [RING_SHAPES[n % len(RING_SHAPES)]], rng, free=within)


def diverticular(*arguments):
    masses(*arguments, plant=among_diverticula)


def masses(scan, lumen, centreline, rounds, rng, plant=anywhere):
    counts, own_polyps = Counter(), flagged_marks(detect(scan))
    for n in range(rounds):
        condition = CONDITIONS[SCANS[n % len(SCANS)]]
        changed, cancers = plant(retagged(scan, lumen, condition.tagging)[0], lumen, centreline, n, rng)
        changed = rescanned(changed, condition, rng)
        detection = detect(changed)
        flagged = [mark for mark in flagged_marks(detection) if not is_among(mark, own_polyps)]
        found = [mark for mark in flagged if mark.kind == "mass"]
        false = set(found)
        for cancer in cancers:
            gaps = [np.linalg.norm(np.subtract(mark.centre_lps_mm, cancer.centre_lps_mm)) for mark in flagged]
            marks = [mark for mark, gap in zip(flagged, gaps, strict=True) if gap < cancer.size_mm / 2 + 3]
            false -= set(marks)
            is_right = len(marks) == 1 and abs(marks[0].size_mm / cancer.size_mm - 1) <= SIZE_TOLERANCE
            for outcome, holds in (("planted", True), ("any mark", bool(marks)), ("one, sized", is_right)):
                counts[cancer.kind, outcome] += holds
            truth = centreline.locate(cancer.centre_lps_mm)
            for mark in marks[:1]:
                place = detection.centreline.locate(mark.centre_lps_mm, mark.axis_lps, mark.size_mm)
                counts.update(("place", fault) for fault in faults_of_place(place, truth, centreline))
            if not is_right:
                where = truth.station_mm
                sizes = [round(mark.size_mm) for mark in marks]
                print(f"round {n}: {cancer.kind} of {cancer.size_mm:.0f} mm at {where:.0f} mm got {sizes}", flush=True)
        counts["all", "false"] += len(false)
    for (shape, outcome), count in sorted(counts.items()):
        print(f"{shape}, {outcome}: {count}")


def beside(scan, lumen, centreline, rounds, rng):
    """Polyps on the wall next to a cancer, in its own loop or another, and those further off."""
    wall_lps_mm = lumen.grid.to_lps(extract_mesh(lumen.field, lumen.seen, HALF_HEIGHT).vertices[::5])
    is_marked = {"beside a cancer": [], "elsewhere": []}
    for n in range(rounds):
        condition = CONDITIONS[SCANS[n % len(SCANS)]]
        changed, cancers = anywhere(retagged(scan, lumen, condition.tagging)[0], lumen, centreline, n, rng)
        narrowed = segment(working_volume(changed))
        tumour = KDTree(np.concatenate([cancer.body_lps_mm for cancer in cancers]))
        gaps_mm = tumour.query(wall_lps_mm, distance_upper_bound=BESIDE_MM[1])[0]
        sites = narrowed.grid.to_index(wall_lps_mm[(BESIDE_MM[0] < gaps_mm) & (gaps_mm < BESIDE_MM[1])])
        wanted = [(kind, rng.uniform(*POLYP_MM)) for kind in POLYP_KINDS]
        changed, polyps = plant_polyps(changed, narrowed, len(wanted), rng, wanted=wanted, favoured=sites)
        detection = detect(rescanned(changed, condition, rng))
        marks = [mark for mark in flagged_marks(detection) if mark.kind == "polyp"]
        found = hits(polyps, np.reshape([mark.centre_lps_mm for mark in marks], (-1, 3))).any(axis=0)
        for polyp, is_found in zip(polyps, found, strict=True):
            is_near = tumour.query(polyp.centre_lps_mm)[0] < BESIDE_MM[1]
            is_marked["beside a cancer" if is_near else "elsewhere"].append(is_found)
    for place, outcomes in is_marked.items():
        print(f"{place}: {sum(outcomes)} of {len(outcomes)} polyps have a mark of their own")


def gaps(scan, lumen, centreline, rounds, rng):
    places = centreline.rim_lps_mm[::200]
    truths = [centreline.locate(place) for place in places]
    heights_mm = places[:, 2] - scan.grid.origin_lps_mm[2]
    counts = Counter()
    for n, start_mm in enumerate(np.linspace(heights_mm.min() + 20, heights_mm.max() - 70, rounds)):
        stop_mm, hu = start_mm + SLABS_MM[n % len(SLABS_MM)], scan.hu.copy()
        hu[round(start_mm / scan.grid.spacing_mm[0]) : round(stop_mm / scan.grid.spacing_mm[0])] = UNSEEN
        _, cut = stages(replace(scan, hu=hu))
        for place, height_mm, truth in zip(places, heights_mm, truths, strict=True):
            if truth.segment is None or start_mm - 2 < height_mm < stop_mm + 2:
                continue
            counts.update(["places", *faults_of_place(cut.locate(place), truth, centreline)])
    for outcome, count in counts.items():
        print(f"{outcome}: {count} ({count / counts['places']:.1%})")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (wall, closed, masses, diverticular, beside, gaps)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scan", type=Path)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--rounds", type=int, default=12)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--network", type=Path, default=network.SHIPPED, help="one from ct_mass_network.py")
    parser.add_argument("--scale", type=float, default=1, help="below 1, for a narrower colon")
    arguments = parser.parse_args()
    network.SHIPPED = arguments.network
    whole = read_scan(arguments.scan)
    whole, _ = rescaled(whole, segment(working_volume(whole)), arguments.scale)
    parts[arguments.part](whole, *stages(whole), arguments.rounds, np.random.default_rng(arguments.seed))
