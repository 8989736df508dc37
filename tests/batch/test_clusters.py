import shutil

import psutil
from distributed import Security

import wsiseg
from tests.batch.processes import assert_only_answers_its_own, start_scheduler, start_worker
from tests.support import (
    WSISEG,
    assert_same_arrays,
    journalled_blocks,
    run,
    wait_until,
    with_startup_code,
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


def test_a_slide_that_kills_workers_costs_an_outside_cluster_two(tmp_path, start, slide):
    faulty_decoder = """
        import ctypes, os, sys
        if "worker" in sys.orig_argv:
            from wsiseg.slides.slide import Slide
            sound = Slide.read_around_damage
            def faulty(self, *arguments, **options):
                if self.path.stem == "frozen":
                    ctypes.PyDLL(None).sleep(3600)  # It keeps the interpreter's lock.
                return sound(self, *arguments, **options)
            Slide.read_around_damage = faulty
    """
    address, environment = (
        start_scheduler(start, tmp_path),
        with_startup_code(tmp_path / "site", faulty_decoder),
    )
    workers = [start_worker(start, address, env=environment) for _ in range(3)]
    frozen = shutil.copy(slide, tmp_path / "frozen.svs")
    options = {"method": "tissue", "scheduler": address, "hang_after_s": 1}
    [row] = wsiseg.segment(frozen, tmp_path / "out", **options).rows
    assert "crashed or hung" in row["reason"]
    wait_until(lambda: [worker.poll() for worker in workers].count(None) == 1)
    assert wsiseg.segment(slide, tmp_path / "out", **options | {"hang_after_s": 120}).ok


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
