"""`report`: new figures, pages and tables from the stored layers."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from wsiseg.batch.own_files import is_own, require_own_files
from wsiseg.batch.region_files import match_regions, say_what_for
from wsiseg.batch.status import BatchStatus
from wsiseg.errors import DamagedResult, UsageError, WsisegError, as_run_stopped
from wsiseg.measure.regions import stored_regions
from wsiseg.notices import some_of
from wsiseg.pipeline.reporting import stage_report
from wsiseg.records import Strict
from wsiseg.reports.tables import SLIDES_FILE
from wsiseg.results.files import sole_writer
from wsiseg.results.publishing import finish_all_publishing, publish
from wsiseg.results.record import RECORD_FILE
from wsiseg.results.result import open_result
from wsiseg.results.rows import SlideRow, slide_rows
from wsiseg.results.summary import SUMMARY_FILE, Measuring, Summary, result_folders
from wsiseg.slides.roles import Drawn, Role, Roles, plain_roles

TABLES_EVERY_S = 2


class _RoleSettings(Strict):
    roles: dict[str, Role]


def report(
    path: str | Path,
    regions: str | Path | None = None,
    *,
    clear_regions: bool = False,
    roles: Mapping[str, str] | None = None,
    forget: str | Sequence[str] = (),
    merge_distance_um: float | None = None,
    min_lesion_area_um2: float | None = None,
    sure_confidence: float | None = None,
    possible_confidence: float | None = None,
    trust_model: bool | None = None,
    outline_gap_um: float | None = None,
    min_dissection_cellularity: float | None = None,
    min_dissection_mm2: float | None = None,
    group_by: str | Sequence[str] = (),
) -> list[SlideRow]:
    """Rebuild the figures and pages from the stored layers. What is not given stays as it was.

    A result that cannot be measured is an error, raised once the others and the tables are done.

    Parameters
    ----------
    path
        An output folder, or one slide's folder in it.
    regions
        A pathologist's GeoJSON or XML, or a folder of them named after the slides.
    clear_regions
        Set aside the regions that the results keep.
    roles
        Maps the regions' classes to `bed`, `exclude`, `measure` or `skip`.
    forget
        Slides that are to leave the batch.
    merge_distance_um, min_lesion_area_um2, sure_confidence, possible_confidence, trust_model
        The settings that turn layers into figures.
    outline_gap_um, min_dissection_cellularity, min_dissection_mm2
        Those for the whole tumour, and for the area to dissect.
    group_by
        Columns of the list by which each case is parted. `case` alone undoes that.

    Returns
    -------
    list
        The slides' rows of `slides.csv`.

    Examples
    --------
    >>> report("results", merge_distance_um=500)  # doctest: +SKIP
    """
    measuring = {
        "merge_distance_um": merge_distance_um,
        "min_lesion_area_um2": min_lesion_area_um2,
        "sure_confidence": sure_confidence,
        "possible_confidence": possible_confidence,
        "trust_model": trust_model,
        "outline_gap_um": outline_gap_um,
        "min_dissection_cellularity": min_dissection_cellularity,
        "min_dissection_mm2": min_dissection_mm2,
    }
    path, given = Path(path).resolve(), {k: v for k, v in measuring.items() if v is not None}
    changes = Measuring.checked(given, "report").model_dump(include={*given})
    own_roles = plain_roles(_RoleSettings.checked({"roles": roles or {}}, "report").roles)
    if regions and clear_regions:
        raise UsageError("give regions or clear them, not both")
    is_one_slide = (path / SUMMARY_FILE).is_file()
    out = path.parent if is_one_slide else path
    is_batch = (out / RECORD_FILE).exists() or is_own(out / SLIDES_FILE)
    if not (is_batch or result_folders(path)):
        raise UsageError(f"{path} holds no finished result")
    if writes := is_batch or not is_one_slide:
        require_own_files(out)
    with sole_writer(out):
        finish_all_publishing(out)
        batch = BatchStatus(out, writes)
        record = batch.record
        if is_one_slide and path.name not in record.slides:
            if forget or group_by:
                option = "--forget" if forget else "--group-by"
                raise UsageError(f"{path} is in no batch; give {option} with the output folder")
            return _alone(path, regions, clear_regions, own_roles, changes)
        batch.group_by([group_by] if isinstance(group_by, str) else group_by)
        record.roles |= own_roles
        leaving = [forget] if isinstance(forget, str) else forget
        names = [path.name] if is_one_slide else sorted(record.slides.keys() - {*leaving})
        drawn = _given_regions(batch, names, regions)
        batch.forget(leaving)
        names = [name for name in names if name in record.slides]
        if not is_one_slide:
            record.give(changes)
        for name in names:
            record.slides[name].given.measuring |= changes
        is_asked = not (leaving or group_by) or changes or regions or clear_regions or own_roles
        with batch:
            failed = _rebuild_all(batch, names if is_asked else [], drawn, clear_regions, own_roles)
    if failed:
        name, error = next(iter(failed.items()))
        others = f"; so it is with {some_of([*failed][1:])}" if len(failed) > 1 else ""
        rest = "; the other slides and the tables are done" if len(names) > len(failed) else ""
        raise UsageError(f"{name} was not measured: {error}{others}{rest}") from error
    return batch.rows_of(names)


def _given_regions(
    batch: BatchStatus, names: list[str], given: str | Path | None
) -> dict[str, Drawn]:
    """All are read before anything is changed."""
    record = batch.record
    slides = {name: Path(record.slides[name].path or name) for name in names}
    place = Path(given) if given else None
    files = match_regions(place, slides, len(names) == 1, record.owners(), takes_masks=False)
    drawn = {name: Drawn(file, record.roles) for name, file in files.items()}
    for name, regions in drawn.items():
        if record.slides[name].is_rescanned or not batch.has_result(name):
            [row, *_] = batch.rows_of([name])
            raise UsageError(
                f"{regions.path} is for {name}, which has no result to take it "
                f"({row['reason'] or row['status']})"
            )
        regions.as_bed(open_result(batch.out / name).frame)
    say_what_for((each.path, each.taken_for("bed")) for each in drawn.values())
    return drawn


def _rebuild_all(
    batch: BatchStatus, names: list[str], drawn: dict[str, Drawn], clears: bool, roles: Roles
) -> dict[str, Exception]:
    failed: dict[str, Exception] = {}
    written = time.monotonic()
    for name in names:
        entry = batch.record.slides[name]
        if not (entry.content_hash and (batch.out / name / SUMMARY_FILE).exists()):
            continue
        try:
            measuring, folder = Measuring(**entry.given.measuring), batch.out / name
            batch.finish(_rebuild(folder, drawn.get(name), clears, roles, measuring, entry.case))
            if name in drawn or clears:
                entry.given.bed, entry.given.clears_bed = None, False
            if name in drawn:
                entry.note_match(drawn[name].path)
        except (WsisegError, OSError, RuntimeError) as error:
            if stopped := as_run_stopped(error):
                raise stopped from None
            # Format 1 has no checksums, so its damage first shows in the decompressor.
            is_damage = not isinstance(error, WsisegError | PermissionError)
            failed[name] = DamagedResult(error) if is_damage else error
            batch.fail(name, failed[name])
        if time.monotonic() - written > TABLES_EVERY_S:
            batch.write()
            written = time.monotonic()
    return failed


def _alone(
    folder: Path, given: str | Path | None, clears: bool, roles: Roles, changes: dict[str, Any]
) -> list[SlideRow]:
    """A result that is no part of the batch around it."""
    summary = open_result(folder).summary
    slides = {folder.name: Path(summary.source.path)}
    place = Path(given) if given else None
    file = match_regions(place, slides, True, {}, takes_masks=False).get(folder.name)
    measuring = summary.provenance.measuring.model_copy(update=changes)
    regions = Drawn(file, roles) if file else None
    return slide_rows(_rebuild(folder, regions, clears, roles, measuring, summary.case))


def _rebuild(
    folder: Path,
    regions: Drawn | None,
    clears: bool,
    roles: Roles,
    measuring: Measuring,
    case: str | None,
) -> Summary:
    result = open_result(folder)
    earlier = result.summary.model_copy(deep=True)
    if not (regions or clears):
        regions = stored_regions(folder, earlier, roles)
    result.summary.case, result.summary.provenance.measuring = case, measuring
    publish(folder, stage_report(result, regions, earlier), keep_work=True)
    return result.summary
