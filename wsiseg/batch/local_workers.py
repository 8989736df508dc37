"""Starts the local worker processes, and replaces any that die."""

import json
import logging
import os
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

log = logging.getLogger(__name__)

ONE_THREAD = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"], "1"
)
# One heap that keeps what is freed, so that a block's arrays are not faulted in anew each time.
ALLOCATOR = {
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(512 << 20),
}


class LocalWorkers:
    """One process for each environment given. They start importing at once."""

    def __init__(self, environments: list[dict[str, str]]) -> None:
        self._environments = environments
        self._processes = [_start(environment) for environment in environments]
        self._orders = b""

    def connect(self, orders: Mapping[str, Any]) -> None:
        self._orders = json.dumps(orders).encode() + b"\n"
        for process in self._processes:
            self._instruct(process)

    def replace_the_dead(self) -> None:
        for index, process in enumerate(self._processes):
            if process.poll() is not None:
                log.info(
                    "worker %d ended with status %d; starting another",
                    process.pid,
                    process.returncode,
                )
                _end(process)
                self._processes[index] = _start(self._environments[index])
                self._instruct(self._processes[index])

    def _instruct(self, process: "subprocess.Popen[bytes]") -> None:
        assert process.stdin
        with suppress(BrokenPipeError):
            process.stdin.write(self._orders)

    def close(self) -> None:
        for process in self._processes:
            _end(process)


def _start(environment: dict[str, str]) -> "subprocess.Popen[bytes]":
    """A fresh interpreter, not multiprocessing's, which would run the user's script again."""
    own = {"PYTHONPATH": os.pathsep.join(sys.path), "DASK_LOGGING__DISTRIBUTED": "critical"}
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "wsiseg.batch.worker"],
        stdin=subprocess.PIPE,
        bufsize=0,
        env=ALLOCATOR | dict(os.environ) | ONE_THREAD | own | environment,
        # Ctrl-C is for the run to handle, not each worker.
        start_new_session=True,
    )


def _end(process: "subprocess.Popen[bytes]") -> None:
    process.kill()
    process.communicate()
