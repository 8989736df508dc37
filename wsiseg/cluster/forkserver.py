"""The parent of the local workers. It starts them, and replaces the dead.

On Linux it does their imports once and forks them. Windows cannot fork, and on macOS it is unsafe
once OpenCV and OpenVINO are loaded, so there each worker is a new interpreter.

It reads their scheduler's address and keys from standard input, so those are never on a command
line. They end when that input closes, so none can outlive its run. What it prints goes to the run's
log.
"""

import gc
import json
import multiprocessing
import os
import signal
import sys
import time
from importlib import import_module
from multiprocessing.process import BaseProcess
from typing import Any

# So that a worker which cannot start at all does not cost a core.
PAUSE_S = 0.5
FORKS = sys.platform == "linux"
STDIN = 0


def _work(orders: dict[str, Any]) -> None:
    from wsiseg.cluster.worker import work

    work(orders)


def _keep_alive(orders: list[dict[str, Any]]) -> None:
    context = multiprocessing.get_context("fork") if FORKS else multiprocessing.get_context("spawn")

    def start(index: int) -> BaseProcess:
        worker = context.Process(target=_work, args=[orders[index]])
        worker.start()
        return worker

    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit())
    try:
        workers = [start(index) for index in range(len(orders))]
        while _run_goes_on():
            for index, worker in enumerate(workers):
                if not worker.is_alive():
                    print(f"worker {worker.pid} ended with status {worker.exitcode}", flush=True)
                    workers[index] = start(index)
            time.sleep(PAUSE_S)
    finally:
        for worker in (alive := multiprocessing.active_children()):
            worker.kill()
        for worker in alive:
            worker.join()
        os._exit(0)


def _run_goes_on() -> bool:
    """Standard input has nothing more to read until it closes."""
    os.set_blocking(STDIN, False)
    try:
        return bool(os.read(STDIN, 1))
    except BlockingIOError:
        return True


if __name__ == "__main__":
    if FORKS:
        # Collecting would slow the imports, and make each worker copy the pages that they share.
        gc.disable()
        for module in ("wsiseg.cluster.worker", "wsiseg.cluster.dispatch", *sys.argv[1:]):
            import_module(module)
        gc.freeze()
        gc.enable()
    _keep_alive(json.loads(sys.stdin.readline() or sys.exit()))
