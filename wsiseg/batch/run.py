"""A batch: checks everything, then takes every slide through the cluster."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from logging.handlers import MemoryHandler
from pathlib import Path

from wsiseg.batch import agreement
from wsiseg.batch.choices import choose_methods, choose_tissue
from wsiseg.batch.cluster import open_cluster
from wsiseg.batch.dispatch import Dispatcher
from wsiseg.batch.entry import OnProgress, Outcome
from wsiseg.batch.gpus import usable_gpus
from wsiseg.batch.inputs import gather_slides, is_one_slide
from wsiseg.batch.jobs import Call, admit
from wsiseg.batch.ledger import Ledger
from wsiseg.batch.local_workers import LocalWorkers
from wsiseg.batch.own_files import require_own_files
from wsiseg.batch.phases import Batch
from wsiseg.batch.settings import Settings
from wsiseg.errors import as_run_stopped, one_line
from wsiseg.methods.network import NetworkMethod
from wsiseg.results.files import sole_writer
from wsiseg.results.publishing import finish_all_publishing
from wsiseg.results.record import LOG_FILE

log = logging.getLogger(__name__)


def run_batch(
    paths: list[Path],
    out: Path,
    settings: Settings,
    workers: LocalWorkers | None,
    on_progress: OnProgress,
) -> Outcome:
    methods, slides = choose_methods(settings), gather_slides(paths, out)
    call = Call(slides, is_one_slide(paths, slides), settings, choose_tissue(settings), methods)
    require_own_files(out, paths)
    try:
        with ExitStack() as stack:
            return _run(stack, call, out, workers, on_progress)
    except OSError as error:
        raise as_run_stopped(error) or error from None


def _run(
    stack: ExitStack, call: Call, out: Path, workers: LocalWorkers | None, on_progress: OnProgress
) -> Outcome:
    settings, writes = call.settings, not call.settings.dry_run
    networks = tuple(each for each in call.methods if isinstance(each, NetworkMethod))
    shared = [method.model.folder for method in networks]
    if settings.tissue_detector:
        shared.append(settings.tissue_detector.resolve())
    start_log = stack.enter_context(_logging_to(out / LOG_FILE))
    if writes:
        stack.enter_context(sole_writer(out))
        finish_all_publishing(out)
    ledger = Ledger(out, writes, {str(slide.path) for slide in call.slides})
    jobs = admit(call, ledger)
    if writes:
        start_log()
        shared.append(stack.enter_context(agreement.run_marker(out)))
    stack.enter_context(ledger)
    log.info("%d slides, with %s", len(jobs), settings.model_dump_json(exclude_defaults=True))
    is_local = not (settings.scheduler or settings.jobqueue)
    on_gpu = is_local and any(method.precision == "fp16" for method in networks)
    cluster = stack.enter_context(
        open_cluster(settings, workers, usable_gpus().ids if on_gpu else [])
    )
    if not is_local:
        agreement.check_workers(cluster, [*shared, *(job.path for job in jobs)])
    check = partial(agreement.require_agreement, agreement.own_version(), shared)
    dispatcher = Dispatcher(cluster, check, ledger.write, settings.hang_after_s)
    batch = Batch(dispatcher, ledger, settings, on_progress)
    batch.check_models(networks)
    batch.check_slides(jobs, cluster.threads())
    seconds = None if writes else batch.expected_core_seconds() / cluster.threads()
    if writes:
        batch.process(cluster.threads())
    return Outcome(out, ledger.outcomes_of(job.folder.name for job in jobs), ledger.ok, seconds)


@contextmanager
def _logging_to(path: Path) -> Iterator[Callable[[], None]]:
    """Messages are held back until the function is called, so that a wrong call leaves no file."""
    file = logging.FileHandler(path, encoding="utf-8", errors="backslashreplace", delay=True)
    file.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    # On a full disk the log must not bury the one line that says so.
    file.handleError = lambda record: None  # type: ignore[method-assign]
    handler = MemoryHandler(capacity=1)
    logger = logging.getLogger("wsiseg")
    level = logger.level
    logger.setLevel(logging.DEBUG)
    logger.addHandler(handler)
    try:
        yield partial(handler.setTarget, file)
        log.info("the run is over")
    except BaseException as error:
        log.info("the run stopped: %s", one_line(error))
        raise
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        with suppress(OSError):
            handler.close()
            file.close()
