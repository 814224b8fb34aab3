"""Outlines, lesion videos and classes on real data. DATA holds NeoPolyp's frames.csv, centres/ and histology/.

    python benchmarks/endoscopy_accuracy.py outlines DATA CENTRE [--outliner FILE] [--quick]
    python benchmarks/endoscopy_accuracy.py videos DATA [--every N]
    python benchmarks/endoscopy_accuracy.py splices DATA
    python benchmarks/endoscopy_accuracy.py classes DATA WORK
    python benchmarks/endoscopy_accuracy.py lesions DATA WORK

WORK is what endoscopy_models.py wrote. Classes are always from a model that saw nothing of that lesion or day.
"""

from dataclasses import replace
from itertools import islice, pairwise
from pathlib import Path

import numpy as np
import typer

from napari_polypcad.endoscopy.analysis import Models
from napari_polypcad.endoscopy.classifier import FrameModel
from napari_polypcad.endoscopy.clips import Clip, Video
from napari_polypcad.endoscopy.learning.dataset import find_entries, load_frames
from napari_polypcad.endoscopy.learning.evaluation.metrics import confident_calls
from napari_polypcad.endoscopy.learning.evaluation.report import subset_estimates
from napari_polypcad.endoscopy.learning.fitting import DESIGNS, cross_validate, train
from napari_polypcad.endoscopy.learning.outlines.scoring import score_frame, summary
from napari_polypcad.endoscopy.learning.polyp_table import measure_polyps
from napari_polypcad.endoscopy.networks import load_outliner
from napari_polypcad.endoscopy.nsct import PAPER_FILTERS
from napari_polypcad.endoscopy.outlining.outlines import SURE_CONFIDENCE
from napari_polypcad.endoscopy.video import analyse_clip
from napari_polypcad.progress import silent

app = typer.Typer(help=__doc__)
SPLICED_FRAMES = 50


def lesion_videos(data):
    return sorted((data / "histology/videos").glob("*.mp4"))


@app.command()
def outlines(data: Path, centre: str, outliner: Path | None = None, quick: bool = False):
    """One centre's frames: with every mark that is listed, and with the sure ones alone."""
    models, listed, sure = Models(outliner=load_outliner(outliner)), [], []
    entries = [entry for entry in find_entries(data / "centres/frames.csv") if entry.group.startswith(centre)]
    for frame in load_frames(entries, silent):
        found, polyps = models.outlines(frame.view, thorough=not quick), [mask for mask, _ in frame.polyps]
        listed.append(score_frame(found, polyps))
        sure.append(score_frame([outline for outline in found if outline.confidence >= SURE_CONFIDENCE], polyps))
    print("listed", summary(listed), "\nsure  ", summary(sure))


def search_videos(data, every, models_for):
    counts, right = [], {}
    for path in lesion_videos(data):
        tracks = analyse_clip(Video(path), models=models_for(path.stem.removesuffix("_WL")), every=every).tracks
        classed = sorted((track for track in tracks if track.prediction), key=lambda track: -len(track.sightings))
        counts.append(len(classed))
        calls = [f"{len(track.sightings)} frames, p {track.prediction.p_neoplastic:.2f}" for track in classed]
        print(f"{path.stem:20} {len(tracks) - len(classed)} without a class;", "; ".join(calls), flush=True)
        histology = path.stem.split("_")[0]
        agrees = bool(classed) and (classed[0].prediction.p_neoplastic >= 0.5) == (histology != "hyperplastic")
        right.setdefault(histology, []).append(agrees)
    print(f"{np.mean(counts):.2f} classed polyps a video; none in {counts.count(0)}")
    print("The longest is right in", {histology: f"{sum(own)} of {len(own)}" for histology, own in right.items()})


@app.command()
def videos(data: Path, every: int = 1):
    """The shipped models, whose classifier has seen these lesions: only the counts mean something."""
    search_videos(data, every, lambda lesion: Models())


class Spliced(Clip):
    path = Path("spliced")
    seconds = np.arange(2 * SPLICED_FRAMES) / 25

    def __init__(self, *paths):
        self.parts = [frame for path in paths for _, frame in islice(Video(path).frames(), SPLICED_FRAMES)]

    def frames(self, start=0, every=1):
        return islice(enumerate(self.parts), start, None, every)


@app.command()
def splices(data: Path, every: int = 2):
    """Two seconds of each lesion, and then two of the next."""
    pairs, joined = list(pairwise(lesion_videos(data))), 0
    for pair in pairs:
        tracks = analyse_clip(Spliced(*pair), every=every).tracks
        joined += any(track.sightings[0].index < SPLICED_FRAMES <= track.sightings[-1].index for track in tracks)
    print(f"A track crosses the cut in {joined} of {len(pairs)} spliced clips")


def both_sets(data, work):
    return measure_polyps(find_entries(data / "frames.csv") + find_entries(work / "histology.csv"))


def print_estimates(method, table, p):
    for name, units in subset_estimates(table, p).items():
        for unit, found in units.items():
            print(f"{method}, {name}, {unit}:", *(f"{measure} {found[measure]}," for measure in list(found)[:4]))


def report_classes(table, method="default"):
    """Print the figures, and return the classifier that each group was left out of."""
    design = DESIGNS[method]
    p, fitted = cross_validate(table, design)
    print_estimates(method, table, p)
    models = [FrameModel(design.blocks, PAPER_FILTERS, each.scaling, (each.scorer,), {}) for each in fitted]
    folds = table.folds()
    distant = np.choose(folds, [model.probabilities(table.degraded) for model in models])
    for source in np.unique(table.source):
        own = table.source == source
        called, right = confident_calls(table.neoplastic[own], p[own], 0.75)
        changes = [f"{np.mean((p - distant)[own & (table.neoplastic == kind)]):+.3f}" for kind in (False, True)]
        print(f"{source}: {called:.0%} called, {right:.1%} of them right; near less far, by class:", *changes)
    return {group: models[fold] for group, fold in zip(table.group, folds, strict=True)}


@app.command()
def classes(data: Path, work: Path, every: int = 1):
    """Five folds by day and lesion; then each lesion video, with the classifier of its fold."""
    table = both_sets(data, work)
    report_classes(table, "paper")
    left_out = report_classes(table)
    search_videos(data, every, lambda lesion: replace(Models(), classifier=left_out[lesion]))


@app.command()
def lesions(data: Path, work: Path):
    """Each lesion with histology, by a classifier that was trained on everything else."""
    table = both_sets(data, work)
    with_histology, p = table.source == "histology.csv", np.zeros(len(table.group))
    for lesion in np.unique(table.group[with_histology]):
        own = table.group == lesion
        p[own] = train(table.rows(~own)).probabilities(table.rows(own).features)
    print_estimates("default", table.rows(with_histology), p[with_histology])


if __name__ == "__main__":
    app()
