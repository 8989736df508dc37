"""Spreads a step that is one task over the cores that would otherwise wait for it."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

# More would mostly wait for the interpreter's lock, each holding a tile.
MOST_THREADS = 4
_cores = ContextVar("cores", default=MOST_THREADS)


@cache
def usable_cores() -> int:
    """Dask knows the limits of containers and affinity. SLURM does not always enforce its own."""
    from dask.system import CPU_COUNT

    granted = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE") or ""
    return min(CPU_COUNT, int(granted)) if granted.isdigit() and int(granted) else CPU_COUNT


@contextmanager
def using_cores(count: int) -> Iterator[None]:
    token = _cores.set(count)
    try:
        yield
    finally:
        _cores.reset(token)


def in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """As `map`. It runs only a little ahead of its reader, so results do not pile up."""
    count = min(_cores.get(), MOST_THREADS, usable_cores())
    if count == 1:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(count) as pool:
        ahead: deque[Future[Result]] = deque()
        for item in items:
            ahead.append(pool.submit(function, item))
            if len(ahead) > 2 * count:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()
