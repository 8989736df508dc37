"""A batch: checks everything, then takes every slide through the executor."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from logging.handlers import MemoryHandler
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

from wsiseg.batch.inputs import gather_slides, given_inputs, is_one_slide
from wsiseg.batch.jobs import Call, admit
from wsiseg.batch.outcome import Outcome
from wsiseg.batch.own_files import require_own_files
from wsiseg.batch.runner import Runner
from wsiseg.batch.selection import choose_foreground, choose_methods
from wsiseg.batch.settings import Settings
from wsiseg.batch.status import BatchStatus
from wsiseg.cluster.executors import open_executor
from wsiseg.cluster.local_workers import LocalWorkers
from wsiseg.engine.reuse import is_unknown
from wsiseg.errors import as_run_stopped, one_line
from wsiseg.progress import OnProgress
from wsiseg.results.files import sole_writer
from wsiseg.results.publishing import finish_all_publishing
from wsiseg.results.record import LOG_FILE

log = logging.getLogger(__name__)


def run_batch(
    inputs: object,
    out: Path,
    settings: Settings,
    workers: LocalWorkers | None,
    on_progress: OnProgress,
) -> Outcome:
    methods = choose_methods(settings)
    foreground = choose_foreground(settings, methods)
    try:
        with ExitStack() as stack:
            beside = Path(stack.enter_context(TemporaryDirectory())) if settings.dry_run else out
            given = given_inputs(inputs, settings.mpp, beside)
            slides = gather_slides(given, out)
            require_own_files(out, [each.path for each in given if isinstance(each.path, Path)])
            call = Call(slides, is_one_slide(given, slides), settings, foreground, methods)
            return _run(stack, call, out, workers, on_progress)
    except OSError as error:
        raise as_run_stopped(error) or error from None


def _run(
    stack: ExitStack, call: Call, out: Path, workers: LocalWorkers | None, on_progress: OnProgress
) -> Outcome:
    settings, writes = call.settings, not call.settings.dry_run
    files = [file for method in (call.foreground, *call.methods) for file in method.files]
    start_log = stack.enter_context(_logging_to(out / LOG_FILE))
    if writes:
        stack.enter_context(sole_writer(out))
        finish_all_publishing(out)
    status = BatchStatus(out, writes, {str(slide.path) for slide in call.slides})
    jobs = admit(call, status)
    status.group_by(settings.group_by)
    if writes:
        start_log()
        files.append(stack.enter_context(_run_marker(out)))
    stack.enter_context(status)
    log.info("%d slides, with %s", len(jobs), settings.description)
    for method in call.methods:  # Here, so that every worker has the same one.
        if is_unknown(method):
            log.warning("'%s' cannot be told from other code, so it is never resumed", method.name)
    slides = [job.path for job in jobs if isinstance(job.path, Path)]
    executor = stack.enter_context(
        open_executor(
            settings, workers, call.methods, files=files, slides=slides, on_tick=status.write
        )
    )
    runner = Runner(executor, status, settings, on_progress)
    runner.check_methods(call.methods)
    runner.check_slides(jobs, executor.threads())
    seconds = None if writes else runner.expected_core_seconds() / executor.threads()
    if writes:
        runner.process(executor.threads())
    return Outcome(out, status.outcomes_of(job.folder.name for job in jobs), status.ok, seconds)


@contextmanager
def _run_marker(out: Path) -> Iterator[Path]:
    """A file that exists while this run does. Tasks left over from a dead run find theirs gone."""
    for stale in out.glob(".run-" + "[0-9a-f]" * 32):
        stale.unlink()
    marker = out / f".run-{uuid4().hex}"
    marker.touch()
    try:
        yield marker
    finally:
        marker.unlink(missing_ok=True)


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
