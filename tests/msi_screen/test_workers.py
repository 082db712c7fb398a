import os
import time
from contextlib import closing
from types import SimpleNamespace

import psutil
import pytest

from msi_core.errors import InputError
from msi_core.outcomes import Failed
from msi_core.progress import silent
from msi_screen.settings import Cluster, RunSettings
from msi_screen.work.dispatch import Dispatcher
from msi_screen.work.local import LocalWorkers
from tests.builders.tasks import Misbehave


def test_a_crash_a_hang_or_an_error_costs_one_task_even_with_one_worker():
    kinds = ["first", "crash", "second", "hang", "raise", "third"]
    settings = RunSettings(workers=1, timeout_s=5)
    with closing(Dispatcher(settings, silent)) as dispatcher:
        outcomes = dict(dispatcher.each("", kinds, Misbehave))
    assert "crashed" in outcomes.pop("crash").reason
    assert "stopped after 5 s" in outcomes.pop("hang").reason
    assert outcomes.pop("raise") == Failed("ValueError: no")
    assert len(outcomes) == 3 and os.getpid() not in outcomes.values()
    assert not any(psutil.pid_exists(pid) for pid in outcomes.values())


def test_a_cluster_without_workers_is_named_until_one_comes(monkeypatch):
    import distributed

    def add_a_worker(stage, done, total, note=""):
        if "no worker" in note:
            notes.append(note)
            cluster.scale(1)

    notes = []
    monkeypatch.setattr("msi_screen.work.dispatch.PATIENCE_S", 0.2)
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=0, **local) as cluster:
        settings = RunSettings(scheduler=cluster.scheduler_address)
        with closing(Dispatcher(settings, add_a_worker)) as dispatcher:
            outcomes = dict(dispatcher.each("", ["first"], Misbehave))
    assert notes and not isinstance(outcomes["first"], Failed)


def test_the_slurm_example_writes_a_job_script(monkeypatch, tmp_path):
    import dask_jobqueue

    from msi_core.resources import SHIPPED_CONFIGS
    from msi_core.settings import load_settings
    from msi_screen.work.cluster import start_cluster

    for command in ("sbatch", "scancel"):
        (tmp_path / command).write_text("#!/bin/sh\necho Submitted batch job 7")
        (tmp_path / command).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    asked = {}
    monkeypatch.setattr(dask_jobqueue.SLURMCluster, "adapt", lambda _, **jobs: asked.update(jobs))
    example = load_settings(RunSettings, SHIPPED_CONFIGS / "slurm.yaml").cluster
    options = example.options | {"scheduler_options": {"host": "127.0.0.1"}}
    settings = Cluster(kind=example.kind, jobs=example.jobs, options=options)
    with start_cluster(settings, tmp_path) as cluster:
        script = cluster.job_script()
    assert "#SBATCH --cpus-per-task=8" in script and "--nthreads 8" in script
    assert "tls://127.0.0.1" in script
    assert asked["maximum_jobs"] == example.jobs

    (tmp_path / "sbatch").write_text("#!/bin/sh\necho invalid partition >&2; exit 1")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=r"(?s)took no job.*invalid partition"):
        Dispatcher(RunSettings(cluster=settings), silent)
    assert not list(tmp_path.glob(".msi-screen-keys-*"))


def test_a_worker_that_is_killed_while_idle_costs_no_other_its_task():
    with closing(Dispatcher(RunSettings(workers=2), silent)) as dispatcher:
        pids = [pid for _, pid in dispatcher.each("", ["a", "b"], Misbehave)]
        for pid in pids:
            psutil.Process(pid).kill()
        while any(map(psutil.pid_exists, pids)):
            time.sleep(0.05)
        time.sleep(0.2)
        outcomes = [pid for _, pid in dispatcher.each("", ["c", "d", "e"], Misbehave)]
    assert len(set(pids)) == 2 and [type(pid) for pid in outcomes] == [int] * 3


def test_only_the_workers_that_a_stage_can_use_start_and_they_share_the_cores():
    with closing(LocalWorkers(cores=16, device="cpu", timeout_s=60)) as workers:
        for tasks, threads in ((1, 16), (2, 8)):
            assert workers.make_room(tasks) == tasks
            assert workers.outcome(workers.submit(Misbehave("threads"))) == threads


@pytest.mark.parametrize(("asked", "started"), [(None, 4), (8, 8)])
def test_unasked_no_more_workers_start_than_memory_holds(monkeypatch, asked, started):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=3_000_000_000))
    monkeypatch.setattr("msi_screen.work.local.take_process", object)
    workers = LocalWorkers(cores=16, device="cpu", timeout_s=60, processes=asked)
    assert workers.make_room(100) == started


def test_a_clusters_numbers_and_switches_are_read_by_type():
    options = {"cores": "8", "nanny": "no", "queue": "no"}
    read = Cluster(kind="slurm", jobs=1, options=options).options
    assert read == {"cores": 8, "nanny": False, "queue": "no"}


def test_a_worker_that_freezes_before_its_task_costs_only_that_task(monkeypatch):
    def freeze(kind):
        if kind == "frozen":
            psutil.Process(pid).suspend()
        monkeypatch.setattr("msi_screen.work.process._START_S", -60 if kind == "frozen" else 0)
        return Misbehave(kind)

    monkeypatch.setattr("pebble.CONSTS.term_timeout", 0.1)
    with closing(Dispatcher(RunSettings(workers=1, timeout_s=60), silent)) as dispatcher:
        ((_, pid),) = dispatcher.each("", ["first"], Misbehave)
        outcomes = dict(dispatcher.each("", ["frozen", "next"], freeze))
    assert "stopped after 60 s" in outcomes["frozen"].reason
    assert isinstance(outcomes["next"], int) and not psutil.pid_exists(pid)
