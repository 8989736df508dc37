"""Shows progress and log messages: a bar in a terminal, plain lines anywhere else."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import timedelta

from wsiseg.notices import NOTICE

# The phase, such as "checking" or "segmenting", and how much of it is done, from 0 to 1.
OnProgress = Callable[[str, float], None]
SECONDS_BETWEEN_LINES = 15
SECONDS_BETWEEN_REWRITES = 0.5


class _Printer(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, because the bar takes over the stream to stay below the messages.
        print(f"wsiseg: {record.getMessage()}", file=sys.stderr, flush=True)


@contextmanager
def showing_log(level: int, of: tuple[str, ...] = ("",)) -> Iterator[None]:
    """Below a notice, only messages `of` these packages are shown."""
    logger, printer = logging.getLogger("wsiseg"), _Printer(level)
    names = tuple(f"wsiseg.{package}" for package in of)
    printer.addFilter(lambda r: r.levelno >= NOTICE or r.name.startswith(names))
    level_before = logger.level
    logger.setLevel(level)
    logger.addHandler(printer)
    try:
        yield
    finally:
        logger.removeHandler(printer)
        logger.setLevel(level_before)


def duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


@contextmanager
def showing_progress(level: int = NOTICE, of: tuple[str, ...] = ("",)) -> Iterator[OnProgress]:
    with showing_log(level, of), _bar() if sys.stderr.isatty() else _lines() as show:
        yield show


def shown_if_watched() -> AbstractContextManager[OnProgress]:
    """For a call from Python, whose output a program may be reading."""
    if "ipykernel" in sys.modules:
        return _one_line()
    return _bar() if sys.stderr.isatty() else nullcontext(lambda phase, share: None)


@contextmanager
def _one_line() -> Iterator[OnProgress]:
    """A notebook needs a widget for a bar, but lets a line be written over."""
    try:
        with _lines(SECONDS_BETWEEN_REWRITES, end="    \r") as show:
            yield show
    finally:
        print(" " * 60, end="\r", flush=True)


@contextmanager
def _bar() -> Iterator[OnProgress]:
    from rich.console import Console
    from rich.progress import Progress, TaskID, TextColumn

    columns = (*Progress.get_default_columns(), TextColumn("left"))
    with Progress(
        *columns, console=Console(stderr=True), transient=True, speed_estimate_period=600
    ) as bar:
        phases: dict[str, TaskID] = {}

        def show(phase: str, share: float) -> None:
            if phase not in phases:
                phases[phase] = bar.add_task(phase, total=1)
            bar.update(phases[phase], completed=share)

        yield show


@contextmanager
def _lines(every_s: float = SECONDS_BETWEEN_LINES, end: str = "\n") -> Iterator[OnProgress]:
    printed = time.monotonic()
    started: dict[str, tuple[float, float]] = {}

    def show(phase: str, share: float) -> None:
        nonlocal printed
        now = time.monotonic()
        since, share_then = started.setdefault(phase, (now, share))
        if now - printed >= every_s and share > share_then:
            left = (now - since) * (1 - share) / (share - share_then)
            print(f"{phase}: {share:.0%}, about {duration(left)} left", end=end, flush=True)
            printed = now

    yield show
