"""The evaluation's plots."""

import numpy as np
from matplotlib.figure import Figure

from napari_polypcad.ct.learning.evaluation.figures import TABLE_RATES
from napari_polypcad.ct.learning.evaluation.measuring import RATES, Curve
from napari_polypcad.documents.pages import Block, Picture, Table


def froc_blocks(title: str, curves: dict[str, Curve], polyps: str) -> list[Block]:
    """A plot of the curves with their intervals, and the same as a table. `polyps` says of which kind they are."""
    curves = {name: curve for name, curve in curves.items() if curve.polyps}
    if not curves:
        return []
    figure = Figure((6.4, 3.8))
    axes = figure.subplots()
    for name, curve in curves.items():
        axes.plot(RATES, 100 * curve.sensitivity, label=name.replace("$", r"\$"))
        axes.fill_between(RATES, *(100 * curve.interval), alpha=0.15)
    axes.set(
        xlabel="False positives per scan",
        ylabel="Sensitivity (%)",
        title=f"{title} ({polyps})",
        xlim=(0, RATES[-1]),
        ylim=(None, 100.5),
    )
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right", fontsize=8)
    rows = [(name, curve.polyps, *map(curve.at, TABLE_RATES)) for name, curve in curves.items()]
    return [
        Picture.of_figure(figure),
        Table((title, polyps.capitalize(), *(f"At {rate} false positives" for rate in TABLE_RATES)), rows),
    ]


def size_plot(true_mm: np.ndarray, measured_mm: np.ndarray, polyps: str) -> Picture:
    figure = Figure((6.4, 3.2))
    axes = figure.subplots()
    axes.scatter(true_mm, measured_mm - true_mm, s=5, alpha=0.4)
    axes.axhline(0, color="black", linewidth=0.6)
    axes.set(xlabel="True size (mm)", ylabel="Measured − true (mm)", title=f"Size error ({polyps})")
    return Picture.of_figure(figure)
