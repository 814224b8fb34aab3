"""How quickly the CT window answers, as `polypcad view` opens it, on the two positions of a study.

xvfb-run -a -s "-screen 0 1920x1080x24" python benchmarks/ct_window.py SUPINE PRONE

Each time runs from the action until the window has been painted. With --scans N, memory is measured instead.
"""

import argparse
import os
import tempfile
import time
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import numpy as np
import psutil
from qtpy.QtCore import QEvent
from qtpy.QtWidgets import QApplication

from napari_polypcad.ct.pictures.inside import look, paint
from napari_polypcad.ct.review.marks import Verdict
from napari_polypcad.widgets.ct.state.display import Layout
from napari_polypcad.widgets.launch import open_viewer


def run_events():
    QApplication.processEvents()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)  # as the real event loop does


class Bench:
    def __init__(self, paths):
        self.viewer = open_viewer(paths)
        (self.widget,) = self.viewer.window.dock_widgets.values()
        self.session, self.focus, self.board = self.widget.session, self.widget.focus, self.widget.board
        self.longest_block = 0.0
        self.rest()
        self.sources = [scan.source for scan in self.session.scans]
        self.session.declare_one_patient()
        self.session.searches.detect_unsearched()
        self.rest()

    def rest(self):
        """Until all that follows a pause is done: the overlay, and the sharper view from inside."""
        idle_since = time.perf_counter()
        while (started := time.perf_counter()) - idle_since < 0.5:
            run_events()
            self.longest_block = max(self.longest_block, time.perf_counter() - started)
            idle_since = time.perf_counter() if self.widget.busy else idle_since
            time.sleep(0.002)

    def time(self, action, until=lambda: True):
        """The seconds on the clock, and those of all processors."""
        started = time.perf_counter(), time.process_time()
        action()
        while not until():
            run_events()
            time.sleep(0.002)
        run_events()
        return np.subtract((time.perf_counter(), time.process_time()), started)

    def answers(self, name, action, count, until=lambda: True):
        times = []
        for _ in range(count):
            times.append(self.time(action, until))
            self.rest()
        (clock, processor), worst = np.median(times, axis=0), np.max(times, axis=0)[0]
        print(f"{name}: median {clock:.3f} s, worst {worst:.3f} s ({processor:.3f} processor seconds)")

    def rate(self, name, action, count=60):
        clock, processor = np.mean([self.time(action) for _ in range(count)], axis=0)
        print(f"{name}: {1 / clock:.1f} frames a second ({processor:.3f} processor seconds each)")
        self.rest()

    def show(self, layout):
        self.focus.restyle(layout=layout)
        self.rest()

    def open(self, scans):
        """As the Open menu does, once the files have been read."""
        self.widget.scan_bar.open_sources(self.sources[: len(scans)], scans)


def review(bench):
    session, focus, canvas = bench.session, bench.focus, bench.widget.canvas
    frame, board = bench.widget.window(), bench.board
    share = board.width() * board.height() / (frame.width() * frame.height())
    print(f"Pictures take {share:.0%} of the {frame.width()}×{frame.height()} window")
    lowest = sorted((row.score for row in session.position.rows), reverse=True)[11]
    bench.widget.tuning.sliders["min_score"].slide_to(lowest)
    bench.rest()
    bench.longest_block = 0.0
    bench.answers("Next mark", lambda: session.selection.step(1), 8)
    bench.answers("Verdict and next mark", lambda: session.verdicts.judge(Verdict.UNSURE), 4)
    rim = session.active.found.centreline.rim_lps_mm.astype(float)
    spots = iter(np.random.default_rng(0).permutation(rim))
    bench.answers("Click on the wall, to the inside view", lambda: focus.click(session.active, next(spots)), 6)
    bench.rate("Turning the overlay", lambda: canvas.drag(session.active, np.array([6.0, 0])), 30)
    bench.widget.layers.set_dragged(False)
    bench.rest()
    bench.rate("Paging in Review", lambda: board.slices["Axial"].page(session.active, -1, alone=False), 30)
    print(f"Longest block while reviewing: {bench.longest_block:.2f} s")


def read(bench):
    bench.show(Layout.READ)
    pane, levels = bench.board.whole_slices[0], cycle(range(-300, 100, 7))
    bench.focus.point_at(pane.scan.scan.grid.to_lps(np.array(pane.scan.scan.hu.shape) // 3))
    bench.rate("Paging side by side", lambda: pane.page(pane.scan, 1, alone=False))
    bench.rate("Windowing side by side", lambda: bench.focus.restyle(window=(1500, next(levels))))


def fly(bench):
    bench.show(Layout.FLIGHT)
    flying, flight = bench.widget.flying, bench.widget.flying.flight
    stations = cycle(np.linspace(0, flight.centreline.length_mm, 60))

    def frame():
        paint(view := look(flight.wall, flight.camera(next(stations), 1, flying.view_angle_deg), 512, 512))
        flight.note_seen(view)

    bench.rate("Fly-through at 512×512, with coverage", frame)
    bench.rate("Fly-through in the window, with slice, map and strip", lambda: flying.stand_at(next(stations)))


def tune(bench):
    bench.show(Layout.TUNE)
    sliders, scores, steps = bench.widget.tuning.sliders, cycle((0.9, 0.3, 0.5)), iter((25, 15))
    bench.answers("Flagging from another score", lambda: sliders["min_score"].slide_to(next(scores)), 3)
    is_previewed = lambda: bench.focus.preview is not None  # noqa: E731
    bench.answers("Smoothing preview", lambda: sliders["iterations"].slide_to(next(steps)), 2, is_previewed)


def reopen(bench):
    bench.show(Layout.REVIEW)
    scans, session, before = [scan.scan for scan in bench.session.scans], bench.session, []

    def open_again():
        before[:] = session.scans
        bench.open(scans)

    def is_shown():
        return session.current is not None and session.active not in before

    bench.answers("Reopening the study, after reading it", open_again, 3, is_shown)
    bench.answers(
        "The same, until the overlay is drawn too", open_again, 3, lambda: is_shown() and not bench.widget.busy
    )


def memory(bench, count):
    scan, used = bench.session.active.scan, []
    for number in range(count):
        bench.open([replace(scan, grid=scan.grid.shifted([number + 1, 0, 0]))])
        bench.rest()
        bench.session.searches.detect()
        bench.rest()
        used.append(psutil.Process().memory_info().rss / 2**30)
    print(f"Memory after {count} scans is {used[-1] / used[min(4, count - 1)]:.2f}× that after 5 ({used[-1]:.2f} GiB)")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--scans", type=int, default=0, help="open and search this many copies, and show memory")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["POLYPCAD_HOME"] = scratch
        bench = Bench(arguments.paths)
        if arguments.scans:
            memory(bench, arguments.scans)
        else:
            for part in (review, read, fly, reopen, tune):
                part(bench)
        bench.viewer.close()


if __name__ == "__main__":
    main()
