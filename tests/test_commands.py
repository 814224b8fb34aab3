"""`polypcad detect`, as users run it."""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack
from functools import partial

import pytest

from napari_polypcad.ct.reading import find_scans
from napari_polypcad.ct.review.detections import detection_path, load_detection
from napari_polypcad.errors import InputError
from napari_polypcad.parallel.cohort import Runner
from tests.commands import records, run, save_cohort
from tests.scans import axial_slices, gaps_mm, save_nifti, save_slices, small_colon


def kept(path):
    (source,) = find_scans(path)
    return load_detection(detection_path(source.read().key))


@pytest.fixture
def cohort(tmp_path):
    return save_cohort(tmp_path / "cohort")


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    """A real scheduler and two workers on loopback."""
    distributed = pytest.importorskip("distributed")
    file = tmp_path_factory.mktemp("dask") / "scheduler.json"
    common = ["--host", "127.0.0.1", "--scheduler-file", file, "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:
        for role in (
            ["scheduler", "--port", "0"],
            ["worker", "--nworkers", "2", "--nthreads", "1", "--memory-limit", "0"],
        ):
            process = stack.enter_context(
                subprocess.Popen([sys.executable, "-m", "dask", *role, *common], stderr=subprocess.DEVNULL)
            )
            stack.callback(process.terminate)
        with distributed.Client(scheduler_file=file, timeout=90) as client:
            client.wait_for_workers(2, timeout=90)
            address = client.scheduler.address
        yield address


def test_help_imports_nothing_heavy():
    script = "import sys, napari_polypcad.cli; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "numba", "napari", "qtpy", "sklearn"} & set(modules)
    assert all(name in run("--help").stdout for name in ("view", "detect", "classify", "train", "evaluate", "report"))


def test_detect_prints_the_agreed_json_and_the_widget_can_open_its_result(tmp_path):
    scan, polyps = small_colon()
    path = save_nifti(tmp_path / "[b]scan.nii.gz", scan)
    (record,) = records(run("detect", path, "--json"))
    assert {"scan", "notes", "lumen_ml", "centreline_mm", "seconds", "candidates"} <= set(record)
    assert {"rank", "centre_lps_mm", "size_mm", "score", "flagged", "segment", "distance_mm"} <= set(
        record["candidates"][0]
    )
    marks = [candidate["centre_lps_mm"] for candidate in record["candidates"] if candidate["flagged"]]
    assert gaps_mm([polyp.centre_lps_mm for polyp in polyps], marks).max() < 3
    assert len(kept(path).candidates) == len(record["candidates"])
    assert "[b]scan.nii.gz" in run("detect", path).stdout


@pytest.mark.parametrize("name", ["missing.nii", "text.txt", "empty", "text.nii"])
def test_unusable_input_exits_with_2_and_one_sentence(tmp_path, name):
    (tmp_path / "empty").mkdir()
    for file in ("text.txt", "text.nii"):
        (tmp_path / file).write_text("hello")
    result = run("detect", tmp_path / name, "--json")
    assert (result.exit_code, result.stdout, len(result.stderr.splitlines())) == (2, "", 1)


def test_a_cohort_resumes_and_a_bad_scan_costs_only_itself(cohort):
    (bad := cohort / "patient 0" / "bad.nii").write_text("cut")
    first = run("detect", cohort, "--json")
    assert (first.exit_code, len(records(first))) == (2, 2)
    assert "bad.nii" in first.stderr
    bad.unlink()
    save_nifti(cohort / "patient 1" / "supine.nii", small_colon(2)[0])
    second = run("detect", cohort, "--json")
    assert second.exit_code == 0
    assert [record.get("resumed", False) for record in records(second)] == [True, False]
    assert records(second)[0]["candidates"] == records(first)[0]["candidates"]


def test_a_series_of_another_body_part_is_passed_over(tmp_path):
    scan = small_colon()[0]
    save_slices(tmp_path / "study", axial_slices(scan), "a{}")
    save_slices(tmp_path / "study", axial_slices(scan, SeriesInstanceUID="1.2", SeriesNumber=9)[-9:], "b{}")
    result = run("detect", tmp_path / "study", "--json")
    assert (result.exit_code, len(records(result))) == (0, 1)
    assert "series 9" in result.stderr
    assert "SECRET" not in result.output


def test_one_slice_stands_for_its_series_and_a_tree_names_each_folder(tmp_path):
    folder = save_slices(tmp_path / "tree" / "patient" / "ct", axial_slices(small_colon()[0]))
    for path in (folder / "0003.dcm", tmp_path / "tree"):
        result = run("detect", path, "--json")
        assert (result.exit_code, [record["folder"] for record in records(result)]) == (0, [str(folder)])


def test_a_killed_process_costs_only_its_task():
    tasks = [partial(_answer, n) for n in range(4)]
    results = list(Runner(jobs=2).run(tasks))
    assert [results[n] for n in (0, 2, 3)] == [0, 2, 3]
    assert isinstance(results[1], InputError)


def _answer(number, progress):
    if number == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    return number


def test_a_dask_cluster_gives_the_same_results(cohort, scheduler):
    on_cluster = run("detect", cohort, "--json", "--scheduler", scheduler)
    assert on_cluster.exit_code == 0
    assert kept(cohort / "patient 1" / "supine.nii").candidates
    (local,) = records(run("detect", cohort / "patient 1", "--json"))
    assert records(on_cluster)[1]["candidates"][:7] == local["candidates"][:7]


def test_a_killed_dask_worker_costs_only_its_task(scheduler):
    def answer(number, progress):
        return os._exit(1) if number == 1 else number

    results = list(Runner(scheduler=scheduler).run([partial(answer, n) for n in range(3)]))
    assert (results[0], results[2]) == (0, 2)
    assert isinstance(results[1], InputError)
