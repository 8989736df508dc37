"""`workers=0`: every task in the caller's own thread, where a debugger works."""

import time
from bdb import BdbQuit
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from wsiseg.cluster.tasks import TICK_S, Executor, Failure, Steps, Task


class InProcess(Executor):
    def __init__(self, on_tick: Callable[[], None] = lambda: None) -> None:
        self._on_tick, self._ticked = on_tick, time.monotonic()

    def threads(self) -> int:
        return 1

    def run(self, slides: Iterable[Steps]) -> None:
        for steps in slides:
            with suppress(StopIteration):
                tasks = next(steps)
                while True:
                    results = self._results(tasks)
                    if isinstance(results, Failure):
                        tasks = steps.throw(results.slide_error())
                    else:
                        tasks = steps.send(results)

    def _results(self, tasks: list[Task]) -> list[Any] | Failure:
        results = []
        for task in tasks:
            try:
                results.append(task.call())
            except BdbQuit:
                raise
            except Exception as error:
                return Failure.of(error)
            task.on_done(results[-1])
            if time.monotonic() - self._ticked >= TICK_S:
                self._on_tick()
                self._ticked = time.monotonic()
        return results
