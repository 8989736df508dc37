"""A Dask cluster of the tests' own."""

import json
import socket
import ssl
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress

from tests.support import wait_until

DASK = [sys.executable, "-m", "dask"]


@contextmanager
def starting():
    """Starts processes, and ends them on the way out."""
    with ExitStack() as stack:

        def start(*command, **options):
            process = stack.enter_context(
                subprocess.Popen(list(map(str, command)), stderr=subprocess.DEVNULL, **options)
            )
            stack.callback(process.kill)
            return process

        yield start


def start_scheduler(start, folder, *options):
    file = folder / "scheduler.json"
    start(
        *DASK,
        "scheduler",
        "--host",
        "127.0.0.1",
        "--port",
        0,
        "--dashboard-address",
        "127.0.0.1:0",
        "--scheduler-file",
        file,
        *options,
    )
    wait_until(lambda: file.exists() and file.read_text().endswith("}"))
    return json.loads(file.read_text())["address"]


def start_worker(start, address, *options, **popen):
    return start(
        *DASK,
        "worker",
        address,
        "--host",
        "127.0.0.1",
        "--nthreads",
        2,
        "--no-nanny",
        "--no-dashboard",
        *options,
        **popen,
    )


def assert_only_answers_its_own(process):
    """Every port of the run is on loopback, and turns away a caller without its keys."""
    ports = [
        each.laddr
        for member in process
        for each in member.net_connections()
        if each.status == "LISTEN"
    ]
    assert ports
    stranger = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    stranger.check_hostname, stranger.verify_mode = False, ssl.CERT_NONE
    for address in ports:
        assert address.ip == "127.0.0.1"
        for wrap in (lambda plain: plain, stranger.wrap_socket):
            reply = b""
            with (
                suppress(ssl.SSLError, ConnectionError),
                socket.create_connection(address, 20) as plain,
                wrap(plain) as line,
            ):
                line.sendall(b"GET /health HTTP/1.0\r\n\r\n")
                reply = line.recv(100)
            assert reply == b"" or reply[0] == 0x15  # A TLS alert.
    return len(ports)
