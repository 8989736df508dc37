"""Lays out one method's work on one slide: its stores, and the blocks that remain to be done."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from wsiseg.engine import journal
from wsiseg.engine.job import SlideJob
from wsiseg.engine.reuse import digest, pieces_name
from wsiseg.engine.survey import load_survey, survey_digest
from wsiseg.geometry import Array, BoxUm, Grid, Region
from wsiseg.layers import Layer
from wsiseg.methods.base import Method
from wsiseg.methods.sampling import slide_stains
from wsiseg.methods.survey import Survey
from wsiseg.results.files import remove, write_whole
from wsiseg.results.pyramid import PyramidWriter
from wsiseg.results.summary import MethodRun
from wsiseg.stains import Stains

BLOCK_PX = 2048
SMALL_BLOCK_PX = 1024
SMALLEST_BLOCK_PX = 64
BLOCKS_PER_WORKER = 4
BLOCK_SIZE_FILE = "block_px"
MARGINS_FOLDER = "margins"


@dataclass(frozen=True)
class Plan:
    """What each block task of a method needs to know."""

    method: Method
    fingerprint: str
    basis: str
    folder: Path
    grid: Grid
    block_px: int
    learned: Any
    # The slide's level that its pixels come from.
    level: int
    # For the tables of objects.
    has_scale: bool
    stains: Stains | None

    @property
    def object_layers(self) -> list[Layer]:
        return [layer for layer in self.method.layers if layer.kind == "objects"]

    def table(self, layer: Layer) -> Path:
        return self.folder / f"{layer.name}.parquet"

    def pieces(self, layer: Layer) -> Path:
        """Each block's share of the objects. A partial result keeps them, for its next try."""
        return self.folder / pieces_name(layer.name)

    def tile_file(self, layer: Layer, core: Region) -> Path:
        return self.pieces(layer) / f"{core.x}-{core.y}.safetensors"

    def store(self, layer: Layer) -> Path:
        return self.folder / f"{layer.name}.ome.zarr"

    def writer(self, layer: Layer) -> PyramidWriter:
        grid = self.grid.at(self.grid.mpp * layer.step)
        return PyramidWriter(self.store(layer), grid, self.block_px // layer.step)

    def block_files(self, core: Region) -> Iterator[Path]:
        for layer in self.method.layers:
            if not layer.has_table:
                yield from self.writer(layer).block_files(core.coarser(layer.step))
            elif self.tile_file(layer, core).is_file():
                yield self.tile_file(layer, core)


def tissue_blocks(method: Method, survey: Survey, grid: Grid, block_px: int) -> dict[Region, int]:
    """The blocks that may hold tissue, row by row, each with its count of overview pixels."""
    amounts = {}
    for block in grid.region.split(block_px):
        on_overview = (
            method.answers_for(block).scaled(grid.mpp / survey.grid.mpp) & survey.grid.region
        )
        # One pixel more, for a method whose pixels do not line up with the tissue layer's.
        if amount := np.count_nonzero(
            survey.around_tissue(on_overview.grown(1) & survey.grid.region)
        ):
            amounts[block] = int(amount)
    return amounts


def plan_method(
    job: SlideJob,
    method: Method,
    fingerprint: str,
    unreadable_before: list[BoxUm],
    earlier: MethodRun | None,
    workers: int,
) -> tuple[Plan, dict[Region, int], int]:
    """The plan, the blocks still to do with their tissue, and the number of blocks in all.

    The work folder is named after all that the blocks depend on, so only like work is resumed.
    """
    survey = load_survey(job)
    grid = survey.frame.grid(method.working_mpp(survey.frame))
    learned, stains, unseen = _learn(job, method, survey, grid)
    basis = digest(fingerprint, survey_digest(survey), unreadable_before, unseen)
    folder = job.work / f"{method.name}-{basis}"
    earlier = earlier if earlier and earlier.basis == basis else None
    is_resumed = (folder / BLOCK_SIZE_FILE).is_file()
    if is_resumed:
        block_px = int((folder / BLOCK_SIZE_FILE).read_text())
    else:
        block_px = (
            earlier.block_px
            if earlier
            else job.block_px or _block_size(method, survey, grid, workers)
        )
    level, has_scale = job.slide.best_level(grid.mpp), survey.frame.has_scale
    plan = Plan(
        method, fingerprint, basis, folder, grid, block_px, learned, level, has_scale, stains
    )
    blocks = tissue_blocks(method, survey, grid, block_px)
    if is_resumed:
        for leftover in [folder / MARGINS_FOLDER, *folder.rglob("*.partial")]:
            remove(leftover)
    else:
        _start(job, plan, list(blocks), earlier)
    done = {place for place, record in journal.read(folder).items() if record.is_done(folder)}
    remaining = {
        block: tissue for block, tissue in blocks.items() if (block.x, block.y) not in done
    }
    job.require_unchanged()
    return plan, remaining, len(blocks)


def _learn(
    job: SlideJob, method: Method, survey: Survey, grid: Grid
) -> tuple[Any, Stains | None, list[BoxUm]]:
    """The method's statistics, the stains for its tables, and the tiles that both had to miss."""
    unseen: set[BoxUm] = set()

    @cache
    def read(region: Region) -> Array:
        rgb, unreadable = job.read(region, grid.mpp, is_grey=job.reads_grey)
        unseen.update(unreadable)
        return rgb

    wants_stains = any(each.kind == "objects" and "stain" in each.columns for each in method.layers)
    stains = slide_stains(survey, grid.mpp, read) if wants_stains else None
    learned = method.learn(survey, read)
    return learned, stains, sorted(unseen)


def _block_size(method: Method, survey: Survey, grid: Grid, workers: int) -> int:
    """Smaller blocks where that is the only way to keep every worker busy."""
    blocks = tissue_blocks(method, survey, grid, BLOCK_PX) if workers > 1 else None
    is_scarce = blocks is not None and len(blocks) < BLOCKS_PER_WORKER * workers
    block_px = SMALL_BLOCK_PX if is_scarce else BLOCK_PX
    # A block reads the tissue layer at that layer's own resolution, however coarse its method.
    while block_px * grid.mpp > BLOCK_PX * survey.grid.mpp and block_px > SMALLEST_BLOCK_PX:
        block_px //= 2
    return block_px


def _start(job: SlideJob, plan: Plan, blocks: list[Region], earlier: MethodRun | None) -> None:
    """Empty stores, or copies of a partial result's so that only its damaged blocks are redone."""
    remove(plan.folder)
    plan.folder.mkdir()
    pieces = [plan.pieces(layer) for layer in plan.method.layers if layer.has_table]
    if not all((job.folder / each.name).is_dir() for each in pieces):
        earlier = None
    for layer in plan.method.layers:
        # All the ids of objects may change, so they are written afresh from the pieces.
        kept = plan.pieces(layer) if layer.has_table else plan.store(layer)
        if earlier:
            shutil.copytree(job.folder / kept.name, kept)
        else:
            kept.mkdir()
        if layer.kind == "objects" or not (earlier or layer.has_table):
            plan.writer(layer).create(layer, plan.has_scale)
    if earlier:
        sound = {(block.x, block.y) for block in blocks} - set(earlier.blocks_to_retry)
        journal.append(plan.folder, *(journal.BlockRecord(x=x, y=y) for x, y in sound))
    write_whole(plan.folder / BLOCK_SIZE_FILE, str(plan.block_px))
