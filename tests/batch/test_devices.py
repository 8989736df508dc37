import os

import pytest

from tests.support import with_startup_code
from wsiseg.batch.selection import choose_methods
from wsiseg.batch.settings import Settings
from wsiseg.cluster import gpus
from wsiseg.errors import UsageError
from wsiseg.threads import usable_cores

STAND_INS = {
    "torch cannot compute on GPU 0": "import torch; torch.cuda.device_count = lambda: 1",
    "this needs onnx": "import sys; sys.modules['onnx'] = None",
    "crashed or hung": "import os; os.abort()",
}


@pytest.fixture
def two_gpus(tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'GPU 0: one'; echo 'GPU 1: two'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    # A number that no machine has, in case this one has a GPU.
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "99")
    gpus.usable_gpus.cache_clear()
    yield
    gpus.usable_gpus.cache_clear()


@pytest.mark.parametrize("cause", STAND_INS)
def test_a_gpu_that_cannot_be_used_means_the_cpu(tmp_path, monkeypatch, two_gpus, cause, caplog):
    monkeypatch.syspath_prepend(
        with_startup_code(tmp_path / "site", STAND_INS[cause])["PYTHONPATH"]
    )
    [method] = choose_methods(Settings(model=["demo"]))
    assert method.running.precision == "int8"
    assert "running on the CPU, since" in caplog.text
    with pytest.raises(UsageError, match=cause.replace("GPU 0", "GPU 99")):
        choose_methods(Settings(model=["demo"], device="cuda"))


@pytest.mark.parametrize(("visible", "taken"), [(None, "0 1 0"), ("4,6", "4 6 4")])
def test_a_jobs_processes_spread_over_its_gpus(monkeypatch, two_gpus, visible, taken):
    for rank, gpu in enumerate(taken.split()):
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
        if visible:
            monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
        gpus.take_own_gpu(rank)
        assert os.environ["CUDA_VISIBLE_DEVICES"] == gpu


def test_only_the_cores_that_slurm_granted_are_used(monkeypatch):
    monkeypatch.setattr("dask.system.CPU_COUNT", 64)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "3")
    assert usable_cores.__wrapped__() == 3
    monkeypatch.setattr("dask.system.CPU_COUNT", 2)
    assert usable_cores.__wrapped__() == 2
