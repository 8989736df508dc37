"""Joins what a call says of each slide with what the batch knows of it, into the slide's job."""

import logging
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from wsiseg.batch.naming import name_slides, require_vacant, with_known_paths
from wsiseg.batch.region_files import match_regions, say_what_for
from wsiseg.batch.settings import Settings
from wsiseg.batch.slide_list import SlideInput
from wsiseg.batch.status import BatchStatus
from wsiseg.engine.job import SlideJob
from wsiseg.errors import UsageError
from wsiseg.methods.base import Foreground, Method
from wsiseg.notices import NOTICE, some_of
from wsiseg.results.publishing import FETCHED_FOLDER, work_folder
from wsiseg.results.record import Entry, Given, Record
from wsiseg.results.result import REGIONS_FILES
from wsiseg.slides.annotations import ANNOTATION_SUFFIXES
from wsiseg.slides.identity import stamp_of
from wsiseg.slides.location import Url
from wsiseg.slides.roles import Drawn, Roles

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Call:
    slides: list[SlideInput]
    is_one_slide: bool
    settings: Settings
    foreground: Foreground
    methods: tuple[Method, ...]


def admit(call: Call, batch: BatchStatus) -> list[SlideJob]:
    """Nothing on disk changes until every slide's regions have been read."""
    settings, record = call.settings, batch.record
    call = replace(call, slides=with_known_paths(call.slides, record))
    names = name_slides(call.slides, record)
    require_vacant(batch.out, names.slides, record)
    for origin in dict.fromkeys(slide.origin for slide in call.slides):
        if origin and origin.used:
            log.log(NOTICE, "%s", origin.description)
    record.roles |= settings.roles
    unlisted = {name: slide.path for name, slide in names.slides.items() if not slide.regions}
    new_names = {old: new for new, old in names.renamed.items()}
    owners = {file: new_names.get(name, name) for file, name in record.owners().items()}
    matched = match_regions(settings.regions, unlisted, call.is_one_slide, owners, takes_masks=True)
    regions = {name: it.regions or matched.get(name) for name, it in names.slides.items()}
    _check_regions(call, names.slides, regions, record.roles)
    jobs, stored_as = [], names.renamed if settings.dry_run else {}
    for new, old in names.renamed.items():
        if not settings.dry_run:
            batch.rename(old, new)
    for name, slide in names.slides.items():
        folder = batch.out / stored_as.get(name, name)
        entry = batch.entry(folder.name)
        given = _given(call, slide, matched.get(name), entry, record.roles)
        jobs.append(job := _job(call, folder, slide, matched.get(name), given, record.roles))
        if entry.is_rescanned and settings.overwrite and job.bed:
            _say_if_drawn_on_the_earlier_scan(job.bed, folder)
        batch.propose(folder.name, given)
        _update(entry, slide, matched.get(name))
    _say_who_is_no_longer_listed(call, record)
    for method in settings.drop:
        if not any(batch.has_method(job.folder.name, method) for job in jobs):
            log.warning("none of these slides has a stored '%s' to drop", method)
    return jobs


def _check_regions(
    call: Call, slides: dict[str, SlideInput], regions: dict[str, Path | None], roles: Roles
) -> None:
    uses = []
    for name, slide in slides.items():
        if (path := regions[name]) and not call.foreground.takes_regions:
            raise UsageError(
                f"{call.methods[0].name} finds the {call.foreground.layers[0].classes[1]} itself; "
                "to leave an area out, "
                "use the list's `bed` column or `wsiseg report --regions` afterwards"
            )
        if path and not path.is_file():
            raise UsageError(f"{path}: no such file")
        if path and isinstance(slide.path, Path) and path.resolve() == slide.path.resolve():
            raise UsageError(f"{path} is the slide itself, and cannot be its own mask")
        if drawn := _outlines(path, roles):
            uses.append((drawn.path, drawn.taken_for("tissue")))
            if slide.bed and drawn.is_for_measuring and slide.bed != path:
                raise UsageError(
                    f"{name} has a tumour bed or areas to measure in both {path} and {slide.bed}"
                )
        elif path:
            uses.append((path, "a mask of the tissue"))
        if slide.bed:
            uses.append((slide.bed, Drawn(slide.bed, roles).taken_for("bed")))
    say_what_for(uses)


def _outlines(path: Path | None, roles: Roles) -> Drawn | None:
    return Drawn(path, roles) if path and path.suffix.lower() in ANNOTATION_SUFFIXES else None


def _bed_in(path: Path | None, roles: Roles) -> Path | None:
    return path if (drawn := _outlines(path, roles)) and drawn.is_for_measuring else None


def _given(
    call: Call, slide: SlideInput, matched: Path | None, entry: Entry, roles: Roles
) -> Given:
    """What holds for the slide, if the call goes ahead."""
    settings, given = call.settings, entry.given.model_copy(deep=True)
    if entry.is_rescanned and entry.path == str(slide.path) and settings.overwrite:
        if (given.mpp or given.regions or given.bed) and not slide.origin:
            log.warning("%s is a new scan, so its pixel size and regions lapse", entry.path)
        given = Given(measuring=given.measuring)
        given.measuring.pop("trust_model", None)
    given.measuring |= settings.measuring
    if given.regions and not Path(given.regions).is_file():
        log.warning("%s is gone, so %s no longer has those regions", given.regions, slide.path)
        given.regions = None
    stated = {"mpp": settings.mpp if call.is_one_slide else None, "regions": _whole(matched)}
    listed = {"mpp": slide.mpp, "regions": _whole(slide.regions)}
    for key in stated:
        if key in given.by_option:
            lapses = call.is_one_slide and settings.overwrite
            if lapses and not stated[key]:
                log.warning("%s is redone without the --%s that it had", slide.path, key)
        else:
            lapses = _list_speaks_of(key, slide, entry)
        if listed[key] or stated[key] or lapses:
            setattr(given, key, listed[key] or stated[key])
            given.by_option = [it for it in given.by_option if it != key]
            if stated[key] and not listed[key]:
                given.by_option = sorted([*given.by_option, key])
    bed = _whole(slide.bed or _bed_in(slide.regions, roles))
    if bed or _list_speaks_of("bed", slide, entry):
        given.clears_bed, given.bed = not bed and bool(given.bed or given.clears_bed), bed
    if _bed_in(matched, roles) and not bed:
        given.clears_bed, given.bed = False, None
    return given


def _whole(path: Path | None) -> str | None:
    return str(path.absolute()) if path else None


def _list_speaks_of(key: str, slide: SlideInput, entry: Entry) -> bool:
    """A list speaks for the columns that it has or had. A path or a folder speaks for none."""
    return _is_same_list(slide, entry) or bool(slide.origin and key in slide.origin.used)


def _is_same_list(slide: SlideInput, entry: Entry) -> bool:
    return bool(slide.origin and slide.origin.place == entry.listed_in)


def _job(
    call: Call, folder: Path, slide: SlideInput, matched: Path | None, given: Given, roles: Roles
) -> SlideJob:
    settings = call.settings
    # If a list's bed has gone since, the result's own copy serves.
    bed = Path(given.bed) if given.bed and Path(given.bed).is_file() else _bed_in(matched, roles)
    drawn = Drawn(bed.absolute(), roles) if bed else None
    if drawn and str(drawn.path) == given.regions:
        drawn = drawn.given_as_tissue()
    path = slide.path
    if isinstance(path, Url) and not settings.dry_run:
        path = path.cached_in(work_folder(folder) / FETCHED_FOLDER)
    return SlideJob(
        path=path,
        folder=folder,
        tissue=_within(call.foreground, given.regions, roles),
        methods=call.methods,
        stated_mpp=given.mpp,
        fallback_mpp=settings.mpp,
        bed=drawn,
        clears_bed=given.clears_bed,
        roles=settings.roles,
        overwrite=settings.overwrite,
        drop=settings.drop,
        stamp=stamp_of(path),
        block_px=settings.block_px,
        hang_after_s=settings.hang_after_s,
    )


def _update(entry: Entry, slide: SlideInput, matched: Path | None) -> None:
    if entry.path != str(slide.path):
        entry.path, entry.stamp, entry.is_rescanned = str(slide.path), None, False
    if not entry.content_hash:
        entry.failure = ""
    if matched:
        entry.note_match(matched)
    if slide.case or _list_speaks_of("case", slide, entry):
        entry.case = slide.case
    if slide.origin:
        entry.columns = {**({} if _is_same_list(slide, entry) else entry.columns), **slide.columns}
        entry.listed_in = slide.origin.place


def _say_if_drawn_on_the_earlier_scan(bed: Drawn, folder: Path) -> None:
    stored = (folder / name for name in REGIONS_FILES.values())
    if any(file.is_file() and file.read_bytes() == bed.path.read_bytes() for file in stored):
        log.warning(
            "%s was drawn on the earlier scan of %s; check that it fits", bed.path, folder.name
        )


def _within(foreground: Foreground, regions: str | None, roles: Roles) -> Foreground:
    if regions and foreground.takes_regions:
        return foreground.within(Path(regions), roles)
    return foreground


def _say_who_is_no_longer_listed(call: Call, record: Record) -> None:
    """They stay, since one list may name each night's slides in turn."""
    lists = {slide.origin.place for slide in call.slides if slide.origin}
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
