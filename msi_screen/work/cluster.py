"""Runs tasks on a Dask cluster, whose machines see the inputs and the run folder at our paths."""

import logging
import multiprocessing
import tempfile
import threading
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack, suppress
from pathlib import Path

import distributed

from msi_core.errors import InputError, MsiError, describe
from msi_core.outcomes import Failed
from msi_core.runtime import Device, count_gpus
from msi_screen.settings import Cluster, WorkSettings
from msi_screen.work.local import LocalWorkers
from msi_screen.work.tasks import Task

_CONNECT_WITHIN_S = 15
_BACKLOG = 10_000

_starting = threading.Lock()
_on_this_worker: dict[tuple[Device, float], LocalWorkers] = {}


class ClusterWorkers:
    """Joins the scheduler that the settings name, or starts the cluster that they describe."""

    def __init__(self, settings: WorkSettings) -> None:
        logging.getLogger("distributed").setLevel(logging.ERROR)
        self._limits = (settings.device, settings.timeout_s)
        with ExitStack() as stack:
            where = settings.scheduler
            if settings.cluster and not where:
                keys = tempfile.TemporaryDirectory(prefix=".msi-screen-keys-", dir=Path.cwd())
                folder = Path(stack.enter_context(keys))
                where = stack.enter_context(start_cluster(settings.cluster, folder))
            try:
                client = distributed.Client(where, timeout=_CONNECT_WITHIN_S, set_as_default=False)
            except (OSError, RuntimeError, TypeError, ValueError) as error:
                raise InputError(f"cannot join the scheduler at {where}: {error}") from error
            stack.callback(client.close)
            self._client = client
            self._executor = client.get_executor(pure=False)
            self._open = stack.pop_all()

    def make_room(self, tasks: int) -> int:
        return _BACKLOG

    def submit[T](self, task: Task[T]) -> Future[T | Failed]:
        future: Future[T | Failed] = self._executor.submit(_perform, task, *self._limits)
        return future

    def outcome[T](self, future: Future[T | Failed]) -> T | Failed:
        try:
            return future.result()
        except distributed.KilledWorker:
            return Failed("every cluster worker that took it was lost")
        except CancelledError as error:
            raise MsiError("the scheduler was lost; run again to go on from here") from error

    def hold_up(self) -> str:
        with suppress(OSError, RuntimeError):  # a lost scheduler shows in the tasks' outcomes
            if not self._client.nthreads():
                return "(waiting: the cluster has no worker)"
        return ""

    def close(self) -> None:
        self._open.close()


def start_cluster(cluster: Cluster, key_folder: Path) -> distributed.SpecCluster:
    """Ask the batch system for workers as long as there is work."""
    from dask_jobqueue import HTCondorCluster, LSFCluster, PBSCluster, SGECluster, SLURMCluster

    kinds = {
        "slurm": SLURMCluster,
        "pbs": PBSCluster,
        "lsf": LSFCluster,
        "sge": SGECluster,
        "htcondor": HTCondorCluster,
    }
    # The dashboard would show slides' paths to anyone on the network.
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    scheduler |= cluster.options.get("scheduler_options", {})
    # Without TLS, anyone on the network could read from the cluster or give it work. Its
    # keys are made for this run, and reach the nodes through a folder that they share.
    secure = {"security": True, "shared_temp_directory": str(key_folder)}
    try:
        started = kinds[cluster.kind](**secure | cluster.options | {"scheduler_options": scheduler})
    except (TypeError, ValueError) as error:
        raise InputError(f"cluster.options: {describe(error)}") from error
    try:
        # Submit the first job here. `adapt` would only log a refusal, and wait for ever.
        started.worker_spec.update(started.new_worker_spec())
        started.sync(started._correct_state)
    except (OSError, RuntimeError) as error:
        started._created.clear()  # or closing asserts that the refused job was closed
        started.close()
        raise InputError(f"the batch system took no job: {describe(error)}") from error
    started.adapt(minimum_jobs=1, maximum_jobs=cluster.jobs)
    return started


def _perform[T](task: Task[T], device: Device, timeout_s: float) -> T | Failed:
    """Hand the task to a child process of this Dask worker, as a local run would.

    Dask cannot stop a hung task, and it blames a crash on every task that the worker held.
    """
    with _starting:
        if (device, timeout_s) not in _on_this_worker:
            multiprocessing.current_process().daemon = False  # or it may have no children
            cores = distributed.get_worker().state.nthreads
            threads = None if count_gpus(device) else 1  # the node's other cores are not ours
            workers = LocalWorkers(cores=cores, threads=threads, device=device, timeout_s=timeout_s)
            workers.make_room(cores)
            _on_this_worker[device, timeout_s] = workers
        workers = _on_this_worker[device, timeout_s]
        future = workers.submit(task)
    return workers.outcome(future)
