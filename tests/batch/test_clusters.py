import json
import os
import socket
import ssl
import subprocess
import sys
from contextlib import ExitStack, suppress

import psutil
import pytest
import yaml
from distributed import Security

from tests.support import (
    WSISEG,
    assert_same_arrays,
    journalled_blocks,
    run,
    wait_until,
    with_startup_code,
)

DASK = [sys.executable, "-m", "dask"]


@pytest.fixture
def start():
    """Starts processes, and ends them with the test."""
    with ExitStack() as stack:

        def started(*command, **options):
            process = stack.enter_context(
                subprocess.Popen(list(map(str, command)), stderr=subprocess.DEVNULL, **options)
            )
            stack.callback(process.kill)
            return process

        yield started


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


def test_a_tls_cluster_that_loses_a_worker_gives_the_local_result(
    tmp_path, start, slide, pixel, segmented
):
    keys = Security.temporary()
    (tmp_path / "cert.pem").write_text(keys.tls_ca_file)
    (tmp_path / "key.pem").write_text(keys.tls_client_key)
    tls = [
        "--tls-ca-file",
        tmp_path / "cert.pem",
        "--tls-cert",
        tmp_path / "cert.pem",
        "--tls-key",
        tmp_path / "key.pem",
    ]
    address = start_scheduler(start, tmp_path, "--protocol", "tls", *tls)
    workers = [start_worker(start, address, *tls) for _ in range(2)]
    (tmp_path / "a.yaml").write_text(
        "block_px: 64\ntls: {ca_file: cert.pem, cert: cert.pem, key: key.pem}"
    )
    out = tmp_path / "out"
    client = start(
        *WSISEG,
        "segment",
        slide,
        "--model",
        pixel,
        "--out",
        out,
        "--scheduler",
        address,
        "--config",
        tmp_path / "a.yaml",
    )
    wait_until(lambda: journalled_blocks(out) > 100)
    workers[0].kill()
    assert client.poll() is None
    assert client.wait(120) == 0
    assert_same_arrays(segmented, out)


def test_a_worker_of_another_version_is_refused_at_the_start(tmp_path, start, slide):
    other_version = """
        import importlib.metadata as metadata
        true = metadata.version
        metadata.version = lambda name: "0.0.1" if name == "wsiseg" else true(name)
    """
    address = start_scheduler(start, tmp_path)
    start_worker(start, address, env=with_startup_code(tmp_path / "site", other_version))
    done = run(
        "segment", slide, "--method", "tissue", "--out", tmp_path / "out", "--scheduler", address
    )
    assert (done.returncode, "runs wsiseg 0.0.1" in done.stderr) == (2, True)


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


def test_the_local_cluster_accepts_no_stranger(tmp_path, start, slide, pixel):
    (tmp_path / "a.yaml").write_text("block_px: 64\nworkers: 1")
    client = start(
        *WSISEG,
        "segment",
        slide,
        "--model",
        pixel,
        "--out",
        tmp_path / "out",
        "--config",
        tmp_path / "a.yaml",
    )
    wait_until(lambda: journalled_blocks(tmp_path / "out"))
    family = [psutil.Process(client.pid), *psutil.Process(client.pid).children(recursive=True)]
    assert assert_only_answers_its_own(family) == 2


def test_slurm_jobs_from_the_settings_file(tmp_path, start, slide, pixel, segmented):
    """A stand-in for sbatch runs dask-jobqueue's real job script on this machine."""
    scripts = {
        "sbatch": f'cp "$1" {tmp_path}/job.sh; '
        f"setsid bash {tmp_path}/job.sh >/dev/null 2>&1 & echo $! | tee {tmp_path}/job.pid",
        "scancel": 'kill -9 -- "-$1"; true',
    }
    for name, script in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{script}\n")
        (tmp_path / name).chmod(0o755)
    options = {
        "cores": 1,
        "memory": "4GB",
        "scheduler_options": {"host": "127.0.0.1"},
        "worker_extra_args": ["--host", "127.0.0.1"],
    }
    (tmp_path / "a.yaml").write_text(
        yaml.safe_dump(
            {"block_px": 64, "jobqueue": {"kind": "slurm", "jobs": 1, "options": options}}
        )
    )
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    out = tmp_path / "out"
    client = start(
        *WSISEG,
        "segment",
        slide,
        "--model",
        pixel,
        "--out",
        out,
        "--config",
        tmp_path / "a.yaml",
        env=environment,
        cwd=tmp_path,
    )
    wait_until(lambda: journalled_blocks(out))
    job = psutil.Process(int((tmp_path / "job.pid").read_text()))
    assert_only_answers_its_own([psutil.Process(client.pid), job, *job.children(recursive=True)])
    assert client.wait(120) == 0
    assert_same_arrays(segmented, out)
    assert not list(tmp_path.glob(".wsiseg-keys-*"))


def test_a_run_stays_on_loopback_and_needs_no_torch(tmp_path, slide):
    witness = f"""
        import sys
        HEAVY_OR_ONLINE = ("torch", "onnxruntime", "openvino_telemetry.main")
        def note(event, arguments):
            if event in ("socket.connect", "socket.sendto"):
                seen = arguments[1][0]
            elif event in ("socket.getaddrinfo", "socket.gethostbyname", "urllib.Request"):
                seen = arguments[0]
            elif event == "import" and arguments[0] in HEAVY_OR_ONLINE:
                seen = arguments[0]
            else:
                return
            with open({str(tmp_path / "seen.txt")!r}, "a") as file:
                print(seen, file=file)
        sys.addaudithook(note)
    """
    environment = with_startup_code(tmp_path / "site", witness)
    # Telemetry is often switched off where CI is set, which would hide it.
    environment.pop("CI", None)
    assert (
        run(
            "segment",
            slide,
            "--model",
            "demo",
            "--device",
            "cpu",
            "--out",
            tmp_path / "out",
            env=environment,
        ).returncode
        == 0
    )
    assert set((tmp_path / "seen.txt").read_text().split()) == {"127.0.0.1"}
