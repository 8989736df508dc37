"""Passes work on a shared margin to the neighbouring blocks, through the work folder.

It only saves time: a block that finds nothing waiting computes the same values itself.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from shutil import rmtree
from uuid import uuid4

import numpy as np

from wsiseg.engine.plan import MARGINS_FOLDER, Plan
from wsiseg.geometry import Region
from wsiseg.methods.base import Outputs

WORTH_PASSING_S = 0.03


def once(plan: Plan, core: Region, part: Region, compute: Callable[[], Outputs]) -> Outputs:
    name = f"{part.x}-{part.y}-{part.width}-{part.height}.npz"
    with suppress(FileNotFoundError), np.load(_inbox(plan, core) / name) as passed:
        return dict(passed)
    started = time.perf_counter()
    outputs = compute()
    if time.perf_counter() - started > WORTH_PASSING_S:
        for block in (part & plan.grid.region).tiles(plan.block_px):
            if (block.x, block.y) != (core.x, core.y):
                _leave(_inbox(plan, block) / name, outputs)
    return outputs


def discard(plan: Plan, core: Region) -> None:
    rmtree(_inbox(plan, core), ignore_errors=True)


def _inbox(plan: Plan, block: Region) -> Path:
    return plan.folder / MARGINS_FOLDER / f"{block.x}-{block.y}"


def _leave(file: Path, outputs: Outputs) -> None:
    scratch = file.with_name(f"{uuid4().hex}.npz")
    # The neighbour may finish, and remove its inbox, at any moment.
    with suppress(FileNotFoundError, FileExistsError):
        file.parent.mkdir(parents=True, exist_ok=True)
        np.savez(scratch, allow_pickle=False, **outputs)
        scratch.replace(file)
