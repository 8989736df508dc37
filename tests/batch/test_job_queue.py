"""Stand-ins for SLURM's commands run dask-jobqueue's real job script on this machine."""

import os
import signal

import psutil
import pytest

import wsiseg
from tests.batch.processes import assert_only_answers_its_own
from tests.support import assert_same_arrays, journalled_blocks
from wsiseg.cluster import job_queue
from wsiseg.errors import RunStopped, UsageError

RUNS_THE_JOB = 'cp "$1" job.$$; setsid bash job.$$ >/dev/null 2>&1 & echo $! | tee -a jobs'
ON_LOOPBACK = {
    "memory": "4GB",
    "scheduler_options": {"host": "127.0.0.1"},
    "worker_extra_args": ["--host", "127.0.0.1"],
}


@pytest.fixture
def segment(tmp_path, monkeypatch, slide, pixel):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setattr(job_queue, "WITHOUT_WORKERS_S", 1)
    monkeypatch.setattr(job_queue, "ASK_QUEUE_EVERY_S", 0.1)

    def through_queue(sbatch, options, squeue="echo PENDING", wait_h=0.03, **settings):
        scripts = {"sbatch": sbatch, "squeue": squeue, "scancel": 'kill -9 -- "-$1"; true'}
        for name, script in scripts.items():
            (tmp_path / name).write_text(f"#!/bin/bash\n{script}\n")
            (tmp_path / name).chmod(0o755)
        queue = {"kind": "slurm", "jobs": 1, "wait_h": wait_h, "options": ON_LOOPBACK | options}
        return wsiseg.segment(slide, tmp_path / "out", model=pixel, jobqueue=queue, **settings)

    yield through_queue
    assert not list(tmp_path.glob(".wsiseg-keys-*"))


def test_a_job_of_several_cores_that_ends_is_submitted_again(tmp_path, segment, segmented):
    killed = []

    def reach_the_time_limit(phase, share):
        if not killed and journalled_blocks(tmp_path / "out"):
            killed.append(job := psutil.Process(int((tmp_path / "jobs").read_text())))
            assert_only_answers_its_own([job, *job.children(recursive=True)])
            [scheduler] = [it for it in psutil.Process().net_connections() if it.status == "LISTEN"]
            assert scheduler.laddr.ip == "127.0.0.1"
            os.killpg(job.pid, signal.SIGKILL)

    assert segment(RUNS_THE_JOB, {"cores": 2}, block_px=128, on_progress=reach_the_time_limit).ok
    assert len((tmp_path / "jobs").read_text().split()) == 2
    assert_same_arrays(segmented, tmp_path / "out")


def test_a_refusal_stops_the_run_with_the_queues_own_words(segment):
    with pytest.raises(RunStopped, match=r"refused a job.*invalid partition specified"):
        segment("echo 'sbatch: error: invalid partition specified' >&2; exit 1", {"cores": 2})


def test_jobs_that_die_before_a_worker_connects_stop_the_run_with_their_words(segment):
    options = {"cores": 1, "job_script_prologue": ["echo 'no module python' >&2; exit 1"]}
    with pytest.raises(RunStopped, match=r"3 jobs in a row ended.*said: no module python"):
        segment(RUNS_THE_JOB, options)


@pytest.mark.parametrize(
    ("squeue", "cause"),
    [("true", "3 jobs in a row ended"), ("echo PENDING", "no worker for 1.8 s")],
)
def test_jobs_that_never_start_do_not_hang_the_run(segment, squeue, cause):
    # No process has so high a number, so cancelling it is harmless.
    with pytest.raises(RunStopped, match=cause):
        segment("echo 99999999", {"cores": 1}, squeue, 0.03 if squeue == "true" else 0.0005)


def test_cores_must_be_given(segment):
    with pytest.raises(UsageError, match="give each job's `cores`"):
        segment("exit 1", {})
