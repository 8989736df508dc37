"""Ends a worker whose decoder hangs. No thread can be stopped, but a worker can be replaced."""

import faulthandler
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

HUNG_EXIT_STATUS = 70
LOOK_EVERY_S = 0.5
_deadlines: dict[Callable[[], None], float] = {}
_waits: set[object] = set()
_frozen_limits: dict[object, float] = {}
_thread = threading.local()
_timer = threading.Lock()
STDERR = 2


@contextmanager
def watched(limit_s: float) -> Iterator[Callable[[], None]]:
    """A worker exits unless the function yielded is called every `limit_s` seconds.

    Only `not_frozen` starts the watching, so the caller's own process is never ended.
    """

    def alive() -> None:
        _deadlines[alive] = time.monotonic() + limit_s

    alive()
    _thread.alive = alive
    try:
        yield alive
    finally:
        del _deadlines[alive]
        _thread.alive = None


@contextmanager
def unwatched() -> Iterator[None]:
    """For a download, which may take any time and has a timeout of its own."""
    _waits.add(wait := object())
    try:
        yield
    finally:
        if renew := getattr(_thread, "alive", None):
            renew()
        _waits.remove(wait)


@contextmanager
def not_frozen(limit_s: float) -> Iterator[None]:
    """A decoder that hangs with the interpreter's lock stops the watching thread too.

    That thread keeps putting off a timer which needs no lock, and which then ends the process.
    """
    _start_watching()
    _frozen_limits[task := object()] = limit_s
    _reset_timer()
    try:
        yield
    finally:
        del _frozen_limits[task]
        _reset_timer()


def _reset_timer() -> None:
    with _timer:
        if limits := _frozen_limits.copy().values():
            faulthandler.dump_traceback_later(max(limits), exit=True, file=STDERR)
        else:
            faulthandler.cancel_dump_traceback_later()


@cache
def _start_watching() -> None:
    def watch() -> None:
        while _waits or all(time.monotonic() < deadline for deadline in _deadlines.copy().values()):
            if _frozen_limits:
                _reset_timer()
            time.sleep(LOOK_EVERY_S)
        os._exit(HUNG_EXIT_STATUS)

    threading.Thread(target=watch, daemon=True).start()
