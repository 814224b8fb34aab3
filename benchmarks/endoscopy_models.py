"""Write what the shipped endoscopy models are trained from, and the two shipped files that no command writes.

    python benchmarks/endoscopy_models.py DATA WORK

DATA holds NeoPolyp's frames.csv, centres/ and histology/. WORK gets outlines.csv and histology.csv, which the model
card's commands take. The domain and the class ranges are written into the package.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

from napari_polypcad.endoscopy.features.inspection import RANGES_FILE
from napari_polypcad.endoscopy.learning.dataset import find_entries
from napari_polypcad.endoscopy.learning.domain import write_domain
from napari_polypcad.endoscopy.learning.ranges import write_ranges
from napari_polypcad.endoscopy.outlining.quality import DOMAIN_FILE
from napari_polypcad.endoscopy.sources.generated import generate_frame
from napari_polypcad.storage.tables import read_table, write_table

COLUMNS = ["frame", "mask", "label", "group", "light"]
GENERATED_SEEDS = range(300, 336)


def listed(table):
    """A table's rows, with whole paths."""
    rows = read_table(table, ("label",))
    for row in rows:
        row["frame"] = str(table.parent / (row.get("frame") or row["file"]))
        row["mask"] = str(table.parent / row["mask"]) if row.get("mask") else ""
    return rows


def with_oval(row, folder):
    """A tight crop has no outline. The rounded oval that touches its sides stands for one."""
    with Image.open(row["frame"]) as crop:
        x, y = np.meshgrid(np.linspace(-1, 1, crop.width), np.linspace(-1, 1, crop.height))
    Image.fromarray(np.abs(x) ** 2.5 + np.abs(y) ** 2.5 < 1).save(mask := folder / f"{Path(row['frame']).stem}.png")
    return row | {"mask": str(mask)}


def generated(seed, folder):
    """So that the demo's drawn polyps are outlined too."""
    frame, mask = generate_frame(seed, neoplastic=(True, False, None)[seed % 3])
    Image.fromarray(frame).save(frame_path := folder / f"{seed}.jpg", quality=88)
    Image.fromarray(mask).save(mask_path := folder / f"{seed}.png")
    return {"frame": frame_path, "mask": mask_path, "label": "" if mask.any() else "none", "group": "generated"}


def write_tables(data, work):
    (folder := work / "made").mkdir(parents=True, exist_ok=True)
    lesions, centres = listed(data / "histology/lesions.csv"), listed(data / "centres/frames.csv")
    crops = [with_oval(row, folder) for row in lesions if row["frame"].endswith(".jpg")]
    videos = [row for row in lesions if row["frame"].endswith(".mp4")]
    hospitals = [row for row in centres if row["centre"] not in ("colondb", "cpchild")]
    flat_mucosa = [row for row in centres if row["centre"] == "cpchild"][::4]  # too easy to be worth more
    drawn = [generated(seed, folder) for seed in GENERATED_SEEDS]
    outlines = hospitals + flat_mucosa + listed(data / "frames.csv") + crops + drawn
    for name, rows in (("outlines", outlines), ("histology", crops + videos)):
        write_table(work / f"{name}.csv", COLUMNS, ([row.get(column) for column in COLUMNS] for row in rows))


def main(data, work):
    write_tables(data, work)
    entries = find_entries(work / "outlines.csv")
    write_domain(
        (entry.load().view for at, entry in enumerate(entries) if at % 8 == 0 or entry.light == "NBI"), DOMAIN_FILE
    )
    write_ranges((entry.load() for entry in find_entries(data / "frames.csv")[::3]), RANGES_FILE)


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
