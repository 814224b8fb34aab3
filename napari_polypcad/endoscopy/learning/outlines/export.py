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

from napari_polypcad.endoscopy.learning.outlines.network import ENCODER, Encoder, OutlineNetwork
from napari_polypcad.endoscopy.networks import APPEARANCE_KIND, OUTLINE_KIND
from napari_polypcad.storage.files import replacing

_OPSET = 20
_SMALL_TENSOR = 1000


class _MiddleStages(torch.nn.Module):
    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, x: torch.Tensor) -> list[torch.Tensor]:
        return self.encoder(x)[1:3]


def _halve_weights(graph: onnx.GraphProto) -> None:
    """Store large weights as float16. The runtime casts them back once, on loading."""
    for tensor in graph.initializer:
        weights, name = numpy_helper.to_array(tensor), tensor.name
        if weights.dtype == np.float32 and weights.size > _SMALL_TENSOR:
            tensor.CopyFrom(numpy_helper.from_array(weights.astype(np.float16), f"{name}.half"))
            graph.node.insert(0, helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT))


def _export(module: torch.nn.Module, outputs: list[str], path: Path, kind: str, card: dict[str, Any]) -> None:
    axes = {name: {2: f"{name}_rows", 3: f"{name}_columns"} for name in ("pixels", *outputs)}
    # The tracing exporter, since the newer one writes the paths of the source files into the model.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        torch.onnx.export(
            module.eval(),
            (torch.zeros(1, 3, 64, 64),),
            stream := io.BytesIO(),  # type: ignore[arg-type]
            input_names=["pixels"],
            output_names=outputs,
            dynamic_axes=axes,
            opset_version=_OPSET,
            dynamo=False,
        )
    model = onnx.load_from_string(stream.getvalue())
    _halve_weights(model.graph)
    helper.set_model_props(model, {"format": kind, "version": "1", "card": json.dumps(card)})
    with replacing(path) as scratch:
        scratch.write_bytes(model.SerializeToString())


def export_outliner(network: OutlineNetwork, path: Path, card: dict[str, Any]) -> None:
    _export(network, ["logits"], path, OUTLINE_KIND, {"encoder": ENCODER, **card})


def export_appearance(encoder: Encoder, path: Path) -> None:
    _export(_MiddleStages(encoder), ["stride8", "stride16"], path, APPEARANCE_KIND, {"encoder": ENCODER})
