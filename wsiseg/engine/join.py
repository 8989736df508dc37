"""Turns finished blocks into whole layers, and describes them together with those that are kept."""

import platform
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path

import numpy as np

from wsiseg.engine import journal
from wsiseg.engine.job import SlideJob
from wsiseg.engine.objects.tasks import finish_table
from wsiseg.engine.plan import BLOCK_PX, Plan
from wsiseg.engine.reuse import Reuse
from wsiseg.engine.tiles import join_tiles
from wsiseg.geometry import BoxUm, Grid
from wsiseg.layers import Layer
from wsiseg.methods.description import figures_of
from wsiseg.results.pyramid import PyramidWriter
from wsiseg.results.result import TISSUE_LAYER, UNREADABLE_LAYER
from wsiseg.results.summary import Details, MethodRun, Provenance, Seconds, StoredLayer, Summary
from wsiseg.slides.frame import Frame
from wsiseg.threads import in_threads

UNREADABLE = Layer(
    UNREADABLE_LAYER,
    "labels",
    ("readable", "unreadable"),
    ((0, 0, 0), (200, 0, 0)),
    role="unreadable",
)
LIBRARIES = ("wsiseg", "numpy", "zarr", "distributed", "tifffile", "imagecodecs", "openslide-bin")


def unreadable_in(plan: Plan) -> list[BoxUm]:
    records = journal.read(plan.folder).values()
    return sorted({box for record in records for box in record.unreadable_um})


def join_layers(
    job: SlideJob, reuse: Reuse, plans: list[Plan], unreadable_before: list[BoxUm]
) -> tuple[Summary, dict[str, Path]]:
    """A summary without figures, and the new stores by their names in the slide's folder."""
    runs, staged = dict(reuse.kept), {}
    earlier_layers = reuse.earlier.layers if reuse.earlier else {}
    layers = {name: layer for name, layer in earlier_layers.items() if layer.method in runs}
    made = [(plan, *each) for plan in plans for each in _stores(plan, reuse.source.frame)]
    list(in_threads(PyramidWriter.build_coarse_levels, [writer for *_, writer in made]))
    for plan, layer, writer in made:
        layers[layer.name] = _stored(layer, writer, plan.method.name)
        staged[writer.path.name] = writer.path
    for plan in plans:
        runs[plan.method.name] = _method_run(plan, unreadable_before)
        for layer in plan.object_layers:
            finish_table(plan, layer)
        for layer in (layer for layer in plan.method.layers if layer.has_table):
            layers[layer.name].table = plan.table(layer).name
            layers[layer.name].tiling = layer.tiling
            staged[plan.table(layer).name] = plan.table(layer)
            if runs[plan.method.name].unreadable_um:
                staged[plan.pieces(layer).name] = plan.pieces(layer)
    if boxes := sorted({box for run in runs.values() for box in run.unreadable_um}):
        writer = _write_unreadable(job, reuse.source.frame.grid(layers[TISSUE_LAYER].mpp), boxes)
        layers[UNREADABLE_LAYER] = _stored(UNREADABLE, writer, None)
        staged[writer.path.name] = writer.path
    records = (record for plan in plans for record in journal.read(plan.folder).values())
    provenance = Provenance(source=reuse.source, methods=runs, skipped=dict(job.skipped))
    provenance.has_redrawn_tiles = any(record.has_redrawn_tiles for record in records)
    seconds = Seconds.summed(dict(run.seconds) for run in runs.values())
    summary = Summary(slide=job.folder.name, layers=layers, seconds=seconds, provenance=provenance)
    return summary, staged


def _stores(plan: Plan, frame: Frame) -> Iterator[tuple[Layer, PyramidWriter]]:
    for layer in plan.method.layers:
        if layer.kind == "tiles":
            yield from join_tiles(plan, layer, frame)
        else:
            yield layer, plan.writer(layer)


def _stored(layer: Layer, writer: PyramidWriter, method: str | None) -> StoredLayer:
    return StoredLayer(
        path=writer.path.name,
        mpp=writer.grid.mpp,
        classes=tuple(layer.classes),
        kind=layer.kind,
        colours=tuple(layer.colours),
        role=layer.role,
        method=method,
        tumour_classes=tuple(layer.tumour_classes),
    )


def _method_run(plan: Plan, unreadable_before: list[BoxUm]) -> MethodRun:
    records = journal.read(plan.folder)
    # The lists of images run to thousands of lines.
    card = plan.method.card and plan.method.card.model_copy(
        update={"trained_on": {}, "held_out": {}}
    )
    return MethodRun(
        fingerprint=plan.fingerprint,
        settings=plan.method.identity,
        details=Details(card=card, **plan.method.details),
        figures=figures_of(plan.method),
        note=plan.method.note,
        versions=_versions(),
        finished=datetime.now(UTC).isoformat(timespec="seconds"),
        block_px=plan.block_px,
        blocks=len(records),
        seconds=Seconds.summed(record.seconds for record in records.values()),
        basis=plan.basis,
        caveat=getattr(plan.learned, "caveat", ""),
        unreadable_um=sorted({*unreadable_before, *unreadable_in(plan)}),
        blocks_to_retry=sorted(place for place, record in records.items() if record.retry),
    )


@cache
def _versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in LIBRARIES}


def _write_unreadable(job: SlideJob, grid: Grid, boxes: list[BoxUm]) -> PyramidWriter:
    writer = PyramidWriter(job.work / f"{UNREADABLE_LAYER}.ome.zarr", grid, BLOCK_PX)
    writer.create(UNREADABLE, job.slide.frame.has_scale)
    by_block: dict[object, list[BoxUm]] = {}
    for box in boxes:
        for block in (grid.covering(box) & grid.region).tiles(BLOCK_PX):
            by_block.setdefault(block & grid.region, []).append(box)
    for block in grid.region.split(BLOCK_PX):
        if block in by_block:
            writer.write_block(block, grid.mask_of(by_block[block], block).view(np.uint8))
    writer.build_coarse_levels()
    return writer
