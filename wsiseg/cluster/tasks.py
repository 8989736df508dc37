"""What an executor is given, and what it must do.

A slide's work is a generator. It yields a list of tasks, and is resumed with their results, or
with a SlideError if one of them failed.
"""

import logging
import traceback
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass
from typing import Any, Self

from wsiseg.errors import (
    DamagedResult,
    OtherSlide,
    RunStopped,
    SlideError,
    WsisegError,
    as_run_stopped,
    one_line,
)

log = logging.getLogger(__name__)

TICK_S = 1.0


@dataclass(frozen=True)
class Task:
    call: Callable[[], Any]
    # Runs in the calling process as soon as the result is in.
    on_done: Callable[[Any], None] = lambda result: None
    # More than one where the other workers can only wait for it.
    cores: int = 1


Steps = Generator[list[Task], list[Any]]


@dataclass(frozen=True)
class Failure:
    """An error as a value, which can be pickled whatever the error was."""

    error: WsisegError
    details: str = ""

    @classmethod
    def of(cls, error: Exception) -> Self:
        details = "" if isinstance(error, WsisegError) else traceback.format_exc()
        kind = type(error) if isinstance(error, OtherSlide | DamagedResult) else SlideError
        return cls(as_run_stopped(error) or kind(one_line(error)), details)

    def slide_error(self) -> WsisegError:
        """Raises what stops the whole run."""
        if self.details:
            log.debug("%s", self.details)
        if isinstance(self.error, RunStopped):
            raise self.error
        return self.error


class Executor:
    def threads(self) -> int:
        """How many tasks can run at once."""
        raise NotImplementedError

    def run(self, slides: Iterable[Steps]) -> None:
        raise NotImplementedError

    def call[Result](self, function: Callable[[], Result]) -> Result:
        """Run one task and return its result."""
        results: list[Result] = []

        def steps() -> Steps:
            results.extend((yield [Task(function)]))

        self.run([steps()])
        return results[0]
