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
from wsiseg.methods.block import Margins, Outputs

# Beside each cropped array: its left and top, and the height and width of the whole.
PLACE = ".place"


@dataclass(frozen=True)
class Inboxes(Margins):
    plan: Plan
    core: Region

    def holds(self, part: Region) -> bool:
        return self._file(self.core, part).exists()

    def take(self, part: Region) -> Outputs:
        stored, outputs = load_file(self._file(self.core, part)), {}
        for name in (name for name in stored if not name.endswith(PLACE)):
            piece, (x, y, *shape) = stored[name], stored[name + PLACE].tolist()
            outputs[name] = np.zeros((*piece.shape[:-2], *shape), piece.dtype)
            outputs[name][..., *Region(x, y, *piece.shape[:-3:-1]).slices] = piece
        return outputs

    def leave(self, part: Region, outputs: Outputs, margin_px: int | None = None) -> None:
        for block in (part & self.plan.grid.region).tiles(self.plan.block_px):
            if (block.x, block.y) == (self.core.x, self.core.y):
                continue
            spanned = part.grown(-(margin_px or 0))
            wanted = spanned if margin_px is None else spanned & block.grown(margin_px)
            file = self._file(block, part)
            scratch = file.with_name(uuid4().hex)
            # The neighbour may finish, and remove its inbox, at any moment.
            with suppress(FileNotFoundError, FileExistsError, PermissionError):
                file.parent.mkdir(parents=True, exist_ok=True)
                scratch.write_bytes(save(_cropped(outputs, spanned, wanted)))
                scratch.replace(file)

    def discard(self) -> None:
        rmtree(self._inbox(self.core), ignore_errors=True)

    def _inbox(self, block: Region) -> Path:
        return self.plan.folder / MARGINS_FOLDER / f"{block.x}-{block.y}"

    def _file(self, block: Region, part: Region) -> Path:
        return self._inbox(block) / f"{part.x}-{part.y}-{part.width}-{part.height}"


def _cropped(outputs: Outputs, spanned: Region, wanted: Region) -> Outputs:
    arrays = {}
    for name, whole in outputs.items():
        crop = Region(wanted.x - spanned.x, wanted.y - spanned.y, wanted.width, wanted.height)
        crop = crop.coarser(spanned.width // whole.shape[-1])
        arrays[name] = np.ascontiguousarray(whole[..., *crop.slices])
        arrays[name + PLACE] = np.array([crop.x, crop.y, *whole.shape[-2:]])
    return arrays
