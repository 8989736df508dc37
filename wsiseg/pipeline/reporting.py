"""Makes one slide's figures and pages from its stored layers, ready to publish."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from wsiseg.errors import UsageError
from wsiseg.measure.assessed import NO_OUTLINES
from wsiseg.measure.summarise import measure
from wsiseg.reports.slide_page import DISSECTION_FILES, REPORT_FILE, THUMBNAIL_FILE, slide_pages
from wsiseg.reports.tables import DRAWN_FILE, as_csv
from wsiseg.results.files import write_whole
from wsiseg.results.manifest import NO_MANIFEST
from wsiseg.results.publishing import PAGES_FOLDER, Changes, changes_to, work_folder
from wsiseg.results.result import OVERLAY_FILE, OVERVIEW_FILE, REGIONS_FILES, Result, places_file
from wsiseg.results.rows import listed_rows, region_table, slide_rows
from wsiseg.results.summary import SUMMARY_FILE, Lesion, StoredRegions, Summary
from wsiseg.slides.annotations import is_xml
from wsiseg.slides.roles import Drawn
from wsiseg.slides.slide import Slide

LESION_FILES = {name: f"{name}.csv" for name in ("lesions", "possible_lesions", "small_foci")}
REPORT_FILES = (REPORT_FILE, OVERLAY_FILE, THUMBNAIL_FILE, *LESION_FILES.values())
LESION_COLUMNS = ("model", *(name for name in Lesion.model_fields if name != "envelope_um"))


def occasional_files(summary: Summary) -> list[str]:
    """Those that a result has only if there is something to put in them."""
    places = (places_file(name) for name, it in summary.layers.items() if it.kind == "objects")
    return [*DISSECTION_FILES, DRAWN_FILE, *places]


def stage_report(
    result: Result,
    regions: Drawn | None,
    earlier: Summary | None,
    layers: Mapping[str, Path] | None = None,
    obsolete: Iterable[str] = (),
    slide: Slide | None = None,
) -> Changes:
    """Measure a result, and write its summary and pages in the work folder.

    `layers` are the new files that lie there already, and `obsolete` the old ones that are to go.
    """
    result.require_whole([*result.summary.layer_files, OVERVIEW_FILE])
    folder = work_folder(result.folder) / PAGES_FOLDER
    folder.mkdir(parents=True, exist_ok=True)
    files: dict[str, str | bytes] = {}
    outlines, result.summary.provenance.regions = NO_OUTLINES, None
    if regions:
        name, content = REGIONS_FILES[is_xml(regions.path)], regions.path.read_bytes()
        regions = Drawn(regions.path, regions.roles)
        outlines, files[name] = regions.as_bed(result.frame), content
        if regions.path.read_bytes() != content:
            raise UsageError(f"{regions.path} changed while it was being read")
        result.summary.provenance.regions = StoredRegions(file=name, roles=regions.roles_used)
    measured = measure(result, outlines, folder)
    result.summary = summary = measured.summary
    if summary.drawn_regions:
        files[DRAWN_FILE] = as_csv(*region_table(slide_rows(summary)))
    files[SUMMARY_FILE] = summary.as_json()
    for table, name in LESION_FILES.items():
        files[name] = as_csv(LESION_COLUMNS, listed_rows(summary, table))
    files |= slide_pages(result, outlines, measured.cellularity, slide)
    for name, page in files.items():
        write_whole(folder / name, page)
    staged = {**(layers or {}), **measured.files, **{name: folder / name for name in files}}
    written = (result.manifest or NO_MANIFEST).files.keys() & occasional_files(earlier or summary)
    return changes_to(result, staged, [*obsolete, *written, *REGIONS_FILES.values()], earlier)
