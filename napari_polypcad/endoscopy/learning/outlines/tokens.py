"""Training a head on a frozen encoder. Encoding costs thirty times as much as the head, so it is done only once."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from napari_polypcad.endoscopy.learning.outlines.examples import Examples
from napari_polypcad.endoscopy.learning.outlines.network import TokenEncoder, TokenHead
from napari_polypcad.endoscopy.learning.outlines.training import (
    LOSS_PX,
    Run,
    best_device,
    fit,
    one_epoch,
    resized,
    shuffled,
)

_CROP = 0.88
_MOST_EXAMPLES = 4000  # 1.3 MB each, on disk
_MOST_OF_A_FRAME = 4
_AT_ONCE = 4
_EPOCHS = 8


def _encoded_examples(encoder: TokenEncoder, frames: Tensor, path: Path, run: Run) -> np.ndarray:
    """Records of `tokens` and `truth`, in a file that a stopped run goes on filling."""
    examples = Examples(frames.to(best_device()), _CROP)
    order = shuffled(one_epoch(examples), _MOST_OF_A_FRAME, run.seed)[:_MOST_EXAMPLES]
    side = encoder.side_px // encoder.encoder.config.patch_size
    layout = [("tokens", "f2", (encoder.channels, side, side)), ("truth", "f2", (1, LOSS_PX, LOSS_PX)), ("done", "?")]
    records = np.memmap(path, layout, "r+" if path.exists() else "w+", shape=len(order))
    encoder.to(best_device())
    for first in range(0, len(order), _AT_ONCE):
        run.progress("Encoding examples", first / len(order))
        batch = records[first : first + _AT_ONCE]
        if not batch["done"].all():
            torch.manual_seed(run.seed * len(order) + first)
            pixels, truth = examples.draw(order[first : first + _AT_ONCE].to(examples.device), encoder.side_px)
            with torch.no_grad(), run.precision():
                batch["tokens"] = encoder(pixels).half().cpu()
            batch["truth"] = resized(truth, LOSS_PX).cpu()
            batch["done"] = True
    return records


def fit_head(head: TokenHead, records: np.ndarray, run: Run) -> None:
    def draw(index: Tensor) -> tuple[Tensor, Tensor]:
        batch = records[index.numpy()]
        maps = [torch.from_numpy(batch[name].copy()).to(best_device()).float() for name in ("tokens", "truth")]
        # Mirrored tokens are nearly those of the mirrored picture, and keep the head from learning examples by heart.
        mirrored = [axis for axis in (2, 3) if torch.rand(()) < 0.5]
        return maps[0].flip(mirrored), maps[1].flip(mirrored)

    fit(head, draw, torch.arange(len(records)), _EPOCHS, run)


def train_head(encoder: TokenEncoder, frames: Tensor, examples_path: Path, run: Run) -> TokenHead:
    """A head for `encoder`, fitted to `frames`, which are as `examples.stored` gives them."""
    torch.manual_seed(run.seed)
    head = TokenHead(encoder.channels)
    fit_head(head, _encoded_examples(encoder, frames, examples_path, run), run)
    return head
