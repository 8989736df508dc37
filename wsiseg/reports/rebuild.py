"""Makes figures, tables and pages from stored layers: for a run, and for `wsiseg report`."""

import logging
from pathlib import Path
from typing import Any

from wsiseg.errors import UsageError
from wsiseg.reports.assessed import read_corrections
from wsiseg.reports.measure import measure
from wsiseg.reports.slide_page import OVERLAY_FILE, REPORT_FILE, THUMBNAIL_FILE, slide_pages
from wsiseg.reports.tables import (
    INDEX_FILE,
    SLIDES_FILE,
    as_csv,
    stored_rows,
    unfinished_rows,
    write_batch_pages,
)
from wsiseg.results.files import sole_writer, write_whole
from wsiseg.results.publishing import PAGES_FOLDER, finish_all_publishing, publish, work_folder
from wsiseg.results.result import REGIONS_FILE, Result, open_result
from wsiseg.results.rows import Rows, listed_rows
from wsiseg.results.summary import SUMMARY_FILE, Lesion, Measuring, result_folders
from wsiseg.slides.outlines import regions_file_for
from wsiseg.slides.slide import Slide

log = logging.getLogger(__name__)

LESION_FILES = {"lesions": "lesions.csv", "possible_lesions": "possible_lesions.csv"}
REPORT_FILES = (REPORT_FILE, OVERLAY_FILE, THUMBNAIL_FILE, *LESION_FILES.values())
LESION_COLUMNS = ("model", *(name for name in Lesion.model_fields if name != "envelope_um"))


def stage_report(
    result: Result, regions: Path | None, slide: Slide | None = None
) -> dict[str, Path]:
    """Measure a result and write its summary and pages in the work folder, ready to publish."""
    outlines = read_corrections(regions, result)
    result.summary = summary = measure(result, outlines)
    files: dict[str, str | bytes] = {SUMMARY_FILE: summary.as_json()}
    for table, name in LESION_FILES.items():
        files[name] = as_csv(LESION_COLUMNS, listed_rows(summary, table))
    files |= slide_pages(result, outlines, slide)
    if regions:
        files[REGIONS_FILE] = regions.read_bytes()
    folder = work_folder(result.folder) / PAGES_FOLDER
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        write_whole(folder / name, content)
    return {name: folder / name for name in files}


def report(
    path: str | Path,
    regions: str | Path | None = None,
    *,
    clear_regions: bool = False,
    **measuring: Any,
) -> Rows:
    """Rebuild the figures and pages of an output folder, or of one slide in it. Returns the rows.

    `regions` is a pathologist's GeoJSON, or a folder of them named after the slides. It is kept
    with the result until `clear_regions`. `measuring` changes `merge_distance_um`,
    `min_lesion_area_um2`, `sure_confidence`, `possible_confidence` or `trust_model`; what is not
    given stays as it was.
    """
    path, changes = (
        Path(path).resolve(),
        {key: value for key, value in measuring.items() if value is not None},
    )
    Measuring.checked(changes, "report")
    if regions and clear_regions:
        raise UsageError("give regions or clear them, not both")
    out = path.parent if (path / SUMMARY_FILE).is_file() else path
    if not result_folders(path):
        raise UsageError(f"{path} holds no finished result")
    with sole_writer(out):
        finish_all_publishing(out)
        folders = result_folders(path)
        results = [result for result in map(open_result, folders) if result.summary.layers]
        files = [
            regions_file_for(Path(regions) if regions else None, each.folder.name, len(results))
            for each in results
        ]
        if regions and not any(files):
            raise UsageError(f"{regions} holds no file named after one of the slides")
        for result, file in zip(results, files, strict=True):
            read_corrections(file, result)  # Before anything is changed.
        for result, file in zip(results, files, strict=True):
            _rebuild(result, file, clear_regions, changes)
        rows = stored_rows(out)
        if out == path or (out / SLIDES_FILE).exists() or (out / INDEX_FILE).exists():
            write_batch_pages(
                out, [row for each in rows.values() for row in each] + unfinished_rows(out, rows)
            )
    return [row for folder in folders for row in rows[folder.name]]


def _rebuild(
    result: Result, regions: Path | None, clear_regions: bool, changes: dict[str, Any]
) -> None:
    kept = result.folder / REGIONS_FILE
    if regions is None and kept.is_file() and not clear_regions:
        regions = kept
    provenance = result.summary.provenance
    provenance.measuring = Measuring(**dict(provenance.measuring) | changes)
    publish(result.folder, stage_report(result, regions), [REGIONS_FILE], keep_work=True)
    log.info("%s: %s", result.folder.name, result.summary.status)
