"""From outlined frames to network files: training, calibrating and scoring."""

import hashlib
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from napari_polypcad.endoscopy.learning.dataset import LabelledFrame, ListedFrame, load_frames
from napari_polypcad.endoscopy.learning.outlines import network as networks
from napari_polypcad.endoscopy.learning.outlines.examples import stored
from napari_polypcad.endoscopy.learning.outlines.scoring import calibrate, peaks, score_frame, summary
from napari_polypcad.endoscopy.learning.outlines.training import train_network
from napari_polypcad.endoscopy.networks import FORMAT_VERSION, OUTLINE_KIND, load_network, video_companion
from napari_polypcad.endoscopy.outlining.outlines import outlines_of, polyp_logits
from napari_polypcad.errors import InputError
from napari_polypcad.networks.export import export_network
from napari_polypcad.networks.training import Run
from napari_polypcad.progress import Progress, silent

_TRANSFORMER_EPOCHS_SHARE = 0.2  # its examples cost several times as much as the quick network's


@dataclass(frozen=True)
class OutlineTraining:
    epochs: int = 30
    """How many examples to draw for each frame. Hard frames give more of them."""
    careful: bool = False
    """Whether stills get a transformer too, or only two looks by the quick network."""
    seed: int = 0
    bfloat16: bool = False


def _outlined(entries: Sequence[ListedFrame], progress: Progress) -> dict[str, np.ndarray]:
    """The frames with given outlines, as training stores them. Of two with the same pixels, the later counts."""
    frames, any_polyp = {}, False
    for frame in load_frames(entries, progress):
        if frame.outlined:
            frames[frame.key] = stored(frame.view, frame.mask)
            any_polyp |= bool(frame.polyps)
    if not any_polyp:
        raise InputError("None of the frames has a mask with a polyp.")
    return frames


def export_outliner(network: networks.OutlineNetwork, path: Path, card: dict[str, Any]) -> None:
    """`card` must hold the network's `calibration`."""
    side = network.side_px
    export_network(network, path, (OUTLINE_KIND, FORMAT_VERSION), {**card, "side_px": side}, (3, side, side))


def _finish(
    network: networks.OutlineNetwork, path: Path, card: dict[str, Any], held_out: Sequence[LabelledFrame]
) -> dict[str, Any]:
    """Write the network, calibrated and scored on `held_out` as the plugin runs it, and return its card."""
    card = {**card, "encoder": network.encoder_name, "calibration": network.usual_calibration}
    export_outliner(network, path, card)
    if held_out:
        written = load_network(path, OUTLINE_KIND)
        seen = [(frame, polyp_logits(frame.view, written)) for frame in held_out]
        marks = (mark for frame, logits in seen for mark in peaks(logits, frame.view.inside, frame.mask))
        card["calibration"] = calibrate(marks) or card["calibration"]
        written = replace(written, card={**written.card, **card})
        outlined = [(outlines_of(logits, frame.view.inside, written), frame.polyps) for frame, logits in seen]
        card["held out"] = summary([score_frame(found, [mask for mask, _ in polyps]) for found, polyps in outlined])
        export_outliner(network, path, card)
    return card


def train_outliner(
    entries: Sequence[ListedFrame],
    path: Path,
    training: OutlineTraining,
    *,
    hold_out: Collection[str] = (),
    resume: bool = True,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Train outline networks, and write what `networks.load_outliner` reads.

    Parameters
    ----------
    entries : sequence of ListedFrame
        Those with a mask, and those labelled as polyp-free, are used.
    path : Path
        The `.onnx` file. Beside it, the network for video is written as `NAME-video.onnx`.
    training : OutlineTraining
    hold_out : collection of str
        Groups that are not trained on, but calibrate the confidence and are scored.
    resume : bool
        Go on from the checkpoints that a stopped run with the same frames and settings left beside `path`.

    Returns
    -------
    card : dict
        What the network at `path` was trained on, with the quick one's card under 'video'.
    """
    groups = {name.casefold() for name in hold_out}
    if unknown := groups - {entry.group for entry in entries}:
        raise InputError(f"No frame is in the group '{min(unknown)}'.")
    unseen = [frame for frame in load_frames([e for e in entries if e.group in groups], progress) if frame.outlined]
    frames = torch.from_numpy(np.stack([*_outlined([e for e in entries if e.group not in groups], progress).values()]))
    digest = hashlib.sha256(repr(training).encode())
    digest.update(frames.numpy().data)
    stages = ("quick", "careful")
    checkpoints = [path.with_name(f"{path.stem}-{digest.hexdigest()[:8]}-{stage}.checkpoint") for stage in stages]
    for checkpoint in () if resume else checkpoints:
        checkpoint.unlink(missing_ok=True)
    torch.manual_seed(training.seed)
    quick = networks.QuickNetwork(networks.pretrained_convnext())
    # Downloaded now, so that a failure comes before the hours of training.
    tokens = networks.TokenNetwork(networks.pretrained_transformer()) if training.careful else None
    run = Run(checkpoints[0], training.seed, training.bfloat16, progress)
    train_network(quick, frames, training.epochs, run)
    for_stills: networks.OutlineNetwork = networks.TwoLooks(quick)
    if tokens:
        epochs = math.ceil(training.epochs * _TRANSFORMER_EPOCHS_SHARE)
        train_network(tokens, frames, epochs, replace(run, checkpoint=checkpoints[1]))
        for_stills = networks.CarefulNetwork(quick, tokens)
    progress("Writing the networks", 0)
    facts = {"frames": len(frames), "epochs": training.epochs}
    video = _finish(quick, video_companion(path), facts, unseen)
    card = _finish(for_stills, path, {**facts, "video": video}, unseen)
    for checkpoint in checkpoints:
        checkpoint.unlink(missing_ok=True)
    return card
