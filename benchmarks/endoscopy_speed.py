"""Speed and memory on generated frames.

    python benchmarks/endoscopy_speed.py [--against CHECKOUT]
    python benchmarks/endoscopy_speed.py --minutes 30

CHECKOUT is a folder with another version of the package, which searches the same videos in the same run.
With --minutes, it instead follows the memory through a video of that length.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import av
import numpy as np
import psutil
import typer
from scipy import fft

from napari_polypcad.endoscopy.analysis import Models, analyse_frame
from napari_polypcad.endoscopy.classifier import load_model
from napari_polypcad.endoscopy.clips import Video
from napari_polypcad.endoscopy.nsct import PAPER_FILTERS, nsct, responses, ycbcr
from napari_polypcad.endoscopy.sources.generated import generate_clip, generate_frame, write_video
from napari_polypcad.endoscopy.video.search import analyse_clip
from napari_polypcad.endoscopy.view.crop import cut_crop
from napari_polypcad.endoscopy.view.field import find_view, resize, resize_mask


def timed(name, work, repeats=9):
    work()
    wall, cpu = [], time.process_time()
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        wall.append(time.perf_counter() - started)
    print(f"{name:58} {1000 * np.median(wall):7.1f} ms, CPU {1000 * (time.process_time() - cpu) / repeats:7.1f} ms")
    return np.median(wall)


def plain_nsct(planes):
    """The formulas as they stand, in float64, with real FFTs and with the responses computed beforehand."""
    pyramid, wedges = responses(planes.shape[1:], PAPER_FILTERS, np.float64)
    stages = fft.idctn(fft.dctn(planes, axes=(1, 2))[:, None] * pyramid, axes=(2, 3))
    spectra = fft.rfft2(stages[:, 1:])[:, [0, 0, 1, 1, 1, 1, 2, 2, 2, 2]]
    return np.concatenate(
        [stages[:, :1], fft.irfft2(spectra * np.concatenate([wedges[1], wedges[2], wedges[2]]), planes.shape[1:])],
        axis=1,
    )


def frames():
    rgb, mask = generate_frame()
    planes = ycbcr(resize(rgb, (576, 768)))
    doubles = planes.astype(float)
    plain = timed("NSCT of 768×576 colour, plain float64", lambda: plain_nsct(doubles), 7)
    for name, image in (("float64", doubles), ("float32, as the plugin runs it", planes)):
        own = timed(f"NSCT of 768×576 colour, {name}", lambda image=image: nsct(image), 7)
        print(f"    {plain / own:.1f} times as fast; differs by {np.abs(nsct(image) - plain_nsct(doubles)).max():.0e}")
    for shape in ((576, 768), (1080, 1440)):
        frame, outline, size = resize(rgb, shape), resize_mask(mask, shape), f"{shape[1]}×{shape[0]}"
        for method in ("paper", "default"):
            models = Models(load_model(method))

            def one_polyp(frame=frame, outline=outline, models=models):
                view = find_view(frame)
                return models.classifier.predict(cut_crop(view, view.from_frame(outline)))

            timed(f"{size}, {method}: one polyp from pixels to class", one_polyp)
            timed(
                f"{size}, {method}: the same with the frame's checks",
                lambda f=frame, o=outline, m=models: analyse_frame(f, o, models=m),
            )
        # Each frame differs, since the network's output for the last few is remembered.
        others = (frame // 2 + frame // divisor for divisor in range(2, 20))
        timed(f"{size}, default: checks, outline and class", lambda others=others: analyse_frame(next(others)), 5)


SEARCH = """
import sys, time
from pathlib import Path
from napari_polypcad.endoscopy.analysis import Models
from napari_polypcad.endoscopy.clips import Video
from napari_polypcad.endoscopy.video import analyse_clip
models = Models()
for path in map(Path, sys.argv[1:]):
    analyse_clip(Video(path), models=models, every=50)
    wall, cpu = time.perf_counter(), time.process_time()
    count = len(analyse_clip(Video(path), models=models).flaws)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(f"    {path.stem}: {count / wall:.1f} frames a second, {1000 * cpu / count:.0f} ms of CPU each")
"""


def video(folder, against):
    """Four seconds of H.264 with one polyp, searched by each version in a process of its own."""
    paths = []
    for shape in ((576, 768), (1080, 1440)):
        paths.append(folder / f"{shape[1]}x{shape[0]}.mp4")
        write_video(paths[-1], [resize(frame, shape) for frame in generate_clip(0, 100)], "libx264", preset="veryfast")
    for name, checkout in (("this version", Path(__file__).parents[1]), ("the other version", against)):
        if checkout:
            print(f"Video, {name}", flush=True)
            subprocess.run([sys.executable, "-c", SEARCH, *paths], cwd=checkout, check=True)


def long_video(folder, minutes, every=25):
    """Ten seconds, with a polyp in six of them, repeated without encoding them again."""
    scenes = [*generate_clip(0, 150), *generate_clip(4, 100, neoplastic=None)]
    write_video(short := folder / "short.mp4", scenes, "libx264", bf="0")
    del scenes
    with av.open(path := folder / "long.mp4", "w") as output:
        with av.open(short) as source:
            stream, length = output.add_stream_from_template(source.streams.video[0]), source.streams.video[0].duration
        for repeat in range(6 * minutes):
            with av.open(short) as source:
                for packet in (packet for packet in source.demux() if packet.size):
                    packet.pts = packet.dts = packet.pts + repeat * length
                    packet.stream = stream
                    output.mux(packet)
    used, clip = [], Video(path)
    found = analyse_clip(clip, every=every, progress=lambda *_: used.append(psutil.Process().memory_info().rss / 2**20))
    print(f"{minutes} minutes, {len(clip.seconds)} frames, one in {every} searched, {len(found.tracks)} tracks")
    print("    peak MB in each fifth:", *(f"{part.max():.0f}" for part in np.array_split(np.array(used), 5)))
    timed("jumping to a frame near the end", lambda: clip.read(len(clip.seconds) - 100), 5)


def main(against: Path | None = None, minutes: int = 0):
    print(f"{os.cpu_count()} cores, load {psutil.getloadavg()[0]:.1f}")
    with tempfile.TemporaryDirectory() as scratch:
        if minutes:
            long_video(Path(scratch), minutes)
        else:
            frames()
            video(Path(scratch), against)


if __name__ == "__main__":
    typer.run(main)
