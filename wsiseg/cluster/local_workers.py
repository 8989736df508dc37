"""Starts the process that the local workers come from, and starts it again if it dies."""

import json
import logging
import os
import signal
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
GRACE_S = 5


class LocalWorkers:
    """The process starts at once on its imports. Then it waits for orders."""

    def __init__(self, preloaded: Sequence[str]) -> None:
        self._preloaded, self._process = preloaded, _start(preloaded)
        self._orders = b""

    def connect(self, orders: Sequence[Mapping[str, Any]]) -> None:
        """The arguments of `worker._serve`, for each worker."""
        self._orders = json.dumps(orders).encode() + b"\n"
        self._instruct()

    def replace_the_dead(self) -> None:
        assert self._process.stdout
        os.set_blocking(self._process.stdout.fileno(), False)
        for line in (self._process.stdout.read() or b"").splitlines():
            log.info("%s", line.decode(errors="replace"))
        if (status := self._process.poll()) is not None:
            log.info("the workers' parent ended with status %d; starting another", status)
            self.close()
            self._process = _start(self._preloaded)
            self._instruct()

    def _instruct(self) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError):
            self._process.stdin.write(self._orders)

    def close(self) -> None:
        assert self._process.stdin
        if self._process.stdin.closed:
            return
        _end_with_its_workers(self._process)
        self._process.communicate()


def _end_with_its_workers(parent: subprocess.Popen[bytes]) -> None:
    if sys.platform == "win32":
        import psutil

        with suppress(psutil.NoSuchProcess):
            workers = psutil.Process(parent.pid).children(recursive=True)
            parent.kill()
            psutil.wait_procs(workers, GRACE_S)
        return
    parent.terminate()
    with suppress(subprocess.TimeoutExpired):
        parent.wait(GRACE_S)
    # It kills its workers on the way out, unless it was killed itself.
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(parent.pid, signal.SIGKILL)


def _start(preloaded: Sequence[str]) -> subprocess.Popen[bytes]:
    """A fresh interpreter, not multiprocessing's, which would run the user's script again."""
    own = {"PYTHONPATH": os.pathsep.join(sys.path), "DASK_LOGGING__DISTRIBUTED": "critical"}
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "wsiseg.cluster.forkserver", *preloaded],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
        env=ALLOCATOR | dict(os.environ) | ONE_THREAD | own,
        # Ctrl-C is for the run to handle, not each worker.
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )
