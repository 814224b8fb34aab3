"""`polypcad detect`, as users run it."""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import nibabel
import numpy as np
import psutil
import pytest
from typer.testing import CliRunner

from napari_polypcad.cli import app
from napari_polypcad.ct.batch import detecting
from napari_polypcad.ct.reading import find_scans
from napari_polypcad.ct.review.detections import detection_path, load_detection, save_detection
from napari_polypcad.ct.scan import Scan
from napari_polypcad.ct.smoothing import SmoothingSettings
from napari_polypcad.errors import InputError
from napari_polypcad.parallel.cohort import Runner
from napari_polypcad.parallel.workers import WorkerDied, Workers
from tests.commands import records, run
from tests.scans import axial_slices, gaps_mm, save_nifti, save_slices, small_colon, tiny_scan


def kept(path):
    (source,) = find_scans(path)
    return load_detection(detection_path(source.read().key))


@pytest.fixture
def cohort(tmp_path):
    """Two scans that differ by one HU."""
    scan = small_colon()[0]
    for number in range(2):
        save_nifti(tmp_path / "cohort" / f"patient {number}" / "supine.nii", scan, scan.hu + np.int16(number))
    return tmp_path / "cohort"


@pytest.fixture
def in_this_process(monkeypatch):
    """Where it is not the processes that are tested, spare their start."""
    run_tasks = Runner.run
    monkeypatch.setattr(Runner, "run", lambda self, tasks, _: (next(run_tasks(self, [task])) for task in tasks))


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    """A real scheduler and two workers on loopback."""
    distributed = pytest.importorskip("distributed")
    file = tmp_path_factory.mktemp("dask") / "scheduler.json"
    common = ["--host", "127.0.0.1", "--scheduler-file", file, "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    env = {**os.environ, "DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "0"}  # then Dask itself tries nothing again
    with ExitStack() as stack:
        for role in (
            ["scheduler", "--port", "0"],
            ["worker", "--nworkers", "2", "--nthreads", "1", "--memory-limit", "0"],
        ):
            process = stack.enter_context(
                subprocess.Popen(
                    [sys.executable, "-m", "dask", *role, *common], stderr=subprocess.DEVNULL, cwd=file.parent, env=env
                )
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


@pytest.mark.slow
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


@pytest.mark.slow
def test_a_cohort_resumes_and_a_bad_scan_costs_only_itself(cohort):
    (bad := cohort / "patient 0" / "bad.nii").write_text("cut")
    first = run("detect", cohort, "--json", "--jobs", 1)
    assert (first.exit_code, len(records(first))) == (2, 2)
    assert "bad.nii" in first.stderr
    bad.unlink()
    save_nifti(cohort / "patient 1" / "supine.nii", small_colon()[0])
    second = run("detect", cohort, "--json")
    assert second.exit_code == 0
    assert [record.get("resumed", False) for record in records(second)] == [True, False]
    assert records(second)[0]["candidates"] == records(first)[0]["candidates"]


@pytest.mark.slow
def test_no_keep_writes_nothing_and_no_resume_searches_again(cohort, data_home, in_this_process):
    def resumed(*options):
        return [record.get("resumed", False) for record in records(run("detect", cohort, "--json", *options))]

    assert resumed("--no-keep") == [False, False]
    assert not data_home.exists()
    assert [resumed(), resumed(), resumed("--no-resume")] == [[False, False], [True, True], [False, False]]


@pytest.mark.slow
def test_a_tuned_search_is_never_replaced_and_a_damaged_one_is(cohort):
    run("detect", path := cohort / "patient 0" / "supine.nii")
    stored, found = detection_path(small_colon()[0].key), kept(path)
    tuned = replace(found.settings, smoothing=SmoothingSettings(iterations=3))
    save_detection(stored, replace(found, settings=tuned))
    assert run("detect", path).exit_code == 0
    assert kept(path).settings == tuned
    stored.write_bytes(b"damaged")
    run("detect", path)
    assert kept(path).settings == found.settings


def test_a_data_folder_that_cannot_be_written_costs_no_result(cohort, data_home):
    data_home.write_text("a file is in the way, which stops even an administrator")
    result = run("detect", cohort / "patient 0", "--json")
    assert result.exit_code == 0
    assert "not kept" in records(result)[0]["notes"][-1]


@pytest.mark.slow
def test_a_lost_spacing_is_asked_for_once(tmp_path):
    scan, polyps = small_colon()
    nibabel.save(nibabel.Nifti1Image(scan.hu.T, np.eye(4)), path := tmp_path / "bare.nii")
    asked = run("detect", path, "--json")
    assert (asked.exit_code, asked.stdout) == (2, "")
    assert "--spacing X,Y,Z" in asked.stderr
    assert "three" in run("detect", path, "--spacing", "thin").stderr
    (stated,) = records(run("detect", path, "--json", "--spacing", "1,0 1,0 1"))
    assert {candidate["segment"] for candidate in stated["candidates"]} == {None}
    assert "not known" in run("detect", path).stdout
    (oriented,) = records(run("detect", path, "--json", "--spacing", "1,1,1", "--orientation", "LPS"))
    marks = np.add([each["centre_lps_mm"] for each in oriented["candidates"][:5]], scan.grid.origin_lps_mm)
    assert gaps_mm([polyp.centre_lps_mm for polyp in polyps], marks).max() < 3


@pytest.mark.slow
def test_a_study_as_exported(tmp_path, in_this_process):
    scan, study = small_colon()[0], tmp_path / "tree" / "study"
    save_slices(study, axial_slices(scan), "a{}")
    save_slices(study, axial_slices(Scan(scan.hu[-9:], scan.grid), SeriesInstanceUID="1.2", SeriesNumber=9), "b{}")
    save_slices(study, axial_slices(scan, SeriesInstanceUID="1.3", ImageType=["DERIVED", "PRIMARY", "MIP"])[::9], "c{}")
    result = run("detect", tmp_path / "tree", "--json")
    assert (result.exit_code, [record["folder"] for record in records(result)]) == (0, [str(study)])
    assert "series 9" in result.stderr and "Passed over" in result.stderr
    assert "SECRET" not in result.output
    by_slice = run("detect", study / "a3", "--json")
    assert (by_slice.exit_code, records(by_slice)[0]["folder"]) == (0, str(study))


@pytest.mark.parametrize("failing", ["detect", "Runner"])
def test_an_internal_error_is_one_sentence_and_its_log_holds_no_values(tmp_path, data_home, monkeypatch, failing):
    def fail(*arguments, **options):
        raise ValueError(f"SECRET-4711 {arguments}")

    monkeypatch.setattr(*((detecting, "detect") if failing == "detect" else (Runner, "run")), fail)
    folder = save_slices(tmp_path / "Müller", axial_slices(tiny_scan()))
    result = CliRunner().invoke(app, ["detect", str(folder)], catch_exceptions=False)
    (sentence,) = result.stderr.splitlines()
    assert result.exit_code == (2 if failing == "detect" else 1)
    assert "internal error (ValueError)" in sentence and str(data_home / "crashes.log") in sentence
    log = (data_home / "crashes.log").read_text()
    assert "ct.batch.detecting" in log or "parallel.cohort" in log
    assert not any(word in log + sentence.split(": ")[-1] for word in ("SECRET", "Müller", "array"))


def test_every_command_ends_in_a_sentence():
    commands = [
        *app.registered_commands,
        *(c for group in app.registered_groups for c in group.typer_instance.registered_commands),
    ]
    assert len(commands) >= 9
    assert all(hasattr(command.callback, "__wrapped__") for command in commands)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux allows such names")
def test_output_survives_any_encoding_and_file_name(tmp_path):
    path = save_nifti(tmp_path / ("検査" + os.fsdecode(b"\xe9.nii")), small_colon()[0])
    result = CliRunner(charset="cp1252").invoke(app, ["detect", str(path)], catch_exceptions=False)
    assert result.exit_code == 0
    assert "\\u691c\\u67fb\\udce9.nii" in result.stdout and "Rank" in result.stdout


def dying_task():
    """A closure, so that workers need not import this module."""

    def answer(number, progress):
        return os._exit(1) if number == 1 else number

    return answer


def test_a_killed_process_costs_only_its_task():
    results = list(Runner(jobs=2).run([partial(dying_task(), n) for n in range(4)]))
    assert [results[n] for n in (0, 2, 3)] == [0, 2, 3]
    assert isinstance(results[1], InputError)


def test_workers_pass_on_errors_ignore_prints_and_end_what_hangs():
    with Workers() as workers:
        assert workers.call(lambda: print("noise", flush=True) or 7) == 7
        with pytest.raises(ZeroDivisionError):
            workers.call(divmod, 1, 0)
        with pytest.raises(WorkerDied):
            workers.call(signal.pause, within_s=0.1)
        assert workers.call(abs, -3) == 3


@pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals")
@pytest.mark.parametrize("stop", ["SIGTERM", "SIGINT", "SIGKILL"])
def test_no_worker_outlives_its_command(stop):
    script = """if True:
        import os, signal, time
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell has background jobs ignore it
        from napari_polypcad.cli.console import progress_bar
        from napari_polypcad.parallel.cohort import Runner
        with progress_bar():
            list(Runner(jobs=2).run([lambda progress: (os.write(1, b"%d\\n" % os.getpid()), time.sleep(600))] * 4))
    """
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE) as command:
        workers = [psutil.Process(int(command.stderr.readline())) for _ in range(2)]
        command.send_signal(getattr(signal, stop))
        command.communicate(timeout=120)  # the pipe closes only when the workers have ended too
    assert command.returncode != 0
    assert len({worker.pid for worker in workers} - {command.pid}) == 2


@pytest.mark.slow
def test_a_dask_cluster_gives_the_same_results_for_relative_paths(cohort, scheduler, monkeypatch):
    monkeypatch.chdir(cohort)
    (on_cluster,) = records(run("detect", "patient 1/supine.nii", "--json", "--scheduler", scheduler))
    assert kept(cohort / "patient 1" / "supine.nii").candidates
    (local,) = records(run("detect", "patient 1/supine.nii", "--json"))
    assert (on_cluster["scan"], on_cluster["candidates"][:7]) == (local["scan"], local["candidates"][:7])


@pytest.mark.slow
def test_on_dask_a_crash_or_a_killed_worker_fails_no_other_task(scheduler, tmp_path):
    def kill_the_worker_once(progress):
        if not (tmp_path / "done").exists():
            (tmp_path / "done").touch()
            os.kill(os.getppid(), signal.SIGKILL)
            signal.pause()
        return "again"

    results = list(
        Runner(scheduler=scheduler).run([*(partial(dying_task(), n) for n in range(8)), kill_the_worker_once])
    )
    assert isinstance(results.pop(1), InputError)
    assert results == [0, *range(2, 8), "again"]
