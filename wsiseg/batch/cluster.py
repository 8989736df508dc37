"""The Dask cluster of a run: local, someone else's, or through a job queue.

Whatever is started here speaks only TLS, with keys made for this run, and serves no web pages.
"""

import logging
import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import dask
from dask.system import CPU_COUNT
from distributed import Client, Security, SpecCluster
from distributed.system import MEMORY_LIMIT

from wsiseg.batch.interrupts import uninterrupted
from wsiseg.batch.local_workers import LocalWorkers
from wsiseg.batch.settings import JobQueue, Settings
from wsiseg.batch.worker import PrivateScheduler
from wsiseg.errors import RunStopped, UsageError, one_line

log = logging.getLogger(__name__)

BYTES_PER_WORKER = 1 << 30
MOST_THREADS_PER_GPU = 8
CONNECT_TIMEOUT_S = 10
WITHOUT_WORKERS_S = 300
JOB_QUEUES = {"htcondor": "HTCondor", "moab": "Moab"}
DASK_SETTINGS = {
    # A task that kills its worker comes straight back, for `dispatch` to try alone.
    "distributed.scheduler.allowed-failures": 0,
    # Dask's records of past tasks would otherwise grow with the batch.
    "distributed.admin.low-level-log-length": 100,
    "distributed.admin.log-length": 100,
    "distributed.scheduler.dashboard.tasks.task-stream-length": 100,
    "distributed.worker.profile.enabled": False,
    # Each of these wakes a thread that takes the interpreter from the one that computes.
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "5s",
}


@dataclass
class Cluster:
    client: Client
    upkeep: Callable[[], None] = lambda: None
    patience_s: float = WITHOUT_WORKERS_S
    # How many threads are known to be on their way.
    expected_threads: int = 0

    def threads(self) -> int:
        """How many tasks can run at once. Waits while there is no worker at all."""
        started, has_said = time.monotonic(), False
        while True:
            self.upkeep()
            try:
                with uninterrupted():
                    threads = sum(self.client.nthreads().values())
            except (OSError, RuntimeError) as error:
                raise RunStopped(f"the scheduler was lost ({one_line(error)})") from error
            if threads:
                return max(int(threads), self.expected_threads)
            waited = time.monotonic() - started
            if waited > self.patience_s:
                raise RunStopped(f"the cluster has had no worker for {self.patience_s:g} s")
            if waited > 20 and not has_said:
                log.warning("waiting for a worker to join the cluster")
                has_said = True
            time.sleep(min(1.0, 0.01 + waited / 50))


@contextmanager
def open_cluster(settings: Settings, workers: LocalWorkers, gpus: int) -> Iterator[Cluster]:
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(DASK_SETTINGS))
        # What goes wrong reaches the user as a slide's reason, not as Dask's tracebacks.
        dask_log = logging.getLogger("distributed")
        stack.callback(dask_log.setLevel, dask_log.level)
        dask_log.setLevel(logging.CRITICAL + 1)
        if settings.scheduler or settings.jobqueue:
            workers.close()
        if settings.scheduler:
            yield Cluster(stack.enter_context(_connect(settings)))
        elif settings.jobqueue:
            yield _queued(stack, settings.jobqueue)
        else:
            yield _local(stack, workers, settings.workers, gpus)


def _local(stack: ExitStack, workers: LocalWorkers, count: int | None, gpus: int) -> Cluster:
    if gpus:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(gpus)))).split(",")
        environments = [
            {"CUDA_VISIBLE_DEVICES": gpu} for gpu in visible[: min(gpus, count or gpus)]
        ]
        # While one thread has the GPU, the others decode and write.
        threads = min(MOST_THREADS_PER_GPU, max(2, CPU_COUNT // len(environments)))
    else:
        count = count or max(1, min(CPU_COUNT, MEMORY_LIMIT // BYTES_PER_WORKER))
        environments, threads = [{}] * count, 1
    security = Security.temporary()
    options = {"host": "127.0.0.1", "port": 0, "protocol": "tls", "security": security}
    scheduler = {"cls": PrivateScheduler, "options": options | {"dashboard": False}}
    cluster = stack.enter_context(SpecCluster(scheduler=scheduler, security=security))
    client = stack.enter_context(Client(cluster, set_as_default=False))
    stack.callback(workers.close)
    keys = {
        key: getattr(security, key) for key in ("tls_ca_file", "tls_worker_key", "tls_worker_cert")
    }
    keys["require_encryption"] = True
    orders = {"address": cluster.scheduler_address, "keys": keys, "threads": threads}
    orders["config"] = DASK_SETTINGS
    workers.connect([orders | {"environment": each} for each in environments])
    return Cluster(client, workers.replace_the_dead, expected_threads=threads * len(environments))


def _connect(settings: Settings) -> Client:
    security = None
    if tls := settings.tls:
        security = Security(
            tls_ca_file=str(tls.ca_file),
            tls_client_cert=str(tls.cert),
            tls_client_key=str(tls.key),
            require_encryption=True,
        )
    try:
        return Client(
            settings.scheduler, security=security, timeout=CONNECT_TIMEOUT_S, set_as_default=False
        )
    except (OSError, ValueError, RuntimeError) as error:
        raise UsageError(
            f"cannot reach a scheduler at {settings.scheduler} ({one_line(error)})"
        ) from error


def _queued(stack: ExitStack, queue: JobQueue) -> Cluster:
    try:
        import dask_jobqueue
    except ImportError as error:
        raise UsageError("a job queue needs wsiseg's `cluster` extra (dask-jobqueue)") from error
    if fixed := {"security", "protocol", "scheduler_cls", "nanny"} & set(queue.options):
        raise UsageError(f"jobqueue: options: wsiseg sets '{fixed.pop()}' itself")
    options: dict[str, Any] = {"processes": queue.options.get("cores"), **queue.options}
    private = ["--worker-class", "wsiseg.batch.worker.PrivateWorker", "--no-dashboard"]
    options["worker_extra_args"] = [*options.get("worker_extra_args", []), *private]
    options["scheduler_options"] = {**options.get("scheduler_options", {}), "dashboard": False}
    # The jobs read the run's keys from shared storage, in a folder that only this user can enter.
    keys = TemporaryDirectory(
        prefix=".wsiseg-keys-", dir=options.get("shared_temp_directory", Path.cwd())
    )
    options["shared_temp_directory"] = stack.enter_context(keys)
    kind = getattr(dask_jobqueue, f"{JOB_QUEUES.get(queue.kind, queue.kind.upper())}Cluster")
    try:
        cluster = stack.enter_context(
            kind(security=True, scheduler_cls=PrivateScheduler, **options)
        )
    except (ValueError, TypeError, RuntimeError) as error:
        raise UsageError(f"jobqueue: {one_line(error)}") from error

    def keep_jobs_queued() -> None:
        """Dask forgets a job whose workers are gone, as at its time limit. This submits another."""
        try:
            cluster.scale(jobs=queue.jobs)
            cluster.sync(cluster._correct_state)
        except (OSError, RuntimeError) as error:
            raise RunStopped(f"the job queue refused a job ({one_line(error)})") from error

    client = stack.enter_context(Client(cluster, set_as_default=False))
    return Cluster(client, keep_jobs_queued, patience_s=math.inf)
