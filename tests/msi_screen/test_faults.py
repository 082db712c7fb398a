"""`run` while things go wrong around it. Each rerun must equal a clean run."""

import json
import os
import random
import resource
import shutil
import signal
import subprocess
import time
from contextlib import suppress

import psutil
import pytest

import msi_screen
from msi_screen import RunSettings
from tests.builders.limits import hear_ctrl_c, obey_permissions
from tests.builders.runs import read_rows, respecified
from tests.builders.screening import command, outputs, run
from tests.builders.slides import slide_file
from wsi_msi.settings import BagRules

STOPS = {
    "kill": lambda process: os.kill(process.pid, signal.SIGKILL),
    "kill all": lambda process: os.killpg(process.pid, signal.SIGKILL),
    "terminate": lambda process: os.killpg(process.pid, signal.SIGTERM),
    "ctrl-c": lambda process: os.killpg(process.pid, signal.SIGINT),
}


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def start(home, *more, preexec_fn=hear_ctrl_c):
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    return psutil.Popen(command(home, *more), process_group=0, preexec_fn=preexec_fn, **pipes)


def end_of(process):
    """What it printed. Its children share the pipe, so this returns only once all have ended."""
    printed = process.communicate(timeout=120)[1]
    assert "Traceback" not in printed, printed
    return printed


def assert_nothing_is_half_written(home, clean):
    """Only the flagged slide may differ, as its heatmap is completed last."""
    for name, content in outputs(home).items():
        assert content == clean[name] or name.parent.name == "high", name
    for folder in home.glob("run/slides/*"):
        sizes = json.loads((folder / "result.json").read_text())["files"]
        assert sizes == {name: (folder / name).stat().st_size for name in sizes}


@pytest.mark.parametrize("how", STOPS)
def test_a_stopped_run_leaves_nothing_behind_and_its_rerun_is_clean(home, cohort, how):
    shutil.rmtree(home / "run")
    process = start(home)
    wait_for(lambda: any(home.glob("run/slides/*")))
    STOPS[how](process)
    end_of(process)
    assert not (home / "run/cases.csv").exists()
    run(home, workers=2)
    assert outputs(home) == outputs(cohort)


@pytest.mark.slow
def test_fifty_stops_at_random_moments(home, cohort):
    clean, rng, stops = outputs(cohort), random.Random(0), 0
    shutil.rmtree(home / "run")
    started = time.monotonic()
    end_of(start(home))
    whole_run_s = time.monotonic() - started
    while stops < 50:
        shutil.rmtree(home / "run")
        for _ in range(3):
            process = start(home)
            wait_for(process.children)  # before that, Python itself is starting
            with suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=rng.uniform(0, whole_run_s))
                break
            rng.choice(list(STOPS.values()))(process)
            end_of(process)
            assert_nothing_is_half_written(home, clean)
            stops += 1
        run(home, workers=2)
        assert outputs(home) == clean


def test_a_read_only_folder_is_refused_and_left_as_it_was(home, cohort):
    (home / "run").chmod(0o555)
    process = start(home, preexec_fn=obey_permissions)
    assert "is read-only" in end_of(process) and process.returncode == 2
    assert outputs(home) == outputs(cohort)


def test_a_folder_that_turns_read_only_ends_the_run_with_a_message(home, cohort):
    shutil.rmtree(home / "run")
    process = start(home, "--workers", "1", preexec_fn=obey_permissions)
    wait_for(lambda: any(home.glob("run/slides/*")))
    folders = [home / "run", home / "run/slides", home / "run/.scratch"]
    for folder in folders:
        folder.chmod(0o555)
    assert "Error: Permission denied" in end_of(process) and process.returncode == 1
    for folder in folders:
        folder.chmod(0o755)
    run(home)
    assert outputs(home) == outputs(cohort)


@pytest.mark.parametrize("change", ["removed", "replaced"])
def test_a_slide_that_changes_under_the_run_fails_until_it_is_back(home, cohort, change):
    def meddle(stage, done, total, note=""):
        if stage == "Scoring slides" and not done:
            (home / "low.svs").unlink()
            if change == "replaced":
                shutil.copy(home / "high.svs", home / "low.svs")

    shutil.rmtree(home / "run")
    settings = RunSettings(model=home / "model", workers=1)
    msi_screen.run([home / "sheet.csv"], home / "run", settings, progress=meddle)
    row = read_rows(home / "run/slides.csv", "slide_id")["low"]
    assert row["status"] == "failed" and "changed or removed" in row["reason"]
    assert read_rows(home / "run/cases.csv", "case_id")["../low"]["triage"] == "incomplete"
    shutil.copy(cohort / "low.svs", home)
    run(home, max_attempts=1)
    assert outputs(home) == outputs(cohort)


def test_a_full_disk_ends_the_run_with_a_message(home, cohort):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    shutil.rmtree(home / "run")
    done = subprocess.run(command(home), capture_output=True, text=True, preexec_fn=small_disk)
    assert done.returncode == 1 and "Error: File too large" in done.stderr
    assert "Traceback" not in done.stderr
    run(home)
    assert outputs(home) == outputs(cohort)


def test_a_cluster_that_loses_a_worker_gives_a_local_runs_results(home, cohort):
    import distributed

    shutil.rmtree(home / "run")
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with distributed.LocalCluster(host="127.0.0.1", **options) as cluster:
        process = subprocess.Popen(command(home, "--scheduler", cluster.scheduler_address))
        workers = cluster.scheduler.workers
        wait_for(lambda: any(home.glob("run/.scratch/*")))
        busy = next(worker for worker in workers.values() if worker.processing)
        os.kill(cluster.workers[busy.name].pid, signal.SIGKILL)
        assert process.wait() == 1
    assert outputs(home) == outputs(cohort)


@pytest.mark.slow
def test_memory_and_open_files_stay_flat_over_300_slides(tmp_path, tiny_model):
    held = {}

    def measure(stage, done, total, note=""):
        if stage == "Scoring slides" and done in range(50, 300, 10):
            tree = [psutil.Process(), *psutil.Process().children()]
            held[done] = (sum(p.memory_info().rss for p in tree), sum(p.num_fds() for p in tree))

    (tmp_path / "slides").mkdir()
    slide = slide_file(tmp_path / "slide.svs", scanner="alder").read_bytes()
    for number in range(300):
        (tmp_path / f"slides/{number}.svs").write_bytes(slide + bytes(number))
    model = respecified(tiny_model, tmp_path / "model", bag=BagRules(size=8))
    settings = RunSettings(model=model, workers=1)
    report = msi_screen.run([tmp_path / "slides"], tmp_path / "run", settings, progress=measure)
    assert len(report.worklist.cases) == 300 and not report.failures
    early, late = ([held[done] for done in range(at, at + 50, 10)] for at in (50, 250))
    assert min(rss for rss, _ in late) < max(rss for rss, _ in early) + 15e6
    assert min(files for _, files in late) <= max(files for _, files in early)
