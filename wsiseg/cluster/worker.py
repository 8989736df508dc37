"""A worker process of the local cluster, and what makes any of wsiseg's own workers private."""

import asyncio
import multiprocessing
import os
import signal
import threading
from typing import Any

import dask
from distributed import Scheduler, Security, Worker

from wsiseg.cluster.gpus import take_own_gpu


class PrivateScheduler(Scheduler):
    """Dask serves status pages over plain HTTP even with its dashboard off. This serves none."""

    def start_http_server(self, *arguments: Any, **options: Any) -> None:
        pass


class PrivateWorker(Worker):
    start_http_server = PrivateScheduler.start_http_server


class QueuedWorker(PrivateWorker):
    """One of a job's processes, which dask-jobqueue numbers at the end of their names."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        take_own_gpu(int(str(options["name"]).rpartition("-")[2]))
        super().__init__(*arguments, **options)


def work(orders: dict[str, Any]) -> None:
    """Serves until its parent ends."""

    def exit_with_run() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
        os._exit(0)

    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=exit_with_run, daemon=True).start()
    asyncio.run(_serve(**orders))


async def _serve(
    address: str,
    keys: dict[str, Any],
    threads: int,
    environment: dict[str, str],
    config: dict[str, Any],
) -> None:
    dask.config.set(config)
    os.environ.update(environment)
    options = {"nthreads": threads, "host": "127.0.0.1", "memory_limit": 0, "dashboard": False}
    async with PrivateWorker(address, security=Security(**keys), **options) as worker:  # type: ignore[arg-type]
        await worker.finished()
