"""The settings that say where tasks run."""

from typing import Any, Literal, Self

from pydantic import Field, FilePath, model_validator

from wsiseg.records import Strict


class Tls(Strict):
    ca_file: FilePath
    cert: FilePath
    key: FilePath


class JobQueue(Strict):
    kind: Literal["slurm", "pbs", "sge", "lsf", "htcondor", "oar", "moab"]
    jobs: int = Field(gt=0)
    # How long the run waits while none of its jobs has a worker.
    wait_h: float = Field(48, gt=0)
    # Passed to dask-jobqueue as they are: cores, memory, walltime, queue and so on.
    options: dict[str, Any] = Field(default_factory=dict)


class ClusterSettings(Strict):
    # With 0, tasks run in the caller's process.
    workers: int | None = Field(None, ge=0, le=1024)
    scheduler: str | None = None
    tls: Tls | None = None
    jobqueue: JobQueue | None = None
    hang_after_s: float = Field(120, gt=0)

    @model_validator(mode="after")
    def _names_one_cluster(self) -> Self:
        keys = "workers", "scheduler", "jobqueue"
        if len(given := [key for key in keys if getattr(self, key) is not None]) > 1:
            raise ValueError(f"{' and '.join(given)} each choose the cluster; give only one")
        if bool(self.tls) != (self.scheduler or "").startswith("tls://"):
            raise ValueError("`tls` (ca_file, cert, key) and a scheduler at tls://... go together")
        return self

    @property
    def is_local(self) -> bool:
        return not (self.scheduler or self.jobqueue)
