"""A batch: checks everything, then takes every slide through the cluster."""

import hashlib
import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from wsiseg.batch import agreement
from wsiseg.batch.choices import choose_methods, local_gpus
from wsiseg.batch.cluster import open_cluster
from wsiseg.batch.dispatch import Dispatcher, as_run_stopped
from wsiseg.batch.entry import OnProgress, Outcome
from wsiseg.batch.inputs import gather_slides
from wsiseg.batch.ledger import Ledger, names_by_path
from wsiseg.batch.local_workers import LocalWorkers
from wsiseg.batch.phases import Batch
from wsiseg.batch.settings import Settings
from wsiseg.batch.slide_list import SlideInput
from wsiseg.engine.job import SlideJob
from wsiseg.errors import UsageError, one_line
from wsiseg.methods.base import Method, TissueMethod
from wsiseg.methods.calcifications.method import Breast, Calcifications
from wsiseg.methods.network import NetworkMethod
from wsiseg.methods.tissue.method import Tissue
from wsiseg.reports.tables import LOG_FILE
from wsiseg.results.files import sole_writer
from wsiseg.results.publishing import finish_all_publishing
from wsiseg.slides.outlines import GEOJSON_SUFFIXES, read_areas, regions_file_for

log = logging.getLogger(__name__)


def run_batch(
    paths: list[Path], out: Path, settings: Settings, workers: LocalWorkers, on_progress: OnProgress
) -> Outcome:
    methods = choose_methods(settings)
    slides = gather_slides(paths, out, names_by_path(out))
    jobs = [
        _job(out / name, slide, settings, methods, len(slides)) for name, slide in slides.items()
    ]
    try:
        with ExitStack() as stack:
            networks = tuple(each for each in methods if isinstance(each, NetworkMethod))
            return _run(stack, out, jobs, slides, settings, networks, workers, on_progress)
    except OSError as error:
        raise as_run_stopped(error) or error from None


def _job(
    folder: Path,
    slide: SlideInput,
    settings: Settings,
    methods: tuple[Method, ...],
    count: int,
) -> SlideJob:
    regions = slide.regions or regions_file_for(settings.regions, folder.name, count)
    return SlideJob(
        path=slide.path,
        folder=folder,
        tissue=_tissue_method(settings, regions),
        methods=methods,
        stated_mpp=slide.mpp or (settings.mpp if count == 1 else None),
        fallback_mpp=settings.mpp,
        overwrite=settings.overwrite,
        block_px=settings.block_px,
        hang_after_s=settings.hang_after_s,
    )


def _tissue_method(settings: Settings, regions: Path | None) -> TissueMethod:
    if Calcifications.name in settings.method:
        if regions:
            raise UsageError(
                "calcifications finds the breast itself; "
                "to leave an area out, use `wsiseg report --regions` afterwards"
            )
        return Breast()
    if regions is None:
        return Tissue()
    if not regions.is_file():
        raise UsageError(f"{regions}: no such file")
    if regions.suffix.lower() in GEOJSON_SUFFIXES:
        read_areas(regions)
    with regions.open("rb") as file:
        return Tissue(regions.resolve(), hashlib.file_digest(file, "sha256").hexdigest())


def _run(
    stack: ExitStack,
    out: Path,
    jobs: list[SlideJob],
    slides: dict[str, SlideInput],
    settings: Settings,
    methods: tuple[NetworkMethod, ...],
    workers: LocalWorkers,
    on_progress: OnProgress,
) -> Outcome:
    shared = [method.model.folder for method in methods]
    if not settings.dry_run:
        stack.enter_context(sole_writer(out))
        stack.enter_context(_logging_to(out / LOG_FILE))
        shared.append(stack.enter_context(agreement.run_marker(out)))
        finish_all_publishing(out)
    ledger = stack.enter_context(Ledger(out, slides, writes=not settings.dry_run))
    log.info("%d slides, with %s", len(jobs), settings.model_dump_json(exclude_defaults=True))
    on_gpu = any(method.precision == "fp16" for method in methods)
    cluster = stack.enter_context(open_cluster(settings, workers, local_gpus() if on_gpu else 0))
    if settings.scheduler or settings.jobqueue:
        agreement.check_workers(cluster, [*shared, *(job.path for job in jobs)])
    check = partial(agreement.require_agreement, agreement.own_version(), shared)
    batch = Batch(Dispatcher(cluster, check, ledger.write_tables), ledger, settings, on_progress)
    batch.check_models(methods)
    batch.check_slides(jobs, cluster.threads())
    if settings.dry_run:
        seconds = batch.expected_core_seconds() / cluster.threads()
        return Outcome(out, ledger.own_rows, ledger.ok, seconds)
    batch.process(slides, cluster.threads())
    return Outcome(out, ledger.own_rows, ledger.ok)


@contextmanager
def _logging_to(path: Path) -> Iterator[None]:
    handler = logging.FileHandler(path, encoding="utf-8", errors="backslashreplace")
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    # On a full disk the log must not bury the one line that says so.
    handler.handleError = lambda record: None  # type: ignore[method-assign]
    logger = logging.getLogger("wsiseg")
    level = logger.level
    logger.setLevel(logging.DEBUG)
    logger.addHandler(handler)
    try:
        yield
        log.info("the run is over")
    except BaseException as error:
        log.info("the run stopped: %s", one_line(error))
        raise
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        with suppress(OSError):
            handler.close()
