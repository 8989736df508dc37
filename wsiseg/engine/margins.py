"""Passes work on a shared margin to the neighbouring blocks, through the work folder.

It only saves time: a block that finds nothing waiting computes the same values itself.
"""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from shutil import rmtree
from uuid import uuid4

import numpy as np
from safetensors.numpy import load_file, save

from wsiseg.engine.plan import MARGINS_FOLDER, Plan
from wsiseg.geometry import Region
from wsiseg.methods.base import Margins, Outputs


@dataclass(frozen=True)
class Inboxes(Margins):
    plan: Plan
    core: Region

    def holds(self, part: Region) -> bool:
        return self._file(self.core, part).exists()

    def take(self, part: Region) -> Outputs:
        return load_file(self._file(self.core, part))

    def leave(self, part: Region, outputs: Outputs) -> None:
        blocks = (part & self.plan.grid.region).tiles(self.plan.block_px)
        others = [each for each in blocks if (each.x, each.y) != (self.core.x, self.core.y)]
        if not others:
            return
        content = save({name: np.ascontiguousarray(each) for name, each in outputs.items()})
        for block in others:
            file = self._file(block, part)
            scratch = file.with_name(uuid4().hex)
            # The neighbour may finish, and remove its inbox, at any moment.
            with suppress(FileNotFoundError, FileExistsError):
                file.parent.mkdir(parents=True, exist_ok=True)
                scratch.write_bytes(content)
                scratch.replace(file)

    def discard(self) -> None:
        rmtree(self._inbox(self.core), ignore_errors=True)

    def _inbox(self, block: Region) -> Path:
        return self.plan.folder / MARGINS_FOLDER / f"{block.x}-{block.y}"

    def _file(self, block: Region, part: Region) -> Path:
        return self._inbox(block) / f"{part.x}-{part.y}-{part.width}-{part.height}"
