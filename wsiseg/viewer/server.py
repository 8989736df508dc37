"""Serves the deep-zoom page on loopback, to whoever has its token.

A request names a slide or layer by number and never by path, so no other file can be reached.
"""

import json
import re
import secrets
import threading
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from importlib.resources import files
from pathlib import Path
from socketserver import ThreadingTCPServer
from typing import Any, Self

from wsiseg.errors import UsageError, one_line
from wsiseg.results.result import Result, open_results
from wsiseg.viewer.scene import NoSuchThing, Scene

LOOPBACK = "127.0.0.1"
# With any port, so that a forwarded one works too.
LOCAL_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")
OPEN_SLIDES = 8
PAGE_FILES = {
    "": ("page.html", "text/html; charset=utf-8"),
    "page.css": ("page.css", "text/css; charset=utf-8"),
    "page.js": ("page.js", "text/javascript; charset=utf-8"),
    "openseadragon.js": ("vendor/openseadragon.min.js", "text/javascript; charset=utf-8"),
}
HEADERS = {
    # OpenSeadragon adds a style element, and decodes tiles in a worker.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' blob: data:; worker-src blob:; base-uri 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def view(path: str | Path, port: int = 0) -> Viewer:
    """Start serving the viewer to this machine.

    Parameters
    ----------
    path
        A slide's folder, or an output folder.
    port
        With 0, a free one.

    Returns
    -------
    Viewer
        Open its `url` in a browser, and `close` it afterwards.

    Examples
    --------
    >>> print(view("results").url)  # doctest: +SKIP
    """
    results = open_results(path)
    if len(results) == 1:
        results[0].require_whole()
    return Viewer(results, port)


class Viewer:
    def __init__(self, results: list[Result], port: int) -> None:
        self._results, self._token = results, secrets.token_urlsafe(24)
        self._scenes: dict[int, Scene] = {}
        self._lock = threading.Lock()
        try:
            self._server = _Server((LOOPBACK, port), partial(_Handler, self))
        except (OSError, OverflowError) as error:
            reason = getattr(error, "strerror", "ports go from 0 to 65535")
            raise UsageError(f"cannot listen on port {port}: {reason}") from error
        self.url = f"http://{LOOPBACK}:{self._server.server_address[1]}/{self._token}/"
        self._thread = threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True)
        self._thread.start()

    def wait(self) -> None:
        """Until the viewer is closed, or Ctrl-C is pressed."""
        with suppress(KeyboardInterrupt):
            self._thread.join()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()
        with self._lock:
            while self._scenes:
                self._scenes.popitem()[1].close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def answer(self, host: str, target: str) -> tuple[HTTPStatus, str, bytes]:
        """The status, content type and body for a request."""
        token, slash, route = target.partition("?")[0].removeprefix("/").partition("/")
        has_token = secrets.compare_digest(token.encode(), self._token.encode())
        if not (has_token and slash and LOCAL_HOST.fullmatch(host)):
            return (
                HTTPStatus.FORBIDDEN,
                "text/plain",
                b"Open the whole address that wsiseg printed.",
            )
        try:
            return HTTPStatus.OK, *self._content(route)
        except NoSuchThing:
            return HTTPStatus.NOT_FOUND, "text/plain", b"Not found."
        except Exception as error:  # A damaged result must not end the viewing of the others.
            reason = one_line(error).encode(errors="backslashreplace")
            return HTTPStatus.INTERNAL_SERVER_ERROR, "text/plain; charset=utf-8", reason

    def _content(self, route: str) -> tuple[str, bytes]:
        if route in PAGE_FILES:
            name, kind = PAGE_FILES[route]
            return kind, files("wsiseg.viewer").joinpath(name).read_bytes()
        match [
            int(part) if re.fullmatch("[0-9]{1,9}", part) else part for part in route.split("/")
        ]:
            case ["slides"]:
                summaries = (result.summary for result in self._results)
                return _json([{"name": each.slide, "status": each.status} for each in summaries])
            case ["slides", int(slide)]:
                return _json(self._scene(slide).describe())
            case ["slides", int(slide), "image", int(level), int(column), int(row)]:
                return "image/jpeg", self._scene(slide).slide_tile(level, column, row)
            case ["slides", int(slide), "layers", int(layer), int(level), int(column), int(row)]:
                return "image/png", self._scene(slide).layer_tile(layer, level, column, row)
        raise NoSuchThing

    def _scene(self, index: int) -> Scene:
        """Slides open when they are looked at, and only the latest few stay open."""
        if index >= len(self._results):
            raise NoSuchThing
        with self._lock:
            is_open = index in self._scenes
            scene = self._scenes.pop(index) if is_open else Scene(self._results[index])
            self._scenes[index] = scene
            if len(self._scenes) > OPEN_SLIDES:
                self._scenes.pop(next(iter(self._scenes))).close()
            return scene


def _json(content: object) -> tuple[str, bytes]:
    return "application/json", json.dumps(content).encode()


class _Server(ThreadingTCPServer):
    """Not an `HTTPServer`, which asks a name server about its own address."""

    allow_reuse_address = daemon_threads = True
    request_queue_size = 64


class _Handler(BaseHTTPRequestHandler):
    timeout = 30

    def __init__(self, viewer: Viewer, *connection: Any) -> None:
        self._viewer = viewer
        with suppress(ConnectionError):  # Browsers drop the tiles that they no longer need.
            super().__init__(*connection)

    def do_GET(self) -> None:
        status, kind, body = self._viewer.answer(self.headers.get("Host", ""), self.path)
        self.send_response(status)
        for name, value in (HEADERS | {"Content-Type": kind, "Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Every line would hold the token."""
