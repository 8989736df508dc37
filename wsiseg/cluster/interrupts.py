"""Holds back Ctrl-C during a call into Dask, which prints tracebacks if it is cut short."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def uninterrupted() -> Iterator[None]:
    caught: list[int] = []
    is_main = threading.current_thread() is threading.main_thread()
    stops = [signal.SIGINT, signal.SIGTERM] if is_main else []
    handlers = {
        stop: signal.signal(stop, lambda number, frame: caught.append(number))
        for stop in stops
        if callable(signal.getsignal(stop))
    }
    try:
        yield
    finally:
        for stop, handler in handlers.items():
            signal.signal(stop, handler)
        if caught:
            signal.raise_signal(caught[0])
