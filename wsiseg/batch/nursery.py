"""The parent of the local workers. It does their imports once, forks them, and replaces the dead.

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
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from typing import Any

# So that a worker which cannot start at all does not cost a core.
PAUSE_S = 0.5


def _keep_alive(orders: list[dict[str, Any]]) -> None:
    from wsiseg.batch.worker import work

    # multiprocessing closes standard input in a child, but not a copy of it.
    lifeline = os.dup(sys.stdin.fileno())

    def start(index: int) -> BaseProcess:
        worker = multiprocessing.get_context("fork").Process(
            target=work, args=(lifeline, orders[index])
        )
        worker.start()
        return worker

    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit())
    try:
        workers = [start(index) for index in range(len(orders))]
        # The lifeline has nothing more to read until it closes.
        while lifeline not in wait([lifeline, *(worker.sentinel for worker in workers)]):
            time.sleep(PAUSE_S)
            for index, worker in enumerate(workers):
                if not worker.is_alive():
                    print(f"worker {worker.pid} ended with status {worker.exitcode}", flush=True)
                    workers[index] = start(index)
    finally:
        for worker in (alive := multiprocessing.active_children()):
            worker.kill()
        for worker in alive:
            worker.join()
        os._exit(0)


if __name__ == "__main__":
    # Collecting would slow the imports, and later make each worker copy the pages that they share.
    gc.disable()
    for module in ("wsiseg.batch.worker", "wsiseg.batch.steps", "wsiseg.models.cpu"):
        import_module(module)
    gc.freeze()
    gc.enable()
    _keep_alive(json.loads(sys.stdin.readline() or sys.exit()))
