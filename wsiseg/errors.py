"""The errors that wsiseg raises on purpose. Each message is one line that names its cause."""

from collections.abc import Iterator
from contextlib import contextmanager


class WsisegError(Exception):
    """Something a user can put right."""


class UsageError(WsisegError):
    """A wrong call: an option, settings file, slide list or model that cannot be used."""


class SlideError(WsisegError):
    """One slide cannot be processed. The rest of a batch goes on."""


class RunStopped(WsisegError):
    """The whole run cannot go on, as on a full disk. The same command resumes it."""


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
