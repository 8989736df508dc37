"""The way that one slide takes: check, tissue, methods, join, measure, publish."""

import logging
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from wsiseg.cluster.tasks import Task
from wsiseg.engine import journal
from wsiseg.engine.blocks import Ground, expected_seconds, run_blocks
from wsiseg.engine.job import CHANGED, SlideJob
from wsiseg.engine.join import join_layers, unreadable_in
from wsiseg.engine.objects import tasks as objects
from wsiseg.engine.plan import Plan, plan_method
from wsiseg.engine.reuse import (
    Reuse,
    compare_with_earlier,
    describe_source,
    fingerprint,
    pieces_name,
)
from wsiseg.engine.sharing import Work, group_blocks, in_working_order
from wsiseg.engine.suitability import check_suitable
from wsiseg.engine.survey import save_survey, survey_slide
from wsiseg.errors import OtherSlide, SlideError, UnsuitedSlide
from wsiseg.geometry import BoxUm
from wsiseg.measure.regions import stored_regions
from wsiseg.methods.base import Method
from wsiseg.pipeline.reporting import REPORT_FILES, occasional_files, stage_report
from wsiseg.results.publishing import Changes, publish
from wsiseg.results.pyramid import Pyramid
from wsiseg.results.result import (
    ARTEFACTS_LAYER,
    OVERVIEW_FILE,
    TISSUE_LAYER,
    UNREADABLE_LAYER,
    Result,
)
from wsiseg.results.summary import FORMAT_VERSION, SUMMARY_FILE, Measuring, Summary, read_summary
from wsiseg.slides.roles import Drawn

log = logging.getLogger(__name__)

# Of a slide's share of the progress bar, where other methods run too.
TISSUE_SHARE = 0.03


@dataclass(frozen=True)
class Checked:
    """A slide that can be processed. Hundreds are held at once, so it holds no pixels."""

    reuse: Reuse
    # Why each method that was asked for cannot run on it.
    skipped: Mapping[str, str]
    # Whether the pages and the regions are as they were written, and as they are wanted.
    has_pages: bool = False
    # Roughly, from the overview. None where every layer asked for is already finished.
    tissue_mm2: float | None = None
    unreadable_um: tuple[BoxUm, ...] = ()
    has_redrawn_tiles: bool = False


def check_slide(job: SlideJob, dry_run: bool) -> Checked:
    """A method that does not suit the slide costs only itself, if any other does."""
    try:
        return _check(job, dry_run)
    except UnsuitedSlide as error:
        skipped = {**job.skipped, **dict.fromkeys(error.methods, str(error))}
        if not (job := job.without(skipped)).methods:
            raise SlideError(next(iter(skipped.values()))) from error
        return check_slide(job, dry_run)


def _check(job: SlideJob, dry_run: bool) -> Checked:
    check_suitable(job)
    reuse = compare_with_earlier(job)
    if job.bed:
        job.bed.as_bed(reuse.source.frame)
    if reuse.earlier and all(map(reuse.is_finished, (job.tissue, *job.methods))):
        result = Result(job.folder, reuse.earlier)
        if not result.damaged([OVERVIEW_FILE]):
            return Checked(reuse, job.skipped, _has_pages(job, result))
    survey, rgb = survey_slide(job)
    job.require_unchanged()
    if not dry_run:
        save_survey(job, survey, rgb)
    tissue_mm2 = survey.grid.area_mm2(survey.tissue, survey.grid.region)
    area = 0.0 if reuse.source.is_whole_field else tissue_mm2
    return Checked(reuse, job.skipped, False, area, survey.unreadable, job.slide.has_redrawn)


def _has_pages(job: SlideJob, result: Result) -> bool:
    summary, stored = result.summary, result.summary.provenance.regions
    written = [SUMMARY_FILE, *REPORT_FILES, *([stored.file] if stored else [])]
    if UNREADABLE_LAYER in summary.layers:
        written.append(summary.layers[UNREADABLE_LAYER].path)
    if not result.manifest or summary.format_version < FORMAT_VERSION:
        return False
    written += result.manifest.files.keys() & occasional_files(summary)
    if result.manifest.slide != job.folder.name or result.damaged(written):
        return False
    wanted = _regions(job, summary, is_same_slide=True)
    if not (wanted and stored):
        return not (wanted or stored)
    is_same_file = wanted.path.read_bytes() == (job.folder / stored.file).read_bytes()
    return is_same_file and (not wanted.roles or wanted.roles_used == stored.roles)


def _regions(job: SlideJob, earlier: Summary | None, is_same_slide: bool) -> Drawn | None:
    """Stored regions belong to the slide that they were drawn on."""
    if job.bed or job.clears_bed or not is_same_slide:
        return job.bed
    return stored_regions(job.folder, earlier, job.roles)


def core_seconds(job: SlideJob) -> float:
    survey, _ = survey_slide(job)
    return sum(expected_seconds(job, survey, method) for method in (job.tissue, *job.methods))


def process_slide(
    job: SlideJob,
    checked: Checked,
    case: str | None,
    measuring: Measuring,
    workers: int,
    advance: Callable[[float], None],
) -> Generator[list[Task], list[Any], Summary]:
    """`workers` is how many this slide has to keep busy; `advance` gets shares that add up to 1."""
    job, reuse, earlier = job.without(checked.skipped), checked.reuse, checked.reuse.earlier
    if checked.has_pages and earlier and _is_current(job, earlier, reuse, case, measuring):
        log.info("%s: finished before", job.folder.name)
        return earlier
    plans: list[Plan] = []
    unreadable = list(checked.unreadable_um)
    methods = [method for method in job.methods if not reuse.is_finished(method)]
    run = partial(_run_methods, job, reuse, workers)
    if reuse.is_finished(job.tissue) and earlier:
        stores = {name: job.folder / layer.path for name, layer in earlier.layers.items()}
        grid = reuse.source.frame.grid(earlier.layers[TISSUE_LAYER].mpp)
        share = 1.0
    else:
        share = 1 - TISSUE_SHARE if methods else 0
        plans += yield from run(
            [job.tissue], unreadable, None, lambda part: advance(part * (1 - share))
        )
        unreadable = sorted({*unreadable, *unreadable_in(plans[0])})
        stores = {layer.name: plans[0].store(layer) for layer in job.tissue.layers}
        grid = plans[0].grid
    artefacts = Pyramid(stores[ARTEFACTS_LAYER], grid) if ARTEFACTS_LAYER in stores else None
    ground = Ground(Pyramid(stores[TISSUE_LAYER], grid), artefacts)
    plans += yield from run(methods, unreadable, ground, lambda part: advance(part * share))
    [changes] = yield [
        Task(partial(_finish, job, checked, plans, unreadable, case, measuring), cores=workers)
    ]
    publish(job.folder, changes)
    return read_summary(job.folder)


def _is_current(
    job: SlideJob, earlier: Summary, reuse: Reuse, case: str | None, measuring: Measuring
) -> bool:
    now = {"source": reuse.source, "methods": reuse.kept, "skipped": job.skipped}
    return earlier.case == case and all(
        getattr(earlier.provenance, key) == value
        for key, value in (now | {"measuring": measuring}).items()
    )


def _run_methods(
    job: SlideJob,
    reuse: Reuse,
    workers: int,
    methods: list[Method],
    unreadable: list[BoxUm],
    ground: Ground | None,
    advance: Callable[[float], None],
) -> Generator[list[Task], list[Any], list[Plan]]:
    planned = yield [
        Task(
            partial(
                plan_method,
                job,
                method,
                fingerprint(job, reuse.source, method),
                unreadable,
                reuse.kept.get(method.name),
                workers,
            )
        )
        for method in methods
    ]
    amounts = {plan.folder: blocks for plan, blocks, _ in planned}
    total = sum(sum(blocks.values()) for blocks in amounts.values())

    def record(group: list[Work], records: list[journal.BlockRecord]) -> None:
        for (plan, block), done in zip(group, records, strict=True):
            journal.append(plan.folder, done)
            advance(amounts[plan.folder][block] / total)

    for plan, blocks, count in planned:
        log.info(
            "%s: %s: %d of %d blocks to do", job.folder.name, plan.method.name, len(blocks), count
        )
    groups = in_working_order(
        group_blocks((plan, block) for plan, blocks, _ in planned for block in blocks),
        lambda group: sum(amounts[plan.folder][block] for plan, block in group),
        workers,
    )
    yield [Task(partial(run_blocks, job, ground, each), partial(record, each)) for each in groups]
    plans = [plan for plan, _, _ in planned]
    yield from _join_objects(plans)
    return plans


def _join_objects(plans: list[Plan]) -> Generator[list[Task], list[Any]]:
    layers = [(plan, layer) for plan in plans for layer in plan.object_layers]
    numbered = yield [Task(partial(objects.number, plan, layer)) for plan, layer in layers]
    yield [
        Task(partial(objects.write_ids, plan, layer, block))
        for (plan, layer), blocks in zip(layers, numbered, strict=True)
        for block in blocks
    ]


def _finish(
    job: SlideJob,
    checked: Checked,
    plans: list[Plan],
    unreadable: list[BoxUm],
    case: str | None,
    measuring: Measuring,
) -> Changes:
    """All that is new is still in the work folder."""
    reuse, earlier = checked.reuse, checked.reuse.earlier
    job.require_unchanged()
    if describe_source(job) != reuse.source:
        raise OtherSlide(CHANGED)
    summary, staged = join_layers(job, reuse, plans, unreadable)
    summary.case, summary.provenance.measuring = case, measuring
    summary.provenance.has_redrawn_tiles |= checked.has_redrawn_tiles or bool(
        earlier and reuse.kept and earlier.provenance.has_redrawn_tiles
    )
    if checked.tissue_mm2 is not None:
        staged[OVERVIEW_FILE] = job.work / OVERVIEW_FILE
    obsolete: list[str] = []
    for name, layer in earlier.layers.items() if earlier else ():
        # Publishing spares whichever of these it brings anew.
        if summary.layers.get(name) is not layer:
            obsolete += [*layer.files, pieces_name(name)]
    result = Result(job.folder, summary, staged)
    result.trust([*summary.layer_files, OVERVIEW_FILE])
    regions = _regions(job, earlier, reuse.is_same_slide)
    return stage_report(result, regions, earlier, staged, obsolete, job.slide)
