"""TLS connections that outlive a broken one beside them.

CPython leaves a broken connection's error on OpenSSL's queue for the thread, and then raises it for
a sound connection (python/cpython issue 148594). One dead worker would cut the client off.
"""

import ssl
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from distributed import Security


class _Socket(ssl.SSLSocket):
    def read(self, *arguments: Any) -> Any:
        return _with_own_errors(super().read, *arguments)

    def send(self, *arguments: Any) -> Any:
        return _with_own_errors(super().send, *arguments)


def _with_own_errors(call: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return call(*arguments)
    except ConnectionError:
        # Python has no call to empty the queue, but this failure does so.
        with suppress(ssl.SSLError):
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers("none of them")
        return call(*arguments)


class Keys(Security):
    def get_connection_args(self, role: str) -> dict[str, Any]:
        return _with_own_sockets(super().get_connection_args(role))  # type: ignore[no-untyped-call]

    def get_listen_args(self, role: str) -> dict[str, Any]:
        return _with_own_sockets(super().get_listen_args(role))  # type: ignore[no-untyped-call]


def _with_own_sockets(arguments: dict[str, Any]) -> dict[str, Any]:
    if context := arguments["ssl_context"]:
        context.sslsocket_class = _Socket
    return arguments
