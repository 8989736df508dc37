"""Joins what a call says of each slide with what the batch knows of it, into the slide's job."""

import logging
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from wsiseg.batch.ledger import Ledger
from wsiseg.batch.naming import name_slides, require_vacant
from wsiseg.batch.record import Entry, Record
from wsiseg.batch.region_files import match_regions, say_what_for
from wsiseg.batch.settings import Settings
from wsiseg.batch.slide_list import SlideInput
from wsiseg.engine.job import SlideJob
from wsiseg.errors import UsageError
from wsiseg.methods.base import Method, TissueMethod
from wsiseg.methods.calcifications.method import Breast, Calcifications
from wsiseg.methods.tissue.method import Tissue
from wsiseg.notices import NOTICE, some_of
from wsiseg.slides.annotations import ANNOTATION_SUFFIXES
from wsiseg.slides.identity import stamp_of
from wsiseg.slides.roles import Drawn, Roles

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Call:
    slides: list[SlideInput]
    is_one_slide: bool
    settings: Settings
    methods: tuple[Method, ...]


def admit(call: Call, ledger: Ledger) -> list[SlideJob]:
    """Nothing on disk changes until every slide's regions have been read."""
    settings, record = call.settings, ledger.record
    names = name_slides(call.slides, record)
    require_vacant(ledger.out, names.slides, record)
    for origin in dict.fromkeys(slide.origin for slide in call.slides):
        if origin and origin.used:
            log.log(NOTICE, "%s", origin.description)
    record.roles |= settings.roles
    record.give(settings.measuring)
    unlisted = {name: slide.path for name, slide in names.slides.items() if not slide.regions}
    matched = match_regions(settings.regions, unlisted, call.is_one_slide, takes_masks=True)
    regions = {name: it.regions or matched.get(name) for name, it in names.slides.items()}
    _check_regions(call, names.slides, regions, record.roles)
    jobs, stored_as = [], names.renamed if settings.dry_run else {}
    for new, old in names.renamed.items():
        if not settings.dry_run:
            ledger.rename(old, new)
    for name, slide in names.slides.items():
        folder = ledger.out / stored_as.get(name, name)
        jobs.append(_job(call, folder, slide, regions[name], ledger.entry(folder.name), record))
    _say_who_is_no_longer_listed(call, record)
    return jobs


def _check_regions(
    call: Call, slides: dict[str, SlideInput], regions: dict[str, Path | None], roles: Roles
) -> None:
    uses = []
    for name, slide in slides.items():
        if (path := regions[name]) and Calcifications.name in call.settings.method:
            raise UsageError(
                "calcifications finds the breast itself; to leave an area out, "
                "use the list's `bed` column or `wsiseg report --regions` afterwards"
            )
        if path and not path.is_file():
            raise UsageError(f"{path}: no such file")
        if path and path.resolve() == slide.path.resolve():
            raise UsageError(f"{path} is the slide itself, and cannot be its own mask")
        if drawn := _outlines(path, roles):
            uses.append((drawn.path, drawn.taken_for("tissue")))
            if slide.bed and drawn.has_bed and slide.bed != path:
                raise UsageError(f"{name} has a tumour bed in both {path} and {slide.bed}")
        elif path:
            uses.append((path, "a mask of the tissue"))
        if slide.bed:
            uses.append((slide.bed, Drawn(slide.bed, roles).taken_for("bed")))
    say_what_for(uses)


def _outlines(path: Path | None, roles: Roles) -> Drawn | None:
    return Drawn(path, roles) if path and path.suffix.lower() in ANNOTATION_SUFFIXES else None


def _job(
    call: Call, folder: Path, slide: SlideInput, regions: Path | None, entry: Entry, record: Record
) -> SlideJob:
    settings = call.settings
    drawn = _outlines(regions, record.roles)
    bed = slide.bed or (regions if drawn and drawn.has_bed else None)
    had_listed_bed = entry.has_listed_bed
    _update(entry, slide, settings, has_listed_bed=bed in (slide.bed, slide.regions) and bool(bed))
    if not regions and entry.regions:
        regions = Path(entry.regions)
    stated_mpp = settings.mpp if call.is_one_slide else None
    return SlideJob(
        path=slide.path,
        folder=folder,
        tissue=_tissue_method(settings, regions, record.roles),
        methods=call.methods,
        stated_mpp=stated_mpp or entry.mpp,
        fallback_mpp=settings.mpp,
        bed=Drawn(bed.absolute(), record.roles) if bed else None,
        clears_bed=had_listed_bed and not entry.has_listed_bed,
        roles=settings.roles,
        overwrite=settings.overwrite,
        drop=settings.drop,
        stamp=stamp_of(slide.path),
        block_px=settings.block_px,
        hang_after_s=settings.hang_after_s,
    )


def _update(entry: Entry, slide: SlideInput, settings: Settings, has_listed_bed: bool) -> None:
    """A list speaks for the columns that it has or had. A path or a folder speaks for none."""
    if entry.path != str(slide.path):
        entry.path, entry.stamp = str(slide.path), None
    if entry.is_rescanned and settings.overwrite:
        if (entry.mpp or entry.regions) and not slide.origin:
            log.warning("%s is a new scan, so its list's pixel size and regions lapse", entry.path)
        entry.mpp, entry.regions = None, None
        entry.measuring.pop("trust_model", None)
    entry.measuring |= settings.measuring
    if not entry.content_hash:
        entry.failure = ""
    if not (origin := slide.origin):
        return
    listed_in = str(origin.path.resolve())
    is_same_list, entry.listed_in = entry.listed_in == listed_in, listed_in
    if is_same_list or slide.case or "case" in origin.used:
        entry.case = slide.case
    if is_same_list or slide.mpp or "mpp" in origin.used:
        entry.mpp = slide.mpp
    if is_same_list or slide.regions or "regions" in origin.used:
        entry.regions = str(slide.regions.absolute()) if slide.regions else None
    if is_same_list or has_listed_bed or "bed" in origin.used:
        entry.has_listed_bed = has_listed_bed
    entry.columns = {**({} if is_same_list else entry.columns), **slide.columns}


def _tissue_method(settings: Settings, regions: Path | None, roles: Roles) -> TissueMethod:
    if Calcifications.name in settings.method:
        return Breast()
    return Tissue.given(regions, roles) if regions else Tissue()


def _say_who_is_no_longer_listed(call: Call, record: Record) -> None:
    """They stay, since one list may name each night's slides in turn."""
    lists = {str(path.resolve()) for path in {it.origin.path for it in call.slides if it.origin}}
    paths, cases = {str(it.path) for it in call.slides}, {it.case for it in call.slides}
    gone = defaultdict(list)
    for name, entry in record.slides.items():
        is_felt = not entry.content_hash or (entry.case and entry.case in cases)
        if entry.listed_in in lists and entry.path not in paths and is_felt:
            gone[Path(entry.listed_in).name].append(name)
    for listed_in, names in gone.items():
        log.warning(
            "no longer in %s, but still in the batch and its cases: %s; "
            "`wsiseg report OUT --forget NAME` takes a slide out",
            listed_in,
            some_of(names),
        )
