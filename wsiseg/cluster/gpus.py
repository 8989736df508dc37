"""Which GPUs can really be used. Run as a module, it tries each and prints what it finds."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cache

from wsiseg.errors import UsageError, needing_extra, one_line

PROBE_TIMEOUT_S = 120


@dataclass(frozen=True)
class Gpus:
    # As CUDA_VISIBLE_DEVICES names them.
    ids: list[str]
    problem: str = ""
    has_driver: bool = True


@cache
def usable_gpus() -> Gpus:
    """Tried in another process, since a bad driver may crash it, and a good one keeps memory."""
    if not shutil.which("nvidia-smi"):
        return Gpus([], "no CUDA GPU was found", has_driver=False)
    command = [sys.executable, "-P", "-m", __name__]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    try:
        probe = subprocess.run(
            command, capture_output=True, check=True, env=environment, timeout=PROBE_TIMEOUT_S
        )
    except subprocess.SubprocessError:
        return Gpus([], "trying the GPU crashed or hung")
    return Gpus(**json.loads(probe.stdout.splitlines()[-1]))


def take_own_gpu(rank: int) -> None:
    """For one of several processes on a node, before torch is loaded."""
    if ids := _visible_ids():
        os.environ["CUDA_VISIBLE_DEVICES"] = ids[rank % len(ids)]


def _visible_ids() -> list[str]:
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is None and shutil.which("nvidia-smi"):
        listed = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True).stdout
        return [str(index) for index in range(listed.count("GPU "))]
    return [each.strip() for each in (visible or "").split(",") if each.strip()]


def _try_each() -> Gpus:
    try:
        with needing_extra("gpu"):
            import torch

            import wsiseg.models.cuda  # noqa: F401
    except UsageError as error:
        return Gpus([], f"the GPU cannot be used: {error}")
    count = torch.cuda.device_count()
    names = _visible_ids() if "CUDA_VISIBLE_DEVICES" in os.environ else range(count)
    ids, problem = [], "no CUDA GPU was found"
    for index, name in zip(range(count), names, strict=False):
        try:
            ones = torch.ones(1, 8, 8, 8, dtype=torch.float16, device=f"cuda:{index}")
            torch.nn.functional.conv2d(ones, ones).item()
            ids.append(str(name))
        except Exception as error:
            problem = f"torch cannot compute on GPU {name} ({one_line(error)[:200]})"
    return Gpus(ids, problem)


if __name__ == "__main__":
    print(json.dumps(vars(_try_each())))
