"""Feeds many slides' tasks to Dask: workers never idle, and a failure costs one slide."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, cast
from uuid import uuid4

from distributed import Future, KilledWorker, get_worker

from wsiseg.cluster.dask_cluster import TASK_PREFIX, Cluster
from wsiseg.cluster.interrupts import uninterrupted
from wsiseg.cluster.shared import Shared, pack, unpack
from wsiseg.cluster.tasks import TICK_S, Executor, Failure, Steps, Task
from wsiseg.engine.clock import running_task
from wsiseg.errors import (
    RunStopped,
    SlideError,
    WsisegError,
    one_line,
)
from wsiseg.threads import using_cores
from wsiseg.watchdog import not_frozen

log = logging.getLogger(__name__)

TASKS_PER_THREAD = 2
# A worker may be frozen for so many times as long as a tile may take, since loading can freeze it.
FROZEN_FACTOR = 5


@dataclass(eq=False)
class _Slide:
    steps: Steps
    waiting: deque[tuple[int, Task]] = field(default_factory=deque)
    results: list[Any] = field(default_factory=list)
    running: int = 0
    error: WsisegError | None = None


def _guarded(
    run: str, check: Callable[[], None], frozen_s: float, call: bytes, cores: int
) -> tuple[bytes | Failure, str]:
    """The packed result, and the worker."""
    worker = get_worker()
    try:
        with running_task(run), using_cores(cores), not_frozen(frozen_s):
            check()
            things = cast(Shared, worker.plugins[run]).things
            return pack(unpack(call, things)(), things), worker.address
    except Exception as error:
        return Failure.of(error), worker.address


class Dispatcher(Executor):
    """`shared` go to each worker once. `check` runs there before each task."""

    def __init__(
        self,
        cluster: Cluster,
        shared: Sequence[object],
        check: Callable[[], None],
        on_tick: Callable[[], None],
        hang_after_s: float,
    ):
        self._cluster, self._shared, self._on_tick = cluster, shared, on_tick
        with uninterrupted():
            cluster.client.register_plugin(Shared(shared), name=cluster.client.id)
        self._guard = partial(_guarded, cluster.client.id, check, FROZEN_FACTOR * hang_after_s)
        self._active: list[_Slide] = []
        self._flying: dict[Future[Any], tuple[_Slide, int, Task]] = {}
        self._landed: SimpleQueue[Future[Any]] = SimpleQueue()
        # Tasks whose worker died. Each is tried alone, to tell the culprit from bystanders.
        self._suspects: deque[tuple[_Slide, int, Task]] = deque()
        self._on_trial: Future[Any] | None = None
        self._last_worker: str | None = None

    def threads(self) -> int:
        return self._cluster.threads()

    def close(self) -> None:
        """Someone else's workers would keep the methods for good."""
        client = self._cluster.client
        if client.cluster is None and client.status == "running":
            with suppress(OSError, RuntimeError, ValueError):
                client.unregister_worker_plugin(client.id)

    def run(self, slides: Iterable[Steps]) -> None:
        upcoming, threads, ticked = iter(slides), self._cluster.threads(), time.monotonic()
        is_last = False
        while True:
            if self._suspects and not self._flying:
                self._on_trial = self._submit(*self._suspects.popleft())
            while not (self._suspects or self._on_trial) and self._has_room(threads, is_last):
                if slide := next((slide for slide in self._active if slide.waiting), None):
                    slide.running += 1
                    self._submit(slide, *slide.waiting.popleft())
                elif steps := next(upcoming, None):
                    self._active.append(_Slide(steps))
                    self._advance(self._active[-1], partial(next, steps))
                else:
                    is_last = True
                    break
            if not self._flying:
                return
            with suppress(Empty):
                self._collect(self._landed.get(timeout=TICK_S))
            if time.monotonic() - ticked >= TICK_S:
                self._on_tick()
                threads, ticked = self._cluster.threads(), time.monotonic()

    def _has_room(self, threads: int, is_last: bool) -> bool:
        """The last few tasks wait for a worker that is free, and not behind one that is slow."""
        is_ending = is_last and sum(len(slide.waiting) for slide in self._active) <= 2 * threads
        return len(self._flying) < threads * (1 if is_ending else TASKS_PER_THREAD)

    @uninterrupted()
    def _submit(self, slide: _Slide, index: int, task: Task) -> Future[Any]:
        call = partial(self._guard, pack(task.call, self._shared), task.cores)
        # A task that runs alone goes where the slide is open and the libraries are loaded.
        warm = None if self._flying else self._last_worker
        future: Future[Any] = self._cluster.client.submit(
            call, key=f"{TASK_PREFIX}{uuid4().hex}", workers=warm, allow_other_workers=bool(warm)
        )
        self._flying[future] = slide, index, task
        future.add_done_callback(self._landed.put)
        return future

    def _collect(self, future: Future[Any]) -> None:
        slide, index, task = self._flying[future]
        try:
            with uninterrupted():
                result, self._last_worker = future.result(timeout=10 * TICK_S)
        except TimeoutError:  # Its worker died holding the result, and Dask is running it again.
            future.add_done_callback(self._landed.put)
            return
        except KilledWorker:
            result = self._last_worker = None
        except (CancelledError, OSError) as error:
            raise RunStopped(f"the scheduler was lost ({one_line(error)})") from error
        was_killed, was_alone = future.status == "error", future is self._on_trial
        del self._flying[future]
        future.release()
        self._on_trial = None
        if was_killed and not was_alone:
            log.info("a worker was lost; its task will be tried alone")
            self._suspects.append((slide, index, task))
            return
        if was_killed:
            result = Failure(
                SlideError("its decoder crashed or hung, or it used up a worker's memory, twice")
            )
        slide.running -= 1
        if isinstance(result, Failure):
            self._fail(slide, result)
        else:
            slide.results[index] = unpack(result, self._shared)
            task.on_done(slide.results[index])
        if not slide.running and not slide.waiting:
            steps = slide.steps
            self._advance(
                slide,
                partial(steps.throw, slide.error)
                if slide.error
                else partial(steps.send, slide.results),
            )

    def _fail(self, slide: _Slide, failure: Failure) -> None:
        error = failure.slide_error()
        slide.error = slide.error or error
        slide.waiting.clear()
        others = deque(suspect for suspect in self._suspects if suspect[0] is not slide)
        slide.running -= len(self._suspects) - len(others)
        self._suspects = others

    def _advance(self, slide: _Slide, resume: Callable[[], list[Task]]) -> None:
        try:
            tasks = resume()
            while not tasks:
                tasks = slide.steps.send([])
        except StopIteration:
            self._active.remove(slide)
            return
        slide.waiting, slide.results, slide.error = (
            deque(enumerate(tasks)),
            [None] * len(tasks),
            None,
        )
