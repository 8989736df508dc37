"""Ends a worker whose decoder hangs. No thread can be stopped, but a worker can be replaced."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

HUNG_EXIT_STATUS = 70


@contextmanager
def watched(limit_s: float) -> Iterator[Callable[[], None]]:
    """The process exits unless the function yielded is called every `limit_s` seconds."""
    finished, last_sign = threading.Event(), time.monotonic()

    def alive() -> None:
        nonlocal last_sign
        last_sign = time.monotonic()

    def watch() -> None:
        while not finished.wait(limit_s / 4):
            if time.monotonic() - last_sign > limit_s:
                os._exit(HUNG_EXIT_STATUS)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield alive
    finally:
        finished.set()
