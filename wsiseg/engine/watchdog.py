"""Ends a worker whose decoder hangs. No thread can be stopped, but a worker can be replaced."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

HUNG_EXIT_STATUS = 70
LOOK_EVERY_S = 0.5
_deadlines: dict[object, float] = {}


@contextmanager
def watched(limit_s: float) -> Iterator[Callable[[], None]]:
    """The process exits unless the function yielded is called every `limit_s` seconds."""

    def alive() -> None:
        _deadlines[alive] = time.monotonic() + limit_s

    _start_watching()
    alive()
    try:
        yield alive
    finally:
        del _deadlines[alive]


@cache
def _start_watching() -> None:
    def watch() -> None:
        while all(time.monotonic() < deadline for deadline in _deadlines.copy().values()):
            time.sleep(LOOK_EVERY_S)
        os._exit(HUNG_EXIT_STATUS)

    threading.Thread(target=watch, daemon=True).start()
