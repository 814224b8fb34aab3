"""A polyp's subbands as image layers, laid over it."""

from napari.layers import Image

from napari_polypcad.endoscopy.features.inspection import Inspection
from napari_polypcad.widgets.endoscopy.canvas.layers import FRAME, Layers, set_visible


def show_bands(layers: Layers, inspection: Inspection | None, shown: int) -> None:
    """Only the band numbered `shown` is visible. With no `inspection`, none is."""
    stack = layers.viewer.layers
    if inspection is None or not layers.on_stage:
        for layer in layers.others:
            set_visible(layer, False)
        return
    names = [layer.name for layer in layers.others if layer in stack]
    if names != [band.name for band in inspection.bands]:
        remove_bands(layers)
        active, frame = stack.selection.active, layers.present(FRAME)
        layers.others = [Image(band.coefficients.copy(), name=band.name, visible=False) for band in inspection.bands]
        for layer in layers.others:
            stack.insert(0 if frame is None else stack.index(frame) + 1, layer)
        stack.selection.active = active
    for number, (layer, band) in enumerate(zip(layers.others, inspection.bands, strict=True)):
        if layer.data is not band.coefficients:
            layer.data, layer.scale, layer.translate = band.coefficients, inspection.scale, inspection.translate
            layer.contrast_limits_range = layer.contrast_limits = band.limits
        set_visible(layer, number == shown)


def remove_bands(layers: Layers) -> None:
    for layer in layers.others:
        if layer in layers.viewer.layers:
            layers.viewer.layers.remove(layer)
    layers.others = []
