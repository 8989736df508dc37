"""The task at the heart of a run: read a block with its margin, apply a method, write the block."""

import time
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from wsiseg.engine.clock import Clock
from wsiseg.engine.job import SlideJob
from wsiseg.engine.journal import BlockRecord
from wsiseg.engine.margins import Inboxes
from wsiseg.engine.objects.tasks import keep_pieces
from wsiseg.engine.plan import BLOCK_PX, Plan, tissue_blocks
from wsiseg.engine.sharing import Work
from wsiseg.engine.survey import REMEMBERED_BYTES, load_survey
from wsiseg.engine.tiles import keep_tiles
from wsiseg.geometry import Array, BoxUm, Grid, Region
from wsiseg.layers import types_of
from wsiseg.methods.base import Method, TileValues
from wsiseg.methods.block import Block, Margins
from wsiseg.methods.outputs import block_outputs
from wsiseg.methods.survey import Survey
from wsiseg.results.files import flushing
from wsiseg.results.pyramid import Pyramid
from wsiseg.slides.slide import Tiles

# Decoded tiles: enough for the reads of several methods.
SHARED_BYTES = 192 << 20


@dataclass(frozen=True)
class Ground:
    """The stored layers that say where the other methods work."""

    tissue: Pyramid
    artefacts: Pyramid | None

    def sample(self, grid: Grid, region: Region) -> Array:
        tissue, spoilt = self.tissue.sample(grid, region, level=0), self.artefacts
        if spoilt and spoilt.may_hold(grid, region):
            return np.asarray(tissue > spoilt.sample(grid, region, level=0))
        return tissue


def run_blocks(job: SlideJob, ground: Ground | None, group: list[Work]) -> list[BlockRecord]:
    """Blocks that read one level of the slide, and share the tiles that they decode."""
    most_bytes = SHARED_BYTES if len(group) > 1 else REMEMBERED_BYTES
    tiles = job.slide.remembering_tiles(group[0][0].level, most_bytes)
    job.require_unchanged()
    records = [run_block(job, plan, ground, core, tiles) for plan, core in group]
    job.require_unchanged()
    return records


class _DamageFound(Exception):
    """A method has to start again, with less tissue."""


def run_block(
    job: SlideJob, plan: Plan, ground: Ground | None, core: Region, tiles: Tiles
) -> BlockRecord:
    """Without ground, the method is the one that makes it, and sees the survey's."""
    survey, grid, clock = load_survey(job), plan.grid, Clock()
    region = plan.method.reach(core, grid)
    on_canvas = region & grid.region
    tissue = np.zeros(region.shape, bool)
    with clock.timing("read"):
        tissue[on_canvas.within(region)] = (
            ground.sample(grid, on_canvas)
            if ground
            else grid.sample(on_canvas, survey.grid, survey.around_tissue)
        )
    if not tissue[(plan.method.answers_for(core) & region).within(region)].any():
        return BlockRecord(x=core.x, y=core.y, seconds=clock.seconds)
    unreadable: dict[BoxUm, str] = {}

    def read(part: Region, mpp: float) -> Array:
        with clock.timing("read"):
            rgb, damage = job.read(part, mpp, tiles)
        if damage.keys() - unreadable.keys():
            unreadable.update(damage)
            raise _DamageFound
        # A method looks beyond the pixel that it labels, so it is shown glass in their place.
        if ground and (spoilt := survey.artefacts_on(grid.at(mpp), part)).any():
            return np.where(spoilt[..., None], np.array(survey.glass, np.uint8), rgb)
        return rgb

    inboxes = Inboxes(plan, core)
    while True:
        unseen = grid.mask_of(unreadable, region) if unreadable else None
        sound = tissue & ~unseen if ground and unseen is not None else tissue
        # A neighbour must come upon the damage itself, to record it.
        margins = Margins() if unreadable else inboxes
        block = Block(grid, core, region, read, sound, survey, plan.learned, margins, unseen)
        with suppress(_DamageFound):
            _apply(plan, block, clock)
            break
    inboxes.discard()
    lost = [
        box
        for box in unreadable
        if (part := grid.covering(box) & core).area and tissue[part.within(region)].any()
    ]
    return BlockRecord(
        x=core.x,
        y=core.y,
        unreadable_um=lost,
        retry=bool(unreadable),
        has_redrawn_tiles=job.slide.has_redrawn,
        files={
            str(file.relative_to(plan.folder)): file.stat().st_size
            for file in plan.block_files(core)
        },
        seconds=clock.seconds,
    )


def _apply(plan: Plan, block: Block, clock: Clock) -> None:
    with clock.timing("compute"):
        outputs = block_outputs(plan.method, block)
        for layer in plan.object_layers:
            typed = types_of(layer, plan.method.layers)
            types = np.asarray(outputs[typed.name]) if typed else None
            keep_pieces(plan, layer, block, np.asarray(outputs.pop(layer.name)), types)
    with clock.timing("write"), flushing() as flush:
        for layer in plan.method.layers:
            if isinstance(output := outputs.get(layer.name), TileValues):
                keep_tiles(plan, layer, block.core, output)
            elif output is not None:
                plan.writer(layer).write_block(block.core.coarser(layer.step), output, flush)


def expected_seconds(job: SlideJob, survey: Survey, method: Method) -> float:
    """One core's time for a method on the slide, scaled from a timed run of its fullest block."""
    grid = survey.frame.grid(method.working_mpp(survey.frame))
    blocks = tissue_blocks(method, survey, grid, BLOCK_PX // 2)
    if not blocks:
        return 0.0
    fullest = max(blocks, key=blocks.__getitem__)
    learned = method.learn(
        survey, lambda region: job.read(region, grid.mpp, is_grey=job.reads_grey)[0]
    )

    def seconds_per_pixel(core: Region) -> float:
        started, region = time.perf_counter(), method.reach(core, grid)
        read, tissue = lambda *part: job.read(*part)[0], np.ones(region.shape, bool)
        method.apply(Block(grid, core, region, read, tissue, survey, learned))
        return (time.perf_counter() - started) / region.area

    seconds_per_pixel(Region(fullest.x, fullest.y, 1, 1))  # Loads the model.
    pixels = sum(blocks.values()) * (survey.grid.mpp / grid.mpp) ** 2
    return seconds_per_pixel(fullest) * pixels
