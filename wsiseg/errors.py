"""The errors that wsiseg raises on purpose. Each message is one line that names its cause."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

CANNOT_WRITE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)


class WsisegError(Exception):
    """Something a user can put right."""


class UsageError(WsisegError):
    """A wrong call: an option, settings file, slide list or model that cannot be used."""


class SlideError(WsisegError):
    """One slide cannot be processed. The rest of a batch goes on."""


class UnsuitedSlide(SlideError):
    """Some methods cannot work on a slide. The others still may."""

    def __init__(self, reason: str, methods: tuple[str, ...]) -> None:
        super().__init__(reason)
        self.methods = methods


class OtherSlide(SlideError):
    """The file is not the slide that its stored result was made from."""


class DamagedResult(UsageError):
    """A stored result is not as it was written, so its figures cannot be shown."""


class RunStopped(WsisegError):
    """The whole run cannot go on, as on a full disk. The same command resumes it."""


def as_run_stopped(error: BaseException) -> RunStopped | None:
    if isinstance(error, OSError) and error.errno in CANNOT_WRITE:
        return RunStopped(f"the results cannot be written: {error.strerror}")
    return error if isinstance(error, RunStopped) else None


def one_line(error: BaseException) -> str:
    """Any error as a single line, with its type where the message is not ours."""
    text = " ".join(str(error).split())
    return text if isinstance(error, WsisegError) else f"{type(error).__name__}: {text}"


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    """Around imports of libraries that the base install lacks."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise UsageError(
            f"this needs {error.name}; install it with wsiseg's `{extra}` extra"
        ) from error
