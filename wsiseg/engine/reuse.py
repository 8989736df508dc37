"""Decides what of an earlier result still holds, so that no other slide or setting mixes in."""

import hashlib
import json
from dataclasses import asdict, dataclass
from typing import Any

from wsiseg.engine.job import SlideJob
from wsiseg.engine.watchdog import watched
from wsiseg.errors import SlideError, UsageError
from wsiseg.methods.base import Method
from wsiseg.results.rows import is_damaged
from wsiseg.results.summary import SUMMARY_FILE, MethodRun, SourceFile, Summary, read_summary
from wsiseg.slides.identity import content_hash, file_sizes


@dataclass(frozen=True)
class Reuse:
    source: SourceFile
    earlier: Summary | None
    # The earlier methods whose layers stay, unless their unreadable blocks can now be read.
    kept: dict[str, MethodRun]

    def is_finished(self, method: Method) -> bool:
        return method.name in self.kept and not self.kept[method.name].unreadable_um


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
    if earlier is None or not earlier.layers:
        return Reuse(source, earlier, {})
    kept = dict(earlier.provenance.methods)
    for method in (job.tissue, *job.methods):
        run = kept.get(method.name)
        if run is None:
            continue
        if run.fingerprint != fingerprint(job, source, method):
            if not (job.overwrite or _is_repair(job, source, earlier)):
                raise SlideError(_refusal(job, source, earlier, method))
            if method is job.tissue:  # Every other layer rests on it.
                return Reuse(source, earlier, {})
            del kept[method.name]
        elif not all(
            (job.folder / f"{layer.name}.ome.zarr" / "0" / "zarr.json").is_file()
            and (layer.kind != "objects" or (job.folder / f"{layer.name}.parquet").is_file())
            for layer in method.layers
        ):
            del kept[method.name]
    return Reuse(source, earlier, kept)


def _earlier_summary(job: SlideJob) -> Summary | None:
    if not (job.folder / SUMMARY_FILE).exists():
        return None
    try:
        return read_summary(job.folder)
    except UsageError as error:
        if job.overwrite:
            return None
        raise SlideError(f"{error}; use --overwrite to replace it") from error


def _is_repair(job: SlideJob, source: SourceFile, earlier: Summary) -> bool:
    """A damaged file copied again has other bytes, but as many, and all its layers are redone."""
    asked = {method.name: method.identity for method in (job.tissue, *job.methods)}
    return (
        is_damaged(dict(earlier))
        and (earlier.source.bytes, earlier.source.frame) == (source.bytes, source.frame)
        and all(asked.get(name) == run.settings for name, run in earlier.provenance.methods.items())
    )


def _refusal(job: SlideJob, source: SourceFile, earlier: Summary, method: Method) -> str:
    before, now = earlier.provenance.methods[method.name].settings, method.identity
    changed = [key for key, value in now.items() if before.get(key) != value]
    difference = _other_source(source, earlier)
    # A scout that was not there before is a new setting, not a new model.
    if not difference and {"model_hash", "scout_hash"} & {*changed} & before.keys():
        return (
            f"the model '{method.name}' has changed since {job.folder} was made; "
            "add --overwrite to recompute its layers and figures, or keep them with another --out"
        )
    settings = ", ".join(key.removesuffix("_hash") for key in changed)
    return (
        f"{job.folder} holds a '{method.name}' layer made "
        f"{difference or f'with other settings ({settings})'}; "
        "use --overwrite to replace it, or another --out"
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
