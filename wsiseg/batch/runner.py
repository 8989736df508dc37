"""The two phases of a batch: every slide is checked, and only then does the long work start."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from wsiseg.batch.settings import Settings
from wsiseg.batch.status import BatchStatus
from wsiseg.cluster.tasks import Executor, Steps, Task
from wsiseg.engine.job import SlideJob
from wsiseg.errors import OtherSlide, SlideError, UsageError, WsisegError, as_run_stopped
from wsiseg.methods.base import Method
from wsiseg.pipeline.steps import Checked, check_slide, core_seconds, process_slide
from wsiseg.progress import OnProgress
from wsiseg.results.publishing import discard_work
from wsiseg.results.summary import Measuring

# A slide's fixed cost on the progress bar, as so much tissue.
SLIDE_OVERHEAD_MM2 = 0.2


@dataclass
class Runner:
    executor: Executor
    status: BatchStatus
    settings: Settings
    on_progress: OnProgress
    checked: dict[SlideJob, Checked] = field(default_factory=dict)

    def check_methods(self, methods: Sequence[Method]) -> None:
        for method in methods:
            if type(method).load is Method.load:
                continue
            try:
                self.executor.call(method.load)
            except SlideError as error:
                raise UsageError(f"{method.name} cannot be loaded: {error}") from error

    def check_slides(self, jobs: list[SlideJob], threads: int) -> None:
        """Every problem that can be known beforehand is shown before the long work starts."""
        seen, cores = 0, -(-threads // len(jobs))

        def steps(job: SlideJob) -> Steps:
            nonlocal seen
            try:
                [checked] = yield [
                    Task(partial(check_slide, job, self.settings.dry_run), cores=cores)
                ]
                self.checked[job] = checked
                self.status.accept(job.folder.name)
                if self.settings.dry_run:
                    is_field = checked.reuse.source.is_whole_field
                    self.status.preview(job.folder.name, checked.tissue_mm2, is_field)
            except WsisegError as error:
                self.status.fail(job.folder.name, error)
            seen += 1
            self.on_progress("checking", seen / len(jobs))

        self.executor.run(map(steps, jobs))
        self.checked = {job: self.checked[job] for job in jobs if job in self.checked}
        if self.checked:
            self.status.record.give(self.settings.measuring)

    def expected_core_seconds(self) -> float:
        """Timed on the slide with the most tissue, and scaled to the batch."""
        areas = {job: each.tissue_mm2 for job, each in self.checked.items() if each.tissue_mm2}
        if not areas:
            return 0.0
        largest = max(areas, key=areas.__getitem__)
        seconds = self.executor.call(
            partial(core_seconds, largest.without(self.checked[largest].skipped))
        )
        return seconds / areas[largest] * sum(area + SLIDE_OVERHEAD_MM2 for area in areas.values())

    def process(self, threads: int) -> None:
        weights = {
            job: SLIDE_OVERHEAD_MM2 + each.tissue_mm2
            for job, each in self.checked.items()
            if each.tissue_mm2 is not None
        }
        total, done = sum(weights.values()), 0.0
        workers_each = -(-threads // max(1, len(weights)))

        def steps(job: SlideJob) -> Steps:
            name, remaining = job.folder.name, weights.get(job, 0.0)

            def advance(share: float) -> None:
                nonlocal done, remaining
                step = min(remaining, share * weights.get(job, 0.0))
                done, remaining = done + step, remaining - step
                self.on_progress("segmenting", done / total if total else 1.0)

            try:
                checked, entry = self.checked.pop(job), self.status.record.slides[name]
                measuring = Measuring(**entry.given.measuring)
                summary = yield from process_slide(
                    job, checked, entry.case, measuring, workers_each, advance
                )
                self.status.finish(summary, job.stamp)
                discard_work(job.folder)
            except (WsisegError, OSError) as error:
                if stopped := as_run_stopped(error):
                    raise stopped from None
                if isinstance(error, OtherSlide):  # Any of its blocks may show the other file.
                    discard_work(job.folder)
                self.status.fail(name, error)
            advance(1.0)

        self.executor.run(map(steps, list(self.checked)))
