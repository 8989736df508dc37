"""Opens the executor that the settings ask for."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

from wsiseg.cluster.gpus import usable_gpus
from wsiseg.cluster.in_process import InProcess
from wsiseg.cluster.local_workers import LocalWorkers
from wsiseg.cluster.settings import ClusterSettings
from wsiseg.cluster.tasks import Executor
from wsiseg.engine.job import close_slides
from wsiseg.methods.base import Method


@contextmanager
def open_executor(
    settings: ClusterSettings,
    workers: LocalWorkers | None,
    methods: Sequence[Method],
    *,
    files: Sequence[Path],
    slides: Sequence[Path],
    on_tick: Callable[[], None],
) -> Iterator[Executor]:
    """Every task needs the `files`. `on_tick` runs here about once a second."""
    if workers and (settings.workers == 0 or not settings.is_local):
        workers.close()
    if settings.workers == 0:
        try:
            yield InProcess(on_tick)
        finally:
            close_slides()
        return
    from wsiseg.cluster import agreement
    from wsiseg.cluster.dask_cluster import open_cluster
    from wsiseg.cluster.dispatch import Dispatcher

    on_gpu = settings.is_local and any(method.on_gpu for method in methods)
    with open_cluster(settings, workers, usable_gpus().ids if on_gpu else []) as cluster:
        if not settings.is_local:
            agreement.check_workers(cluster, [*files, *slides])
        check = partial(agreement.require_agreement, agreement.own_version(), files)
        with closing(Dispatcher(cluster, methods, check, on_tick, settings.hang_after_s)) as it:
            yield it
