"""Figures of one polyp or two: a subband with its axes, and the features against each class's range."""

import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from napari_polypcad.endoscopy.classifier import NEOPLASTIC, NON_NEOPLASTIC
from napari_polypcad.endoscopy.features.inspection import Inspection, Ranges
from napari_polypcad.errors import InputError
from napari_polypcad.storage.files import replacing

Named = tuple[str, Inspection]

_CLASS_COLOURS = {NON_NEOPLASTIC: "#17b89c", NEOPLASTIC: "#f0b400"}  # the window's, darkened for white paper
_POLYP_STYLES = (("o", "#111111"), ("X", "#c2185b"))
_DPI = 100
_FONT_PT, _TITLE_LETTERS = 8, 20


def _new_figure(size_px: tuple[int, int], footnote: str) -> Figure:
    figure = Figure((size_px[0] / _DPI, size_px[1] / _DPI), dpi=_DPI, layout="constrained")
    figure.supxlabel(footnote, fontsize=_FONT_PT - 1, color="0.35", parse_math=False)
    return figure


def _show_square(axes: Axes, inspection: Inspection, pixels: np.ndarray, **options: object) -> object:
    """A picture of the polyp's crop with its outline, on axes in the frame's pixels."""
    start, step = np.array(inspection.translate), np.array(inspection.scale)
    (top, left), (bottom, right) = start - step / 2, start + step * (np.array(pixels.shape[:2]) - 0.5)
    picture = axes.imshow(pixels, extent=(left, right, bottom, top), **options)  # type: ignore[arg-type]
    rows, columns = (start[axis] + step[axis] * np.arange(pixels.shape[axis]) for axis in (0, 1))
    axes.contour(columns, rows, inspection.crop.mask, [0.5], colors="cyan", linewidths=0.8)
    return picture


def _finish(figure: Figure) -> Figure:
    for axes in figure.axes:
        axes.tick_params(labelsize=_FONT_PT)
        for text in (axes.title, axes.xaxis.label, axes.yaxis.label):
            text.set(fontsize=_FONT_PT + 1, parse_math=False)
    return figure


def subband_figure(polyps: Sequence[Named], band: int, size_px: tuple[int, int], footnote: str) -> Figure:
    """For each polyp: the polyp, one subband enlarged, and its histogram with the fitted density. Scales are shared."""
    figure, bands = _new_figure(size_px, footnote), [inspection.bands[band] for _, inspection in polyps]
    low, high = min(each.limits[0] for each in bands), max(each.limits[1] for each in bands)
    if len(polyps) == 1:
        named = figure.subplot_mosaic([["band", "polyp"], ["band", "histogram"]], width_ratios=(2, 1))
        rows = [(named["polyp"], named["band"], named["histogram"])]
    else:
        rows = list(figure.subplots(len(polyps), 3))
    for (name, inspection), shown, (photo, enlarged, histogram) in zip(polyps, bands, rows, strict=True):
        _show_square(photo, inspection, inspection.crop.rgb)
        photo.set(title=textwrap.fill(name, 2 * _TITLE_LETTERS), xticks=[], yticks=[])
        picture = _show_square(enlarged, inspection, shown.coefficients, cmap="gray", vmin=low, vmax=high)
        enlarged.set(title=shown.name, xlabel="column of the frame (pixels)", ylabel="row (pixels)")
        figure.colorbar(picture, ax=enlarged, shrink=0.8)  # type: ignore[arg-type]
        edges = np.linspace(*shown.limits, len(shown.histogram) + 1)
        histogram.stairs(shown.histogram, edges, fill=True, color="#56b4e9", label="inside the outline")
        histogram.plot((edges[:-1] + edges[1:]) / 2, shown.fitted, color="#d55e00", label="fitted")
        histogram.set(xlim=(low, high), xlabel="coefficient (grey levels)", ylabel="density")
        histogram.set_title(f"α {shown.alpha:.3g}, β {shown.beta:.2f}")
        histogram.legend(fontsize=_FONT_PT - 1, frameon=False, loc="upper left", handlelength=1)
    return _finish(figure)


def _draw_against(axes: Axes, values: Mapping[str, np.ndarray], ranges: Mapping[str, np.ndarray]) -> None:
    """`values` are (features,) for each polyp, and `ranges` (features, 3) for each class."""
    for side, (label, percentiles) in zip((-1, 1), ranges.items(), strict=False):
        places, (low, median, high) = np.arange(len(percentiles)) + 0.18 * side, percentiles.T
        words = f"{label}: 10th to 90th percentile"
        axes.bar(places, high - low, 0.34, low, color=_CLASS_COLOURS[label], alpha=0.6, label=words)
        axes.hlines(median, places - 0.17, places + 0.17, colors="0.3", linewidth=0.8)
    for (marker, colour), (name, own) in zip(_POLYP_STYLES, values.items(), strict=False):
        axes.plot(own, marker, color=colour, markersize=5, label=name.replace("$", r"\$"))
    axes.use_sticky_edges = False
    axes.margins(0.01, 0.08)
    axes.grid(axis="y", alpha=0.25)


def ranges_figure(
    polyps: Sequence[Named], ranges: Mapping[str, Ranges] | None, channel: int, size_px: tuple[int, int], footnote: str
) -> Figure:
    """α, β and the GFD of each polyp, against the training polyps of each class if `ranges` are known."""
    figure, known, first = _new_figure(size_px, footnote), ranges or {}, polyps[0][1]
    pictures, plots = figure.subfigures(1, 2, squeeze=False, width_ratios=(1, 4))[0]
    for axes, (name, inspection), (_, colour) in zip(
        pictures.subplots(len(polyps), squeeze=False).ravel(), polyps, _POLYP_STYLES, strict=False
    ):
        _show_square(axes, inspection, inspection.crop.rgb)
        axes.set(xticks=[], yticks=[])
        axes.set_title(textwrap.fill(name, _TITLE_LETTERS), color=colour)
    alpha, beta, gfd = plots.subplots(3)
    for axes, part, words in ((alpha, "alpha", "α, the width"), (beta, "beta", "β, the shape")):
        values = {name: np.array([getattr(band, part) for band in each.bands]) for name, each in polyps}
        _draw_against(axes, values, {label: getattr(each, part)[channel] for label, each in known.items()})
        axes.set(ylabel=words)
        axes.set_xticks(range(len(first.bands)), [band.name.replace(" ", "\n") for band in first.bands])
    alpha.set_yscale("log")
    values = {name: each.descriptor.ravel() for name, each in polyps}
    _draw_against(gfd, values, {label: each.gfd.reshape(-1, 3) for label, each in known.items()})
    gfd.set(ylabel="GFD", yscale="log", xlabel="radial frequency ρ (above) and angular frequency φ (below)")
    gfd.set_xticks(range(first.descriptor.size), [f"{rho}\n{phi}" for rho, phi in np.ndindex(first.descriptor.shape)])
    plots.legend(
        *alpha.get_legend_handles_labels(), loc="outside upper center", ncols=2, fontsize=_FONT_PT, frameon=False
    )
    return _finish(figure)


def figure_pixels(figure: Figure) -> np.ndarray:
    """(rows, columns, 3) uint8."""
    (canvas := FigureCanvasAgg(figure)).draw()
    return np.array(canvas.buffer_rgba())[..., :3]


def save_figure(path: Path, figure: Figure) -> None:
    """As PNG, SVG or PDF, by the ending of `path`."""
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"A figure is written as .png, .svg or .pdf, which {path.name} is not.")
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=2 * _DPI)
