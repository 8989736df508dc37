"""Starts the local worker processes, and replaces any that die."""

import json
import logging
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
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
    """Each process starts importing at once, and then waits for its orders."""

    def __init__(self) -> None:
        self._processes: list[subprocess.Popen[bytes]] = []
        self._orders: Sequence[Mapping[str, Any]] = []

    def grow_to(self, count: int) -> None:
        while len(self._processes) < count:
            self._processes.append(_start())

    def connect(self, orders: Sequence[Mapping[str, Any]]) -> None:
        """The arguments of `worker._serve`, for each process."""
        self._orders = orders
        for index in range(len(orders)):
            self._instruct(index)

    def replace_the_dead(self) -> None:
        for index, process in enumerate(self._processes):
            if process.poll() is not None:
                log.info(
                    "worker %d ended with status %d; starting another",
                    process.pid,
                    process.returncode,
                )
                _end(process)
                self._processes[index] = _start()
                self._instruct(index)

    def _instruct(self, index: int) -> None:
        stream = self._processes[index].stdin
        assert stream
        with suppress(BrokenPipeError):
            stream.write(json.dumps(self._orders[index]).encode() + b"\n")

    def close(self) -> None:
        while self._processes:
            _end(self._processes.pop())


def _start() -> "subprocess.Popen[bytes]":
    """A fresh interpreter, not multiprocessing's, which would run the user's script again."""
    own = {"PYTHONPATH": os.pathsep.join(sys.path), "DASK_LOGGING__DISTRIBUTED": "critical"}
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "wsiseg.batch.worker"],
        stdin=subprocess.PIPE,
        bufsize=0,
        env=ALLOCATOR | dict(os.environ) | ONE_THREAD | own,
        # Ctrl-C is for the run to handle, not each worker.
        start_new_session=True,
    )


def _end(process: "subprocess.Popen[bytes]") -> None:
    process.kill()
    process.communicate()
