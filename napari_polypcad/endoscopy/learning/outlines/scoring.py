"""How good outlines are, and the calibration of their confidence. Nothing here needs PyTorch."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import LogisticRegression

from napari_polypcad.endoscopy.outlining.outlines import Outline, patches

Calibration = tuple[float, float]
"""The slope and midpoint that make an outline's confidence expit(slope · (peak logit − midpoint))."""

_FOUND_DICE = 0.3  # an outline this like a polyp's shows the reader where it is
_ON_POLYP = 0.25  # the share of a true mark that lies on a polyp
_FEWEST_OF_EACH = 10


def dice(first: np.ndarray, second: np.ndarray) -> float:
    """Twice the shared area of two boolean masks, over the sum of their areas."""
    areas = int(np.count_nonzero(first) + np.count_nonzero(second))
    return 2 * int(np.count_nonzero(first & second)) / max(areas, 1)


@dataclass(frozen=True)
class FrameScore:
    dice: float | None
    """Of all outlines against all polyps; None in a polyp-free frame."""
    found: tuple[bool, ...]
    """For each polyp."""
    marked: bool


def score_frame(outlines: Sequence[Outline], polyps: Sequence[np.ndarray]) -> FrameScore:
    if not polyps:
        return FrameScore(None, (), bool(outlines))
    masks = [outline.mask for outline in outlines]
    found = tuple(any(dice(mask, polyp) >= _FOUND_DICE for mask in masks) for polyp in polyps)
    return FrameScore(
        dice(np.any([np.zeros_like(polyps[0]), *masks], axis=0), np.any(polyps, axis=0)), found, bool(masks)
    )


def summary(scores: Sequence[FrameScore]) -> dict[str, float | None]:
    """Counts, the mean Dice of the frames with polyps, and the shares of polyps found and polyp-free frames marked."""
    dices = [score.dice for score in scores if score.dice is not None]
    found = [each for score in scores for each in score.found]
    marked = [score.marked for score in scores if score.dice is None]
    shares: dict[str, Sequence[float]] = {"Dice": dices, "polyps found": found, "polyp-free frames marked": marked}
    means = {name: round(float(np.mean(values)), 4) if values else None for name, values in shares.items()}
    return {"polyps": len(found), "polyp-free frames": len(marked), **means}


def peaks(logits: np.ndarray, inside: np.ndarray, truth: np.ndarray) -> list[tuple[float, bool]]:
    """For each patch of positive logits in a view: its peak, and whether it lies on a polyp of the boolean `truth`."""
    return [
        (float(logits[place][own].max()), bool(truth[place][own].mean() >= _ON_POLYP))
        for place, own in patches((logits > 0) & inside)
    ]


def calibrate(marks: Iterable[tuple[float, bool]]) -> Calibration | None:
    """Platt's method on the `peaks` of frames that the network never saw; None if they are too few to tell."""
    heights, true = np.reshape(list(marks), (-1, 2)).T
    if min(true.sum(), len(true) - true.sum()) < _FEWEST_OF_EACH:
        return None
    line = LogisticRegression(C=100).fit(heights[:, None], true)
    slope = line.coef_.item()
    return (round(slope, 3), round(-line.intercept_.item() / slope, 3)) if slope > 0 else None
