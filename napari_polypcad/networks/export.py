"""From PyTorch modules to the ONNX files that the plugin runs."""

import io
import json
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

from napari_polypcad.storage.files import replacing

_OPSET, _EXAMPLE_SIDE = 20, 32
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


def export_network(
    module: torch.nn.Module, path: Path, form: tuple[str, int], card: dict[str, Any], shape: Sequence[int | None]
) -> None:
    """Write a module for `running.read_network`. `form` is its kind and version; in `shape`, None is a free side."""
    example, stream = torch.zeros(1, *(side or _EXAMPLE_SIDE for side in shape)), io.BytesIO()
    free_sides = {axis: f"side {axis}" for axis, side in enumerate(shape, 1) if side is None}
    # The tracing exporter, since the newer one writes the paths of the source files into the model.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module.cpu().eval(),
            (example,),
            stream,  # type: ignore[arg-type]
            input_names=["pixels"],
            dynamic_axes={"pixels": free_sides},
            opset_version=_OPSET,
            dynamo=False,
        )
    model = onnx.load_from_string(stream.getvalue())
    _shrink_weights(model.graph)
    helper.set_model_props(model, {"format": form[0], "version": str(form[1]), "card": json.dumps(card)})
    with replacing(path) as scratch:
        scratch.write_bytes(model.SerializeToString())
