"""Checks that the workers run this version of wsiseg and see the same files."""

from collections.abc import Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path

from wsiseg.cluster.dask_cluster import Cluster
from wsiseg.errors import RunStopped, UsageError, one_line


@cache
def own_version() -> str:
    return version("wsiseg")


def disagreement(expected_version: str, paths: Sequence[Path]) -> str | None:
    """Runs on a worker."""
    if own_version() != expected_version:
        return f"runs wsiseg {own_version()}, not {expected_version}"
    unseen = next((path for path in paths if not path.exists()), None)
    return (
        f"cannot see {unseen}; slides, models and results need the same paths on every node"
        if unseen
        else None
    )


def require_agreement(expected_version: str, paths: Sequence[Path]) -> None:
    """Before each task, since a worker may join at any time."""
    if problem := disagreement(expected_version, paths):
        raise RunStopped(f"a worker {problem}")


def check_workers(cluster: Cluster, paths: Sequence[Path]) -> None:
    cluster.threads()
    try:
        problems = cluster.client.run(
            disagreement, own_version(), [path for path in paths if path.exists()]
        )
    except Exception as error:
        raise UsageError(f"the workers cannot run wsiseg ({one_line(error)})") from error
    for address, problem in problems.items():
        if problem:
            raise UsageError(f"the worker at {address} {problem}")
