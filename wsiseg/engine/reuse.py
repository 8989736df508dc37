"""Decides what of an earlier result still holds, so that no other slide or setting mixes in."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

from wsiseg.engine.job import SlideJob
from wsiseg.errors import DamagedResult, OtherSlide, SlideError, UsageError
from wsiseg.methods.base import Method
from wsiseg.methods.code_hash import UNKNOWN
from wsiseg.methods.description import figures_of
from wsiseg.results.manifest import read_manifest
from wsiseg.results.result import Result
from wsiseg.results.rows import is_damaged
from wsiseg.results.summary import SUMMARY_FILE, MethodRun, SourceFile, Summary, read_summary
from wsiseg.slides.identity import content_hash, file_sizes
from wsiseg.watchdog import watched


@dataclass(frozen=True)
class Reuse:
    source: SourceFile
    earlier: Summary | None
    # The earlier methods whose layers stay, unless their unreadable blocks can now be read.
    kept: dict[str, MethodRun]
    # Whether the slide is the one that was stored, or a sound copy of that damaged file.
    is_same_slide: bool = True

    def is_finished(self, method: Method) -> bool:
        return method.name in self.kept and not self.kept[method.name].unreadable_um


def pieces_name(layer: str) -> str:
    return f".{layer}.pieces"


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:20]


def fingerprint(job: SlideJob, source: SourceFile, method: Method) -> str:
    """Workers, block size and where the file lies have no part in it."""
    tissue = job.tissue.identity, source.is_whole_field
    return digest(source.content_hash, asdict(source.frame), tissue, method.identity)


def describe_source(job: SlideJob) -> SourceFile:
    slide = job.slide
    with watched(job.hang_after_s):
        return SourceFile(
            path=str(job.path),
            format=slide.header.format,
            bytes=sum(file_sizes(slide.header.files).values()),
            content_hash=content_hash(slide.header.files),
            frame=slide.frame,
            mpp_source=slide.mpp_source,
            is_whole_field=job.takes_whole_field,
        )


def compare_with_earlier(job: SlideJob) -> Reuse:
    source, earlier = describe_source(job), _earlier_summary(job)
    asked = {method.name: method for method in (job.tissue, *job.methods)}
    stored = earlier.provenance.methods if earlier else {}
    kept = {name: run for name, run in stored.items() if name not in job.drop}
    _require_distinct_figures(job.methods, kept)
    if earlier is None or not earlier.layers:
        listed = read_manifest(job.folder)
        named = {*asked, *job.skipped, *job.drop}
        if listed and (lost := [name for name in listed.methods if name not in named]):
            raise DamagedResult(
                f"{job.folder} has lost its summary; name {' and '.join(lost)} too, with --model "
                "or --method to recompute, or with --drop to give up"
            )
        return Reuse(source, earlier, {}, not listed or listed.content_hash == source.content_hash)
    is_same = earlier.source.content_hash == source.content_hash
    is_repair = not is_same and _is_repair(source, earlier)
    difference, refusal = _other_source(source, earlier), SlideError if is_same else OtherSlide
    # A refusal names the user's own methods first, unless the slide is the cause.
    order = asked if difference else [*(method.name for method in job.methods), job.tissue.name]
    for name in [name for name in order if name in kept]:
        method, run = asked[name], kept.pop(name)
        changed = _changed_settings(method, run)
        if not (difference or changed):
            settings = run.settings | method.restated(run.settings)
            now = {"settings": settings, "figures": figures_of(method), "note": method.note}
            kept[name] = run.model_copy(update=now)
        elif is_unknown(method) and not difference:
            continue
        elif not job.overwrite and (changed or not is_repair):
            raise refusal(_refusal(job, method, run, difference, changed))
    # The first model stays the first.
    kept = {name: kept[name] for name in earlier.provenance.methods if name in kept}
    if job.tissue.name not in kept:
        if unasked := [name for name in kept if name not in asked]:
            cause = "its tissue would be found anew, and that is the basis of"
            raise refusal(f"{cause} {_to_recompute(unasked, earlier)}")
        return Reuse(source, earlier, {}, is_same or is_repair)
    damaged = _damaged_methods(job, earlier, kept)
    if unasked := [name for name in damaged if name not in asked]:
        raise DamagedResult(f"{job.folder} has damaged layers of {_to_recompute(unasked, earlier)}")
    return Reuse(source, earlier, {name: run for name, run in kept.items() if name not in damaged})


def _earlier_summary(job: SlideJob) -> Summary | None:
    if not (job.folder / SUMMARY_FILE).exists():
        return None
    try:
        return read_summary(job.folder)
    except DamagedResult:
        return None
    except UsageError as error:
        if job.overwrite:
            return None
        raise SlideError(f"{error}; use --overwrite to replace it") from error


def _changed_settings(method: Method, run: MethodRun) -> list[str]:
    before, now = method.restated(run.settings), method.restated(method.identity)
    return [key for key in now | before if digest(now.get(key)) != digest(before.get(key))]


def is_unknown(method: Method) -> bool:
    """Whether nobody can tell if its code is that of the last run. It is then always redone."""
    return any(str(value).startswith(UNKNOWN) for value in method.identity.values())


def _require_distinct_figures(asked: Iterable[Method], kept: dict[str, MethodRun]) -> None:
    figures = {name: run.figures for name, run in kept.items()}
    figures |= {method.name: figures_of(method) for method in asked}
    owners: dict[str, str] = {}
    for method, own in figures.items():
        for figure in own:
            if figure.name in owners:
                both = " and ".join(dict.fromkeys([owners[figure.name], method]))
                raise SlideError(f"two figures of {both} are named '{figure.name}'; rename one")
            owners[figure.name] = method


def _damaged_methods(job: SlideJob, earlier: Summary, kept: dict[str, MethodRun]) -> list[str]:
    result = Result(job.folder, earlier)
    files: dict[str, list[str]] = defaultdict(list)
    for name, layer in earlier.layers.items():
        if layer.method in kept:
            files[layer.method] += layer.files
            if layer.table and kept[layer.method].unreadable_um:
                files[layer.method].append(pieces_name(name))
    return [method for method, names in files.items() if result.damaged(names)]


def _to_recompute(names: list[str], earlier: Summary) -> str:
    runs = earlier.provenance.methods
    options = (
        f"--{'model' if 'model_hash' in runs[name].settings else 'method'} {name}" for name in names
    )
    return (
        f"{' and '.join(names)}; add {' '.join(options)} to recompute that too, "
        f"or {' '.join(f'--drop {name}' for name in names)} to give it up"
    )


def _is_repair(source: SourceFile, earlier: Summary) -> bool:
    """A damaged file that was copied again has other bytes, but as many."""
    was_damaged = is_damaged(dict(earlier)) or earlier.provenance.has_redrawn_tiles
    before = earlier.source
    return was_damaged and (before.bytes, before.frame) == (source.bytes, source.frame)


def _refusal(
    job: SlideJob, method: Method, run: MethodRun, difference: str | None, changed: list[str]
) -> str:
    # A scout that was not there before is a new setting, not a new model.
    if not difference and {"model_hash", "scout_hash"} & {*changed} & run.settings.keys():
        cause = f"the model '{method.name}'"
    elif not difference and "code_hash" in changed:
        cause = f"the code of '{method.name}', or a value that it uses,"
    elif not difference and "revision" in changed:
        cause = f"the way that wsiseg computes '{method.name}'"
    else:
        settings = ", ".join(key.removesuffix("_hash") for key in changed)
        return (
            f"{job.folder} holds a '{method.name}' layer made "
            f"{difference or f'with other settings ({settings})'}; "
            "use --overwrite to replace it, or another --out"
        )
    return (
        f"{cause} has changed since {job.folder} was made; "
        "add --overwrite to recompute its layers and figures, or keep them with another --out"
    )


def _other_source(source: SourceFile, earlier: Summary) -> str | None:
    if earlier.source.content_hash != source.content_hash:
        return "from another slide"
    if earlier.source.frame != source.frame:
        if not earlier.source.frame.has_scale:
            return "with no pixel size"
        return f"with another pixel size ({earlier.source.frame.mpp:g} µm/px)"
    if earlier.source.is_whole_field != source.is_whole_field:
        return "for the whole field" if earlier.source.is_whole_field else "by tissue detection"
    return None
