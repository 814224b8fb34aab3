"""From PyTorch modules to the ONNX files that the plugin runs."""

import io
import json
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

from napari_polypcad.endoscopy.learning.outlines.network import OutlineNetwork
from napari_polypcad.endoscopy.networks import FORMAT_VERSION, OUTLINE_KIND
from napari_polypcad.storage.files import replacing

_OPSET = 20
_SMALL_TENSOR, _LARGE_MATRIX = 1000, 100_000


def _shrink_weights(graph: onnx.GraphProto) -> None:
    """Store large matrices as bytes with a scale for each column, and other weights as float16.

    The runtime turns them back into float32 once, on loading.
    """
    for tensor in list(graph.initializer):
        weights, name = numpy_helper.to_array(tensor), tensor.name
        if weights.dtype != np.float32 or weights.size <= _SMALL_TENSOR:
            continue
        if weights.ndim == 2 and weights.size > _LARGE_MATRIX:
            scale = np.maximum(np.abs(weights).max(axis=0), np.finfo(np.float32).tiny) / 127
            small, widened = np.rint(weights / scale).astype(np.int8), f"{name}.widened"
            graph.initializer.append(numpy_helper.from_array(scale, f"{name}.scale"))
            graph.node.insert(0, helper.make_node("Mul", [widened, f"{name}.scale"], [name]))
        else:
            small, widened = weights.astype(np.float16), name
        tensor.CopyFrom(numpy_helper.from_array(small, f"{name}.small"))
        graph.node.insert(0, helper.make_node("Cast", [tensor.name], [widened], to=onnx.TensorProto.FLOAT))


def export_network(module: torch.nn.Module, path: Path, kind: str, card: dict[str, Any]) -> None:
    """Write a module that takes (1, 3, side, side) pixels, the side being the card's `side_px`."""
    example, stream = torch.zeros(1, 3, card["side_px"], card["side_px"]), io.BytesIO()
    # The tracing exporter, since the newer one writes the paths of the source files into the model.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module.cpu().eval(),
            (example,),
            stream,  # type: ignore[arg-type]
            input_names=["pixels"],
            opset_version=_OPSET,
            dynamo=False,
        )
    model = onnx.load_from_string(stream.getvalue())
    _shrink_weights(model.graph)
    helper.set_model_props(model, {"format": kind, "version": str(FORMAT_VERSION), "card": json.dumps(card)})
    with replacing(path) as scratch:
        scratch.write_bytes(model.SerializeToString())


def export_outliner(network: OutlineNetwork, path: Path, card: dict[str, Any]) -> None:
    """`card` must hold the network's `calibration`."""
    export_network(network, path, OUTLINE_KIND, {**card, "side_px": network.side_px})
