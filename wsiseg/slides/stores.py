"""Requests to web servers and object stores. Their errors may hold a secret, so none is shown."""

import os
import time
from collections.abc import Callable, Sequence
from functools import cache
from http import HTTPStatus
from pathlib import Path
from typing import Any
from zlib import crc32

from wsiseg.errors import SlideError, as_run_stopped, needing_extra
from wsiseg.slides.location import Url
from wsiseg.watchdog import unwatched

PAUSES_S = (0.5, 3.0, None)
TIMEOUT_S = 60
AT_ONCE = 16
GOOGLE_LOGIN = ".config/gcloud/application_default_credentials.json"


class NoRanges(Exception):
    """The server answers a request for a part with the whole file."""


def remote_stamp(url: Url) -> tuple[int, int]:
    """Its size, and a number that changes when it is replaced."""
    info = _asked(url, lambda store, path: (store.invalidate_cache(), store.info(path))[1])
    if info.get("type") != "file" or info.get("size") is None:
        raise SlideError("it is a folder or a page; name each slide's own URL, as in a list")
    version = (
        info.get("ETag") or info.get("etag") or info.get("Last-Modified") or info.get("updated")
    )
    return int(info["size"]), crc32(str(version).encode())


def fetch_ranges(url: Url, ranges: Sequence[tuple[int, int]]) -> list[bytes]:
    """Each is a start and an end."""

    def fetch(store: Any, path: str) -> list[bytes]:
        starts, ends = map(list, zip(*ranges, strict=True))
        parts = store.cat_ranges([path] * len(ranges), starts, ends, batch_size=AT_ONCE)
        for part, (start, end) in zip(parts, ranges, strict=True):
            if isinstance(part, Exception):
                raise part
            if len(part) != end - start:
                raise ConnectionError
        return list(parts)

    return _asked(url, fetch)


def fetch_whole(url: Url, file: Path) -> None:
    _asked(url, lambda store, path: store.get_file(path, str(file)))


def _asked[Answer](url: Url, request: Callable[[Any, str], Answer]) -> Answer:
    store = _store(url.scheme, os.getpid())
    for pause_s in PAUSES_S:
        try:
            with unwatched():
                return request(store, url.whole)
        except SlideError, NoRanges:
            raise
        except Exception as error:  # Each store has errors of its own.
            if as_run_stopped(error):
                raise
            reason, is_final = _explained(error)
        if is_final or pause_s is None:
            break
        time.sleep(pause_s)
    raise SlideError(reason)


def _explained(error: BaseException) -> tuple[str, bool]:
    """The reason, and whether another try would be in vain."""
    cause = error.__cause__ or error
    if isinstance(cause, SlideError):
        return str(cause), True
    status = getattr(cause, "status", None) or getattr(cause, "code", None)
    if isinstance(error, PermissionError) or status in (401, 403):
        return "permission to read it is denied; its key may be missing or have expired", True
    if status == 404 or (
        isinstance(error, FileNotFoundError) and not status and not _is_network(cause)
    ):
        return "no such file", True
    return f"its server cannot be read ({status or type(cause).__name__})", False


def _is_network(error: BaseException) -> bool:
    return type(error).__module__.startswith("aiohttp") or isinstance(error, TimeoutError)


@cache
def _store(scheme: str, process: int) -> Any:
    """Left to themselves, the clients would ask a cloud's metadata address for credentials."""
    with needing_extra("remote"):
        if scheme == "s3":
            import botocore.session
            import s3fs

            os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")
            is_anonymous = botocore.session.get_session().get_credentials() is None
            return s3fs.S3FileSystem(anon=is_anonymous, skip_instance_cache=True)
        if scheme == "gs":
            from gcsfs.core import GCSFileSystem

            login = Path.home() / GOOGLE_LOGIN
            token = os.environ.get("GOOGLE_APPLICATION_CREDENTIALS") or (
                login.is_file() and str(login)
            )
            return GCSFileSystem(
                token=token or "anon", access="read_only", skip_instance_cache=True
            )
        import aiohttp
        from fsspec.implementations.http import HTTPFileSystem

    watch = aiohttp.TraceConfig()
    watch.on_request_redirect.append(_stay_on_host)
    watch.on_request_end.append(_require_part)
    timeout = aiohttp.ClientTimeout(sock_connect=TIMEOUT_S, sock_read=TIMEOUT_S)
    client = {"trace_configs": [watch], "timeout": timeout, "trust_env": True}
    return HTTPFileSystem(client_kwargs=client, skip_instance_cache=True)


async def _stay_on_host(session: Any, context: Any, request: Any) -> None:
    target = request.url.join(type(request.url)(request.response.headers.get("Location", "")))
    if target.origin() != request.url.origin():
        request.response.close()
        raise SlideError(
            f"it redirects to {target.origin()}; if you trust that, give the URL there"
        )


async def _require_part(session: Any, context: Any, request: Any) -> None:
    if "Range" in request.headers and request.response.status == HTTPStatus.OK:
        request.response.close()
        raise NoRanges
