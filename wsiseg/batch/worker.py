"""A worker process of the local cluster, and what makes any of wsiseg's own workers private.

It reads its scheduler's address and keys from standard input, so they are never on a command line,
and ends when that input closes, so it cannot outlive its run.
"""

import asyncio
import faulthandler
import json
import os
import sys
import threading
from importlib import import_module
from typing import Any

from distributed import Scheduler, Security, Worker

FROZEN_AFTER_S = 600


class PrivateScheduler(Scheduler):
    """Dask serves status pages over plain HTTP even with its dashboard off. This serves none."""

    def start_http_server(self, *arguments: Any, **options: Any) -> None:
        pass


class PrivateWorker(Worker):
    start_http_server = PrivateScheduler.start_http_server


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


async def _serve(
    address: str, keys: dict[str, Any], threads: int, environment: dict[str, str]
) -> None:
    os.environ.update(environment)
    options = {"nthreads": threads, "host": "127.0.0.1", "memory_limit": 0, "dashboard": False}
    async with PrivateWorker(address, security=Security(**keys), **options) as worker:  # type: ignore[arg-type]
        while worker.status.name != "closed":
            # Fires only if a decoder hangs while holding the interpreter's lock.
            faulthandler.dump_traceback_later(FROZEN_AFTER_S, exit=True)
            await asyncio.sleep(1)


if __name__ == "__main__":
    import_module("wsiseg.batch.steps")  # While the scheduler starts.
    orders = json.loads(sys.stdin.readline() or sys.exit())
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    asyncio.run(_serve(**orders))
