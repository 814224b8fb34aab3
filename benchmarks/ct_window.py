"""How quickly the CT widget answers in a real 1366×768 window, on a scan with planted polyps.

xvfb-run -a -s "-screen 0 1366x768x24" python benchmarks/ct_window.py SCAN [--scans 50]
"""

import argparse
import os
import tempfile
import time
from dataclasses import replace

import napari
import numpy as np
import psutil
from napari.layers import Layer
from qtpy.QtCore import QEvent
from qtpy.QtWidgets import QApplication

from napari_polypcad.ct.pictures.inside import look, paint
from napari_polypcad.ct.pipeline import Pipeline
from napari_polypcad.ct.reading import read_scan
from napari_polypcad.ct.review.marks import Verdict
from napari_polypcad.ct.simulation.conditions import dithered
from napari_polypcad.ct.simulation.planting import plant_polyps
from napari_polypcad.widgets.ct.reader import Loaded


class Bench:
    def __init__(self):
        self.viewer = napari.Viewer()
        dock, self.widget = self.viewer.window.add_plugin_dock_widget("napari-polypcad", "CT colonography")
        dock.window().setGeometry(0, 0, 1366, 768)
        self.blocks = []

    def run(self, action, until=lambda: True):
        """Seconds from the action until the condition holds and the window is painted; then waits for the rest."""
        started = last = time.perf_counter()
        action()
        answered = None
        while answered is None or self.widget.busy:
            is_met = until()
            QApplication.processEvents()
            QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)  # as the real event loop does
            self.blocks.append((now := time.perf_counter()) - last)
            answered = answered or (now - started if is_met else None)
            last = now
            time.sleep(0.002)
        return answered

    def finish(self, action):
        return self.run(action, lambda: not self.widget.busy)

    def open(self, scan):
        self.viewer.layers.clear()
        return self.finish(lambda: self.viewer.add_layer(Layer.create(*Loaded(scan, "scan").layer_data())))


def responses(bench, scan):
    widget, session, controls = bench.widget, bench.widget.session, bench.widget.tuning.controls
    bench.open(scan)
    bench.blocks.clear()
    whole = bench.finish(widget.find_button.click)
    blocks = {"detecting": max(bench.blocks)}
    bench.blocks.clear()
    times = {
        "next candidate": [bench.run(lambda: session.step(1)) for _ in range(12)],
        "verdict and next": [bench.run(lambda: session.judge(Verdict.POLYP)) for _ in range(6)],
    }
    bench.finish(lambda: widget.tabs.setCurrentIndex(2))
    times["operating point"] = [
        bench.run(lambda v=v: setattr(controls.min_score, "value", v)) for v in (0.9, 0.3, 0.1, 0.7, 0.5)
    ]
    times["smoothing preview"] = [
        bench.run(lambda v=v: setattr(controls.iterations, "value", v), lambda: widget.focus.preview is not None)
        for v in (25, 8, 15)
    ]
    blocks["reviewing and tuning"] = max(bench.blocks)
    bench.blocks.clear()
    for ndisplay in (3, 2):
        bench.finish(lambda n=ndisplay: setattr(bench.viewer.dims, "ndisplay", n))
    blocks["napari's switch between 2D and 3D"] = max(bench.blocks)
    times["opening again, after reading"] = [bench.open(scan)]
    print(f"Whole detection: {whole:.1f} s, {len(session.order())} listed")
    for name, each in times.items():
        print(
            f"{name}: median {np.median(each):.3f} s (1/{whole / np.median(each):.0f} of that), worst {max(each):.3f} s"
        )
    for name, seconds in blocks.items():
        print(f"Longest block, {name}: {seconds:.2f} s")


def flight(bench):
    flying, wall = bench.widget.flying, bench.widget.focus.wall
    bench.widget.tabs.setCurrentIndex(3)
    bench.finish(flying.enter)
    stations = np.linspace(0, flying.flight.centreline.length_mm, 100)
    started = time.perf_counter()
    for distance_mm in stations:
        paint(view := look(wall, flying.flight.camera(distance_mm, 1, flying.view_angle_deg), 512, 512))
        flying.flight.note_seen(view)
    print(
        f"Fly-through at 512×512, with coverage: {len(stations) / (time.perf_counter() - started):.1f} frames a second"
    )
    seconds = sum(bench.run(lambda mm=mm: flying.stand_at(mm)) for mm in stations)
    height, width = bench.widget.views.inside.seen.depth.shape
    print(
        f"In the window at {width}×{height}, with slices, map and strip: {len(stations) / seconds:.1f} frames a second"
    )
    flying.leave()


def memory(bench, scan, count):
    used = []
    for number in range(count):
        bench.open(replace(scan, hu=scan.hu + np.int16(number % 2), grid=scan.grid.shifted([number + 1, 0, 0])))
        bench.finish(bench.widget.find_button.click)
        used.append(psutil.Process().memory_info().rss / 2**30)
    print(f"Memory after {count} scans is {used[-1] / used[min(4, count - 1)]:.2f}× that after 5 ({used[-1]:.2f} GiB)")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scan")
    parser.add_argument("--scans", type=int, default=0, help="only open and search this many copies, and show memory")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["POLYPCAD_HOME"] = scratch
        rng = np.random.default_rng(0)
        scan = dithered(read_scan(arguments.scan), rng)
        scan, _ = plant_polyps(scan, Pipeline(scan).lumen(), 12, rng)
        bench = Bench()
        if arguments.scans:
            memory(bench, scan, arguments.scans)
        else:
            responses(bench, scan)
            flight(bench)
        bench.viewer.close()


if __name__ == "__main__":
    main()
