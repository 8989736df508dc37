"""Keeps a run's jobs in a queue such as SLURM: submits them, and replaces those that end."""

import logging
import shlex
import subprocess
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import dask
from distributed import Client

from wsiseg.cluster.settings import JobQueue
from wsiseg.cluster.tls import Keys
from wsiseg.cluster.worker import PrivateScheduler
from wsiseg.errors import RunStopped, UsageError, needing_extra, one_line

log = logging.getLogger(__name__)

CLUSTER_NAMES = {"htcondor": "HTCondor", "moab": "Moab"}
# A job's workers are restarted sooner than this, unless the job itself is gone.
WITHOUT_WORKERS_S = 20
ASK_QUEUE_EVERY_S = 10
SUBMIT_AGAIN_AFTER_S = 60
MOST_STILLBORN = 3
LAST_WORDS_CHARS = 400


@dataclass
class _Job:
    handle: Any
    name: str
    # Its script leaves its errors here, and a file beside this one as it ends.
    errors: Path
    # When one of its workers was last seen, and when the queue was last asked about it.
    seen: float | None = None
    asked: float = field(default_factory=time.monotonic)


class QueuedJobs:
    """Dask's own scaling loses track of a job of several processes, and swallows refusals."""

    def __init__(self, stack: ExitStack, queue: JobQueue) -> None:
        self._queue, self._numbers = queue, count()
        # The jobs read the run's keys from shared storage, in a folder that is this user's alone.
        shared = queue.options.get("shared_temp_directory", Path.cwd())
        keys = TemporaryDirectory("", ".wsiseg-keys-", Path(shared).expanduser().absolute())
        self._folder = Path(stack.enter_context(keys))
        self._cluster = stack.enter_context(_open(queue, self._folder))
        self.client = stack.enter_context(Client(self._cluster, set_as_default=False))
        self._jobs: list[_Job] = []
        self._stillborn, self._submit_at = 0, 0.0
        stack.callback(self._cancel_all)

    def upkeep(self) -> None:
        now = time.monotonic()
        names = [f"{worker.name}-" for worker in list(self._cluster.scheduler.workers.values())]
        for job in list(self._jobs):
            if any(name.startswith(f"{job.name}-") for name in names):
                job.seen, self._stillborn = now, 0
            elif self._has_ended(job, now):
                self._bury(job)
        while len(self._jobs) < self._queue.jobs and now >= self._submit_at:
            self._submit(now)

    def _has_ended(self, job: _Job, now: float) -> bool:
        if job.errors.with_suffix(".ended").exists():
            return True
        if job.seen is not None:
            return now - job.seen > WITHOUT_WORKERS_S
        if self._queue.kind != "slurm" or now - job.asked < ASK_QUEUE_EVERY_S:
            return False
        job.asked = now
        return _slurm_has_dropped(job.handle.job_id)

    def _bury(self, job: _Job) -> None:
        self._jobs.remove(job)
        self._cancel(job)
        log.info("job %s has ended", job.handle.job_id)
        self._stillborn += job.seen is None
        if self._stillborn >= MOST_STILLBORN * self._queue.jobs:
            said = job.errors.read_text(errors="replace") if job.errors.exists() else ""
            raise RunStopped(
                f"{self._stillborn} jobs in a row ended before a worker connected; "
                f"job {job.handle.job_id} said: "
                f"{' '.join(said.split())[-LAST_WORDS_CHARS:] or 'nothing'}"
            )

    def _submit(self, now: float) -> None:
        name = f"wsiseg-{next(self._numbers)}"
        errors, options = self._folder / f"{name}.log", self._cluster.new_spec["options"]
        own = options.get("job_script_prologue") or dask.config.get(
            f"jobqueue.{options['config_name']}.job-script-prologue"
        )
        prologue = [*_prologue(errors, options), *([own] if isinstance(own, str) else own or [])]
        try:
            handle = self._cluster.sync(self._start, name, {"job_script_prologue": prologue})
        except (OSError, RuntimeError, ValueError) as error:
            refusal = f"the job queue refused a job ({one_line(error)})"
            if not self._jobs:
                raise RunStopped(refusal) from error
            log.log(logging.INFO if self._submit_at else logging.WARNING, "%s", refusal)
            self._submit_at = now + SUBMIT_AGAIN_AFTER_S
        else:
            self._jobs.append(_Job(handle, name, errors))

    async def _start(self, name: str, changes: dict[str, Any]) -> Any:
        spec = self._cluster.new_spec
        handle = spec["cls"](self._cluster.scheduler_address, name, **spec["options"] | changes)
        await handle.start()
        return handle

    def _cancel(self, job: _Job) -> None:
        with suppress(OSError):
            self._cluster.sync(job.handle.close)

    def _cancel_all(self) -> None:
        for job in self._jobs:
            self._cancel(job)


def _open(queue: JobQueue, folder: Path) -> Any:
    with needing_extra("cluster"):
        import dask_jobqueue
    if fixed := {"security", "protocol", "scheduler_cls", "nanny", "n_workers"} & {*queue.options}:
        raise UsageError(f"jobqueue: options: wsiseg sets '{fixed.pop()}' itself")
    kind = getattr(dask_jobqueue, f"{CLUSTER_NAMES.get(queue.kind, queue.kind.upper())}Cluster")
    cores = queue.options.get("cores") or dask.config.get(f"jobqueue.{queue.kind}.cores", None)
    if not cores:
        raise UsageError("jobqueue: options: give each job's `cores`, and its `memory`")
    options: dict[str, Any] = {"processes": cores, **queue.options}
    private = ["--worker-class", "wsiseg.cluster.worker.QueuedWorker", "--no-dashboard"]
    options["worker_extra_args"] = [*options.get("worker_extra_args", []), *private]
    options["scheduler_options"] = {**options.get("scheduler_options", {}), "dashboard": False}
    options["protocol"] = "tls://"
    try:
        return kind(security=_keys_in(folder), scheduler_cls=PrivateScheduler, **options)
    except (ValueError, TypeError, RuntimeError) as error:
        raise UsageError(f"jobqueue: {one_line(error)}") from error


def _keys_in(folder: Path) -> Keys:
    keys, cert, key = Keys.temporary(), folder / "cert.pem", folder / "key.pem"
    cert.write_text(keys.tls_ca_file)
    key.write_text(keys.tls_client_key)
    files = {
        f"tls_{role}_{part}": str(file)
        for role in ("client", "scheduler", "worker")
        for part, file in [("cert", cert), ("key", key)]
    }
    return Keys(require_encryption=True, tls_ca_file=str(cert), **files)


def _prologue(errors: Path, options: dict[str, Any]) -> list[str]:
    """Only bash can copy its errors aside, and only the sh family has `trap`."""
    name = options["config_name"]
    shebang = options.get("shebang") or dask.config.get(f"jobqueue.{name}.shebang")
    if name == "htcondor" or "bash" not in shebang:
        return []
    ended = shlex.quote(f"touch {shlex.quote(str(errors.with_suffix('.ended')))}")
    return [f"trap {ended} EXIT", f"exec 2> >(tee {shlex.quote(str(errors))} >&2)"]


def _slurm_has_dropped(job_id: str) -> bool:
    """As when it was cancelled while it waited. A queue that cannot be asked says nothing."""
    try:
        answer = subprocess.run(
            ["squeue", "--noheader", "--jobs", job_id], capture_output=True, text=True, timeout=30
        )
    except OSError, subprocess.TimeoutExpired:
        return False
    return "Invalid job id" in answer.stderr or not (answer.returncode or answer.stdout.strip())
