"""Where a block's time goes."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

_thread = threading.local()


class Clock:
    """Time goes to the innermost of the activities that are being timed."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float, wait=vars(_thread).pop("waited", 0.0))

    @contextmanager
    def timing(self, activity: str) -> Iterator[None]:
        started, before = time.perf_counter(), sum(self.seconds.values())
        try:
            yield
        finally:
            within = sum(self.seconds.values()) - before
            self.seconds[activity] += time.perf_counter() - started - within


@contextmanager
def running_task(run: str) -> Iterator[None]:
    """Notes how long this thread has waited since its last task of the same run."""
    last_run, ended = getattr(_thread, "last", (None, 0.0))
    _thread.waited = time.perf_counter() - ended if last_run == run else 0.0
    try:
        yield
    finally:
        _thread.last = run, time.perf_counter()
