"""The way that one slide takes: check, tissue, methods, join, measure, publish."""

import logging
from collections.abc import Callable, Generator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from wsiseg.batch.dispatch import Task
from wsiseg.engine import journal
from wsiseg.engine.blocks import expected_seconds, run_blocks
from wsiseg.engine.job import SlideJob
from wsiseg.engine.join import join_layers, unreadable_in
from wsiseg.engine.objects import tasks as objects
from wsiseg.engine.plan import Plan, pieces_name, plan_method
from wsiseg.engine.reuse import Reuse, compare_with_earlier, describe_source, fingerprint
from wsiseg.engine.sharing import Work, group_blocks, in_working_order
from wsiseg.engine.suitability import check_suitable
from wsiseg.engine.survey import save_survey, survey_slide
from wsiseg.errors import SlideError
from wsiseg.geometry import BoxUm
from wsiseg.methods.base import Method
from wsiseg.reports.rebuild import REPORT_FILES, stage_report
from wsiseg.results.publishing import publish
from wsiseg.results.pyramid import Pyramid
from wsiseg.results.result import OVERVIEW_FILE, REGIONS_FILE, TISSUE_LAYER, Result
from wsiseg.results.summary import FORMAT_VERSION, Measuring, Summary, read_summary

log = logging.getLogger(__name__)

# Of a slide's share of the progress bar, where other methods run too.
TISSUE_SHARE = 0.03


@dataclass(frozen=True)
class Checked:
    """A slide that can be processed. Hundreds are held at once, so it holds no pixels."""

    reuse: Reuse
    # Roughly, from the overview. None where every layer asked for is already finished.
    tissue_mm2: float | None = None
    unreadable_um: tuple[BoxUm, ...] = ()


def check_slide(job: SlideJob, dry_run: bool) -> Checked:
    check_suitable(job)
    reuse = compare_with_earlier(job)
    is_finished = all(map(reuse.is_finished, (job.tissue, *job.methods)))
    if is_finished and (job.folder / OVERVIEW_FILE).is_file():
        return Checked(reuse)
    survey, rgb = survey_slide(job)
    if not dry_run:
        save_survey(job, survey, rgb)
    tissue_mm2 = survey.grid.area_mm2(survey.tissue, survey.grid.region)
    return Checked(reuse, 0.0 if reuse.source.is_whole_field else tissue_mm2, survey.unreadable)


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
    reuse, earlier = checked.reuse, checked.reuse.earlier
    case = case or (earlier.case if earlier and reuse.kept else None)
    if checked.tissue_mm2 is None and earlier and _is_current(job, earlier, reuse, case, measuring):
        log.info("%s: finished before", job.folder.name)
        return earlier
    plans: list[Plan] = []
    unreadable = list(checked.unreadable_um)
    methods = [method for method in job.methods if not reuse.is_finished(method)]
    run = partial(_run_methods, job, reuse, workers)
    if reuse.is_finished(job.tissue) and earlier:
        tissue = Result(job.folder, earlier).pyramid(TISSUE_LAYER)
        share = 1.0
    else:
        share = 1 - TISSUE_SHARE if methods else 0
        plans += yield from run(
            [job.tissue], unreadable, None, lambda part: advance(part * (1 - share))
        )
        unreadable = sorted({*unreadable, *unreadable_in(plans[0])})
        tissue = Pyramid(plans[0].store(job.tissue.layers[0]), plans[0].grid)
    plans += yield from run(methods, unreadable, tissue, lambda part: advance(part * share))
    [(staged, obsolete)] = yield [
        Task(partial(_finish, job, reuse, plans, unreadable, case, measuring), cores=workers)
    ]
    publish(job.folder, staged, obsolete)
    return read_summary(job.folder)


def _is_current(
    job: SlideJob, earlier: Summary, reuse: Reuse, case: str | None, measuring: Measuring
) -> bool:
    recorded = earlier.case, earlier.provenance.measuring, earlier.provenance.source
    has_pages = all((job.folder / name).is_file() for name in REPORT_FILES)
    is_this_format = earlier.format_version == FORMAT_VERSION
    return has_pages and is_this_format and recorded == (case, measuring, reuse.source)


def _run_methods(
    job: SlideJob,
    reuse: Reuse,
    workers: int,
    methods: list[Method],
    unreadable: list[BoxUm],
    tissue: Pyramid | None,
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
    yield [Task(partial(run_blocks, job, tissue, each), partial(record, each)) for each in groups]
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
    reuse: Reuse,
    plans: list[Plan],
    unreadable: list[BoxUm],
    case: str | None,
    measuring: Measuring,
) -> tuple[dict[str, Path], list[str]]:
    """The new files, all still in the work folder, and the old ones that they make obsolete."""
    if describe_source(job) != reuse.source:
        raise SlideError("the file changed while it was being read")
    summary, staged = join_layers(job, reuse, plans, unreadable)
    summary.case, summary.provenance.measuring = case, measuring
    if (job.work / OVERVIEW_FILE).is_file() and (
        plans or not (job.folder / OVERVIEW_FILE).is_file()
    ):
        staged[OVERVIEW_FILE] = job.work / OVERVIEW_FILE
    obsolete: list[str] = []
    if earlier := reuse.earlier:
        for name, layer in earlier.layers.items():
            # Publishing spares whichever of these it brings anew.
            if summary.layers.get(name) is not layer:
                obsolete += filter(None, [layer.path, layer.table, pieces_name(name)])
    regions = job.folder / REGIONS_FILE
    # A pathologist's regions belong to the slide that they were drawn on.
    if earlier and earlier.layers and earlier.source.content_hash != reuse.source.content_hash:
        obsolete.append(REGIONS_FILE)
    keeps_regions = regions.is_file() and REGIONS_FILE not in obsolete
    result = Result(job.folder, summary, staged)
    staged |= stage_report(result, regions if keeps_regions else None, job.slide)
    return staged, obsolete
