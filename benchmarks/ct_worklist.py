"""How quickly a worklist opens, how quickly its next study does, and what an export takes.

xvfb-run -a -s "-screen 0 1366x768x24" python benchmarks/ct_worklist.py [--studies 825] [--next SCAN SCAN...]

The listed studies are generated: two DICOM series each, searched, with every mark judged by two readers.
`--next` names the volume files of two or more real studies, to time the key that opens the next one.
"""

import argparse
import io
import itertools
import os
import tempfile
import time
import tracemalloc
from dataclasses import replace
from pathlib import Path

import napari
import numpy as np
import pydicom
from qtpy.QtWidgets import QApplication

from napari_polypcad.ct.batch.worklist.listing import list_studies
from napari_polypcad.ct.batch.worklist.stored import stored_among
from napari_polypcad.ct.pipeline import detect
from napari_polypcad.ct.reporting.analysis.lesion_table import write_lesion_table
from napari_polypcad.ct.reporting.conclusions import CATEGORY, confirming
from napari_polypcad.ct.review import changes, store
from napari_polypcad.ct.review.marks import Verdict
from napari_polypcad.ct.review.membership import describe
from napari_polypcad.ct.review.position import ScanData
from napari_polypcad.ct.review.store.tables import SCHEMA, write_difference
from napari_polypcad.ct.review.study import Study
from napari_polypcad.ct.simulation.demo import demo_study
from napari_polypcad.storage.database import transaction

PLACEHOLDER = b"99999999"


def slice_bytes(series, number):
    dataset = pydicom.Dataset()
    dataset.set_pixel_data(np.zeros((16, 16), np.int16), "MONOCHROME2", 16)
    study_uid = f"1.2.3.{PLACEHOLDER.decode()}"
    dataset.SOPClassUID, dataset.SOPInstanceUID = pydicom.uid.CTImageStorage, f"{study_uid}.{series}.{number}"
    dataset.StudyInstanceUID, dataset.SeriesInstanceUID = study_uid, f"{study_uid}.{series}"
    dataset.PatientName, dataset.PatientID = f"Generated^{PLACEHOLDER.decode()}", PLACEHOLDER.decode()
    dataset.Modality, dataset.SeriesNumber, dataset.PatientPosition = "CT", series, ("HFS", "HFP")[series - 1]
    dataset.StudyDate, dataset.PixelSpacing = "20240305", [1, 1]
    dataset.ImagePositionPatient, dataset.ImageOrientationPatient = [0, 0, number], [1, 0, 0, 0, 1, 0]
    dataset.save_as(stream := io.BytesIO(), enforce_file_format=True)
    return stream.getvalue()


def write_studies(folder, count, slices):
    templates = {(series, n): slice_bytes(series, n) for series in (1, 2) for n in range(slices)}
    for study in range(count):
        for (series, n), template in templates.items():
            path = folder / f"study {study:04}" / str(series) / f"{n}.dcm"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(template.replace(PLACEHOLDER, b"1%07d" % study))


def judged_demo():
    """The generated demo as two readers leave it."""
    scans = demo_study()
    records = tuple(describe(scan, None) for scan in scans)
    study = Study(records, "", {scan.key: ScanData(scan, None, detect(scan)) for scan in scans})
    for reader in ("first", "second"):
        study = study.as_reader(reader)
        for sighting in study.sightings:
            verdict = Verdict.POLYP if sighting.row.rank <= 2 else Verdict.FALSE
            study = study.after(changes.judging(study, sighting.row, verdict))
    return study.after(study.summarising())


def store_reviews(listed):
    template = judged_demo()
    with transaction(SCHEMA) as connection:
        for each in listed:
            records = [
                replace(record, key=f"{each.key}-{n}", examination=each.key, path=path, name=name)
                for n, (record, (path, name)) in enumerate(zip(template.records, each.places, strict=True))
            ]
            study = Study(tuple(records), "first")
            for record in study.after(study.stating(CATEGORY, confirming(study, "C3"))).records:
                write_difference(connection, store.ScanRecord(record.key), record)


def seconds(action, until):
    """By the clock, and of this process's CPU."""
    started = np.array([time.perf_counter(), time.process_time()])
    action()
    while not until():
        QApplication.processEvents()
        time.sleep(0.005)
    QApplication.processEvents()
    return "{:.2f} s ({:.2f} s of CPU)".format(*np.array([time.perf_counter(), time.process_time()]) - started)


def time_listing(bar, folder, count, slices):
    write_studies(folder, count, slices)
    table, lister = bar.worklist.table, bar.worklist.lister
    print(f"{count} studies of {2 * slices} files, first time:", end=" ")
    print(seconds(lambda: bar.open_paths([folder]), lambda: not lister.busy))
    bar.worklist.close()
    store_reviews(list_studies([folder])[0])
    for name in ("just after they were all read", "second time"):
        print(f"{name}:", seconds(lambda: bar.open_paths([folder]), lambda: not lister.busy))
        assert sum(standing.category == "C3" for standing in table.standings.values()) == count
        print("  and then the names:", seconds(lambda: None, lambda: not bar.busy))
        bar.worklist.close()


def time_export(folder):
    started = time.perf_counter()
    rows = write_lesion_table(folder / "lesions.csv", stored_among(None))
    print(f"Export of {rows} rows: {time.perf_counter() - started:.1f} s")
    for count in (60, 180):
        tracemalloc.start()
        rows = write_lesion_table(folder / "lesions.csv", itertools.islice(stored_among(None), count))
        print(f"  peak memory over {rows} rows: {tracemalloc.get_traced_memory()[1] / 2**20:.0f} MiB")
        tracemalloc.stop()


def time_next_study(widget, paths):
    bar, session = widget.worklist, widget.session
    worklist = bar.worklist
    seconds(lambda: bar.open_paths(paths), lambda: not bar.busy)
    bar.list_window.close()
    for _ in worklist.table.studies:
        seconds(lambda: None, lambda: not (widget.busy or worklist.searching.busy or worklist.reading_ahead.busy))
        following, before = worklist.upcoming()[0], session.active

        def shows_a_mark(before=before):
            return session.active is not before and session.current is not None

        print(f"Next study, {following.name}, to its first mark:", seconds(bar.open_next_unread, shows_a_mark))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=825)
    parser.add_argument("--slices", type=int, default=8, help="in each series")
    parser.add_argument("--next", type=Path, nargs="+", default=[])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ |= {"POLYPCAD_HOME": str(folder / "home"), "POLYPCAD_READER": "first"}
        viewer = napari.Viewer()
        _, widget = viewer.window.add_plugin_dock_widget("napari-polypcad", "CT colonography")
        if arguments.next:
            time_next_study(widget, arguments.next)
        else:
            time_listing(widget.worklist, folder / "studies", arguments.studies, arguments.slices)
            time_export(folder)
        viewer.close()


if __name__ == "__main__":
    main()
