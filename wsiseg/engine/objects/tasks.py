"""The steps of an object layer: pieces from each block, one numbering, then each block's ids.

numba and pyarrow take a while to load, so only a worker that meets objects imports them.
"""

import numpy as np

from wsiseg.engine.plan import Plan
from wsiseg.geometry import Array, Region
from wsiseg.layers import Layer, Unit, types_of
from wsiseg.methods.block import Block


def keep_pieces(plan: Plan, layer: Layer, block: Block, values: Array, types: Array | None) -> None:
    from wsiseg.engine.objects.pieces import save_pieces

    core, canvas = block.core.coarser(layer.step), plan.writer(layer).grid.region
    rgb = np.zeros((0, 0, 3), np.uint8)
    if {"stain", "colour"} & set(layer.columns):
        rgb = block.rgb[block.core.within(block.region)][:: layer.step, :: layer.step]
    save_pieces(plan.pieces(layer), core, canvas, values, rgb, block.survey.glass, types)


def number(plan: Plan, layer: Layer) -> list[Region]:
    """Write the table, and return the blocks whose ids can now be written."""
    from wsiseg.engine.objects.numbering import number_objects
    from wsiseg.engine.objects.pieces import pieces_file
    from wsiseg.engine.objects.table import write_table

    folder, canvas = plan.pieces(layer), plan.writer(layer).grid.region
    blocks = [
        block
        for block in canvas.split(plan.block_px // layer.step)
        if pieces_file(folder, block).is_file()
    ]
    stains = plan.stains if "stain" in layer.columns else None
    batches, types = number_objects(folder, blocks), types_of(layer, plan.method.layers)
    write_table(plan.table(layer), layer, _unit(plan, layer), stains, batches, types)
    return blocks


def write_ids(plan: Plan, layer: Layer, block: Region) -> None:
    from wsiseg.engine.objects.numbering import block_ids

    plan.writer(layer).write_block(block, block_ids(plan.pieces(layer), block))


def finish_table(plan: Plan, layer: Layer) -> None:
    if "neighbours" in layer.columns:
        from wsiseg.engine.objects.neighbours import add_neighbours

        add_neighbours(plan.table(layer), plan.writer(layer), _unit(plan, layer))


def _unit(plan: Plan, layer: Layer) -> Unit:
    return Unit("um" if plan.has_scale else "px", plan.grid.mpp * layer.step)
