"""Checks that the workers run this version of wsiseg and see the same files."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version
from pathlib import Path
from uuid import uuid4

from wsiseg.batch.cluster import Cluster
from wsiseg.errors import RunStopped, UsageError, one_line


@cache
def own_version() -> str:
    return version("wsiseg")


@contextmanager
def run_marker(out: Path) -> Iterator[Path]:
    """A file that exists while this run does. Tasks left over from a dead run find theirs gone."""
    for stale in out.glob(".run-" + "[0-9a-f]" * 32):
        stale.unlink()
    marker = out / f".run-{uuid4().hex}"
    marker.touch()
    try:
        yield marker
    finally:
        marker.unlink(missing_ok=True)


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
