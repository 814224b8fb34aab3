"""Outlines and classes on groups that no stage was trained on.

    python benchmarks/endoscopy_accuracy.py FRAMES_CSV WORK_FOLDER [CLIP BOXES_JSON]

Trains an outline network for each of five folds, unless WORK_FOLDER has it; that needs the `train` extra.
"""

import io
import json
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage
from scipy.optimize import linear_sum_assignment

from napari_polypcad.endoscopy.analysis import Models
from napari_polypcad.endoscopy.classifier import CONFIDENT
from napari_polypcad.endoscopy.features.blocks import measure
from napari_polypcad.endoscopy.learning.dataset import LabelledFrame, ListedFrame, find_entries
from napari_polypcad.endoscopy.learning.evaluation.metrics import (
    confident_calls,
    estimates,
    group_resamples,
    reliability,
)
from napari_polypcad.endoscopy.learning.fitting import RECIPES, cross_validate, train
from napari_polypcad.endoscopy.learning.polyp_table import FOLDS, measure_polyps
from napari_polypcad.endoscopy.networks import OUTLINE_KIND, SHIPPED_OUTLINER, load_network
from napari_polypcad.endoscopy.outlining.outlines import find_outlines
from napari_polypcad.endoscopy.outlining.quality import find_flaw
from napari_polypcad.endoscopy.outlining.refining import refine_outline
from napari_polypcad.endoscopy.sources.finding import find_sources
from napari_polypcad.endoscopy.video.search import analyse_clip
from napari_polypcad.endoscopy.view.crop import cut_crop
from napari_polypcad.endoscopy.view.field import bounding_box, find_view

EPOCHS = 30


def overlap(a, b):
    """Intersection over union of two boxes."""
    shared = max(0, min(a[2], b[2]) - max(a[0], b[0])) * max(0, min(a[3], b[3]) - max(a[1], b[1]))
    return shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared)


def matches(true_boxes, boxes):
    """For each true box, the index of its partner (or None) and their overlap. No box is used twice."""
    overlaps = np.reshape([[overlap(a, b) for b in boxes] for a in true_boxes], (len(true_boxes), len(boxes)))
    partner = dict(zip(*linear_sum_assignment(-overlaps), strict=True))
    return [(partner.get(at), overlaps[at, partner[at]] if at in partner else 0) for at in range(len(true_boxes))]


def dice(a, b):
    return 2 * np.sum(a & b) / (a.sum() + b.sum())


def fold_network(entries, path):
    if not path.exists():
        from napari_polypcad.endoscopy.learning.outlines.export import export_outliner
        from napari_polypcad.endoscopy.learning.outlines.network import Encoder
        from napari_polypcad.endoscopy.learning.outlines.training import train_network

        frames = [(frame.view, frame.mask) for frame in (entry.load() for entry in entries)]
        export_outliner(train_network(frames, Encoder.pretrained(), epochs=EPOCHS, bfloat16=True), path, {})
    return load_network(path, OUTLINE_KIND)


def rerecorded(frame, height, screen):
    """The view as JPEG, `height` pixels high, on a larger screen with text and a status bar."""
    size = (round(height * frame.view.rgb.shape[1] / frame.view.rgb.shape[0]), height)
    picture, corner = Image.new("RGB", screen), (screen[0] - size[0] - 8, 0)
    picture.paste(Image.fromarray(frame.view.rgb).resize(size, Image.Resampling.BICUBIC), corner)
    pen = ImageDraw.Draw(picture)
    pen.rectangle((0, height, *screen), fill=(30, 60, 140))
    pen.text((5, 5), "NAME\n01/01/2000\n12:00:00", font_size=height // 25)
    picture.save(stream := io.BytesIO(), "JPEG", quality=90)
    view, masks = find_view(np.asarray(Image.open(stream))), []
    for mask, _ in frame.polyps:
        whole = Image.new("1", screen)
        whole.paste(Image.fromarray(mask).resize(size), corner)
        masks.append(view.from_frame(np.asarray(whole, np.uint8) > 0))
    return view, masks


def polyp_free_crop(frame):
    """The largest strip of the view beside all its polyps, if it is at least a third of the view."""
    (row0, column0, row1, column1), rgb = bounding_box(ndimage.maximum_filter(frame.mask, 31)), frame.view.rgb
    strip = max(rgb[:row0], rgb[row1:], rgb[:, :column0], rgb[:, column1:], key=np.size)
    return find_view(np.ascontiguousarray(strip)) if strip.size > rgb.size / 3 else None


def score_frame(frame, network, models):
    """Yields (figure, value): some once for the frame, some once for each polyp."""
    view, outlines = frame.view, find_outlines(frame.view, network)

    def probability(view, mask, method="default"):
        return models[method].probabilities(measure(cut_crop(view, mask), models[method].blocks)).item()

    yield "frame: Dice", dice(frame.mask, np.any([view.inside & False, *(each.mask for each in outlines)], axis=0))
    yield "frame: false outlines", sum(frame.mask[each.mask].mean() < 0.1 for each in outlines)
    yield "frame: has a false outline", any(frame.mask[each.mask].mean() < 0.1 for each in outlines)
    yield "frame: refused", find_flaw(view) is not None
    if crop := polyp_free_crop(frame):
        yield "other: polyp-free strips with an outline", bool(find_outlines(crop, network))
    boxes = [bounding_box(mask) for mask, _ in frame.polyps]
    quick = matches(boxes, [bounding_box(each.mask) for each in find_outlines(view, network, thorough=False)])
    for at, (partner, shared) in enumerate(matches(boxes, [bounding_box(each.mask) for each in outlines])):
        mask, box = frame.polyps[at][0], np.zeros_like(view.inside)
        box[boxes[at][0] : boxes[at][2], boxes[at][1] : boxes[at][3]] = True
        yield "polyp: found at box overlap 0.5", shared >= 0.5
        yield "polyp: found so in one pass, as in video", quick[at][1] >= 0.5
        yield "polyp: touched by an outline", shared > 0
        yield "polyp: Dice of its box", dice(box, mask)
        yield "polyp: Dice of its box after k-means", dice(refine_outline(view, box), mask)
        for method in models:
            found = probability(view, outlines[partner].mask, method) if shared > 0 else np.nan
            yield f"class: {method}, automatic outlines", found
    for height, screen in ((1024, (1920, 1080)), (288, (480, 304))):
        other, masks = rerecorded(frame, height, screen)
        for mask in masks:
            yield f"class: default, given outlines, on a {screen[0]}×{screen[1]} screen", probability(other, mask)


def print_classes(name, table, p):
    known = np.isfinite(p)
    truth, p = table.neoplastic[known], p[known]
    found = estimates(truth, p, table.group[known])
    share, right = confident_calls(truth, p, CONFIDENT)
    error = np.abs(np.subtract(*reliability(truth, p))).mean()
    print(f"{name}: {len(p)} polyps, AUC {found['AUC']}, accuracy {found['accuracy']}, ", end="")
    print(f"{share:.1%} called and {right:.1%} of those right, calibration error {error:.3f}")


def bare_frames(entries, table, automatic):
    """Whether a frame holds a neoplastic polyp: from its whole view, against the highest automatic outline."""

    def whole(entry):
        frame = entry.load()
        return LabelledFrame(frame.key, frame.view, [(frame.view.inside, any(label for _, label in frame.polyps))])

    frames = measure_polyps([ListedFrame(lambda entry=entry: whole(entry), entry.group) for entry in entries])
    print_classes("frames, whole view", frames, cross_validate(frames, RECIPES["default"])[0])
    highest = np.array([np.nan_to_num(automatic[table.entry == at]).max() for at in frames.entry])
    print_classes("frames, automatic outlines", frames, highest)


def score_clip(path, boxes_path, outliner):
    (clip,) = find_sources([path])
    analysis, marks = (
        analyse_clip(clip, models=Models(outliner=load_network(outliner, OUTLINE_KIND))),
        defaultdict(list),
    )
    truth = [
        [np.array(box["bbox"])[[1, 0, 3, 2]] for box in boxes] for boxes in json.loads(boxes_path.read_text())["frames"]
    ]
    for track in analysis.tracks:
        on_polyp = sum(any(overlap(seen.box, box) > 0.1 for box in truth[seen.index]) for seen in track.sightings)
        call = track.prediction and f"{track.prediction.label} {track.prediction.p_neoplastic:.2f}"
        span = f"frames {track.sightings[0].index}-{track.sightings[-1].index}"
        print(f"track {track.number}: {span}, on a polyp in {on_polyp} of {len(track.sightings)}, {call or 'brief'}")
        for seen in track.sightings:
            marks[seen.index].append(seen.box)
    overlaps = np.array([shared for at, boxes in enumerate(truth) for _, shared in matches(boxes, marks[at])])
    false = [
        sum(all(overlap(mark, box) <= 0.1 for box in boxes) for mark in marks[at]) for at, boxes in enumerate(truth)
    ]
    print(f"{len(overlaps)} boxes: {np.sum(overlaps >= 0.5)} found at 0.5, {np.sum(overlaps > 0.1)} at 0.1")
    print(f"{sum(false)} false marks in {np.count_nonzero(false)} of {len(truth)} frames", *analysis.notes)


def main(data, work, *clip):
    entries = find_entries(data)
    table = measure_polyps(entries)
    folds, figures = table.folds(), defaultdict(lambda: defaultdict(list))
    for fold in range(FOLDS):
        training = table.rows(folds != fold)
        network = fold_network([entries[at] for at in np.unique(training.entry)], work / f"fold{fold}.onnx")
        models = {method: train(training, method) for method in RECIPES}
        for method, model in models.items():
            held_out = table.rows(folds == fold)
            for at, p in zip(held_out.entry, model.probabilities(held_out.features), strict=True):
                figures[f"class: {method}, given outlines"][at].append(p)
        for at in np.unique(table.entry[folds == fold]):
            for name, value in score_frame(entries[at].load(), network, models):
                figures[name][at].append(value)
    columns = {name: np.concatenate([found[at] for at in sorted(found)]) for name, found in figures.items()}
    for name, values in sorted(columns.items()):
        if name.startswith("class"):
            print_classes(name, table, values)
            continue
        weights = group_resamples([entries[at].group for at in sorted(figures[name]) for _ in figures[name][at]])
        low, high = np.percentile(weights @ values / weights.sum(axis=1), [2.5, 97.5])
        print(f"{name}: {values.mean():.3f} ({low:.2f}–{high:.2f}) of {len(values)}")
    given, automatic = (columns[f"class: default, {kind} outlines"] for kind in ("given", "automatic"))
    print_classes("class: default, automatic, a miss counted as 0.5", table, np.nan_to_num(automatic, nan=0.5))
    for name in (name for name in columns if "screen" in name):
        print(f"{name}: mean change in probability {np.abs(columns[name] - given).mean():.3f}")
    found = columns["polyp: found at box overlap 0.5"]
    print(f"found: neoplastic {found[table.neoplastic].mean():.3f}, others {found[~table.neoplastic].mean():.3f}")
    several = np.bincount(table.entry)[table.entry] > 1
    print(f"found: alone in the frame {found[~several].mean():.3f}, among several {found[several].mean():.3f}")
    print(f"without the first fold, on which the thresholds were chosen: found {found[folds > 0].mean():.3f}")
    bare_frames(entries, table, automatic)
    for outliner in (SHIPPED_OUTLINER, *sorted(work.glob("fold*.onnx"))) if clip else ():
        print(f"The clip, by {outliner.name}")
        score_clip(*clip, outliner)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
