"""How fast the endoscopy widget answers: the next frame, a label, reopening, and playing 768×576 video.

    xvfb-run -a -s "-screen 0 1920x1080x24" python benchmarks/endoscopy_window.py

It uses generated frames and a data folder of its own. Each time ends when the window has been painted.
"""

import os
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from qtpy.QtCore import QEventLoop, QTimer
from qtpy.QtGui import QKeySequence
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication

from napari_polypcad.endoscopy.sources.generated import generate_clip, generate_frame, write_video
from napari_polypcad.widgets.launch import open_viewer

FRAMES, CLIP_FRAMES = 12, 100
FRAME_SIZE, CLIP_SIZE = (1280, 1024), (768, 576)


def wait_until(is_done):
    while not is_done():
        loop = QEventLoop()
        QTimer.singleShot(2, loop.quit)
        loop.exec()
    QApplication.processEvents()


def timed(action, is_done):
    start = time.perf_counter()
    action()
    wait_until(is_done)
    return time.perf_counter() - start


def write_material(folder):
    (folder / "frames").mkdir()
    for seed in range(FRAMES):
        frame = Image.fromarray(generate_frame(seed, neoplastic=seed % 2 == 0)[0])
        frame.resize(FRAME_SIZE).save(folder / "frames" / f"{seed}.jpg", quality=95)
    frames = [np.asarray(Image.fromarray(frame).resize(CLIP_SIZE)) for frame in generate_clip(0, CLIP_FRAMES)]
    write_video(folder / "clip.mp4", frames, "libx264", crf="20")


def main(folder):
    write_material(folder)
    viewer = open_viewer([folder / "frames"])
    (widget,) = viewer.window.dock_widgets.values()
    session, window = widget.session, widget.window()
    window.activateWindow()

    def press(key):
        return lambda: QTest.keySequence(QApplication.focusWidget() or window, QKeySequence(key))

    def is_shown():
        return session.case is not None and session.pixels is not None

    def report(name, seconds):
        print(f"{name:48} median {np.median(seconds):.3f} s, slowest {max(seconds):.3f} s")

    def reopen(path):
        return timed(lambda: widget.open_paths([path]), lambda: session.source.path.is_relative_to(path) and is_shown())

    print(f"Window {window.width()}×{window.height()}")
    steps, labels = [], []
    for _ in range(FRAMES - 1):
        wait_until(lambda: is_shown() and not widget.busy)  # the reader is looking at the frame
        labels.append(timed(press("3"), lambda: True))
        steps.append(timed(press("Right"), is_shown))
    report("A label", labels)
    report(f"The next {FRAME_SIZE[0]}×{FRAME_SIZE[1]} frame with its result", steps)
    reopen(folder / "clip.mp4")
    print(f"{'Searching the clip':48} {CLIP_FRAMES / timed(lambda: None, lambda: not widget.busy):.1f} frames a second")
    shown = []
    widget.player.frame_due.connect(lambda _: shown.append((time.perf_counter(), time.process_time())))
    timed(press("Space"), lambda: not widget.player.playing)
    wall, processor = (np.array(shown[-1]) - shown[0]) / (len(shown) - 1)
    print(f"{'Playing, with outlines':48} {1 / wall:.1f} frames a second, {1000 * processor:.0f} ms of processor each")
    report("A step back in the clip", [timed(press("Left"), is_shown) for _ in range(min(30, session.index))])
    report("Reopening the folder or the clip", [reopen(folder / name) for name in ("frames", "clip.mp4") * 2])
    viewer.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        os.environ["POLYPCAD_HOME"] = str(Path(name) / "home")
        main(Path(name))
