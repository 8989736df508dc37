"""The Dask cluster of a run: local, someone else's, or through a job queue.

Whatever is started here speaks only TLS, with keys made for this run, and serves no web pages.
"""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import dask
from distributed import Client, Scheduler, SchedulerPlugin, SpecCluster
from distributed.system import MEMORY_LIMIT

from wsiseg.cluster.interrupts import uninterrupted
from wsiseg.cluster.job_queue import QueuedJobs
from wsiseg.cluster.local_workers import LocalWorkers
from wsiseg.cluster.settings import ClusterSettings
from wsiseg.cluster.tls import Keys
from wsiseg.cluster.worker import PrivateScheduler
from wsiseg.errors import RunStopped, UsageError, one_line
from wsiseg.threads import usable_cores

log = logging.getLogger(__name__)

BYTES_PER_WORKER = 1 << 30
MOST_THREADS_PER_GPU = 8
CONNECT_TIMEOUT_S = 10
WITHOUT_WORKERS_S = 300
TASK_PREFIX = "wsiseg-"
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
def open_cluster(
    settings: ClusterSettings, workers: LocalWorkers | None, gpus: Sequence[str]
) -> Iterator[Cluster]:
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(DASK_SETTINGS))
        # What goes wrong reaches the user as a slide's reason, not as Dask's tracebacks.
        dask_log = logging.getLogger("distributed")
        stack.callback(dask_log.setLevel, dask_log.level)
        dask_log.setLevel(logging.CRITICAL + 1)
        if settings.scheduler:
            _no_retries(stack, client := stack.enter_context(_connect(settings)))
            yield Cluster(client)
        elif settings.jobqueue:
            jobs = QueuedJobs(stack, settings.jobqueue)
            yield Cluster(jobs.client, jobs.upkeep, settings.jobqueue.wait_h * 3600)
        else:
            assert workers
            yield _local(stack, workers, settings.workers, gpus)


def _local(
    stack: ExitStack, workers: LocalWorkers, count: int | None, gpus: Sequence[str]
) -> Cluster:
    if gpus:
        environments = [{"CUDA_VISIBLE_DEVICES": gpu} for gpu in gpus[:count]]
        # While one thread has the GPU, the others decode and write.
        threads = min(MOST_THREADS_PER_GPU, max(2, usable_cores() // len(environments)))
    else:
        count = count or max(1, min(usable_cores(), MEMORY_LIMIT // BYTES_PER_WORKER))
        environments, threads = [{}] * count, 1
    security = Keys.temporary()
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


def _connect(settings: ClusterSettings) -> Client:
    security = None
    if tls := settings.tls:
        security = Keys(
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


def _no_retries(stack: ExitStack, client: Client) -> None:
    """Someone else's scheduler would hand a task that kills workers to one after another."""

    # Defined here, it travels as code, and the scheduler needs no wsiseg.
    class FailAtOnce(SchedulerPlugin):
        def start(self, scheduler: Scheduler) -> None:  # type: ignore[override]
            self.scheduler = scheduler

        def transition(self, key: Any, start: str, finish: str, *more: Any, **rest: Any) -> None:
            if finish == "processing" and str(key).startswith(TASK_PREFIX):
                self.scheduler.tasks[key].suspicious = self.scheduler.allowed_failures

    client.register_plugin(FailAtOnce(), name=(name := f"wsiseg-{client.id}"))

    @stack.callback
    def unregister() -> None:
        with suppress(OSError, RuntimeError):
            if client.status == "running":
                client.unregister_scheduler_plugin(name)
