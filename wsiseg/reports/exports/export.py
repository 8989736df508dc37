"""Stored results as files that other programs read."""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from wsiseg.errors import DamagedResult, SlideError, UsageError
from wsiseg.reports.exports.choice import choose_layers, untrusted_model
from wsiseg.reports.exports.destination import check_targets, target_of, written_whole
from wsiseg.reports.exports.geojson import write_geojson
from wsiseg.reports.exports.ome_tiff import write_ome_tiff
from wsiseg.reports.exports.ome_zarr import VERSIONS, write_ome_zarr
from wsiseg.reports.exports.paip import export_paip
from wsiseg.reports.exports.xml import write_xml
from wsiseg.results.result import Result, open_results

Writer = Callable[[Result, Sequence[str], Path], None]
log = logging.getLogger(__name__)


def export(
    path: str | Path,
    format: str,
    out: str | Path,
    *,
    layers: Sequence[str] | None = None,
    ome_zarr_version: str = "0.4",
    overwrite: bool = False,
) -> list[Path]:
    """Export a slide's folder, or every slide in an output folder, and return what was written.

    For one slide `out` is the file or store, or an existing folder to put it in. For several it is
    a folder, and a slide that failed or is out of domain is passed over with a logged warning.
    """
    layers = [layers] if isinstance(layers, str) else layers
    if format == "paip":
        return export_paip(open_results(path), layers, Path(out), overwrite)
    suffix, write = _format(format, ome_zarr_version)
    results = open_results(path)
    jobs = _exportable(results, format, layers)
    try:
        targets = [target_of(result, Path(out), suffix, len(results) > 1) for result, _ in jobs]
        check_targets(targets, results, overwrite)
        problems = []
        for (result, names), target in zip(jobs, targets, strict=True):
            try:
                result.require_whole()
                with written_whole(target) as scratch:
                    write(result, names, scratch)
            except (SlideError, DamagedResult) as error:
                problems.append(f"{result.summary.slide}: {error}")
    except OSError as error:
        raise UsageError(f"cannot export to {out}: {error.strerror or error}") from error
    if problems:
        count = f"{len(problems)} of {len(jobs)} slides were not exported: " * (len(jobs) > 1)
        raise SlideError(count + "; ".join(problems))
    return targets


def _format(name: str, ome_zarr_version: str) -> tuple[str, Writer]:
    formats: dict[str, tuple[str, Writer]] = {
        "geojson": (".geojson", write_geojson),
        "ome-tiff": (".ome.tiff", write_ome_tiff),
        "ome-zarr": (".ome.zarr", partial(write_ome_zarr, version=ome_zarr_version)),
        "xml": (".xml", write_xml),
    }
    if name not in formats:
        raise UsageError(f"unknown format '{name}'; choose from {', '.join(formats)}, paip")
    if ome_zarr_version not in VERSIONS:
        raise UsageError(
            f"unknown OME-Zarr version {ome_zarr_version!r}; choose from {', '.join(VERSIONS)}"
        )
    return formats[name]


def _exportable(
    results: list[Result], format: str, asked: Sequence[str] | None
) -> list[tuple[Result, list[str]]]:
    jobs = []
    for result in results:
        names = [] if result.summary.status == "failed" else choose_layers(result, format, asked)
        if not (refusal := _refusal(result, names)):
            jobs.append((result, names))
        elif len(results) == 1:
            raise UsageError(refusal)
        else:
            log.warning(f"passed over: {refusal}")
    if not jobs:
        raise UsageError(f"none of the {len(results)} slides can be exported")
    return jobs


def _refusal(result: Result, layers: list[str]) -> str | None:
    summary = result.summary
    if summary.status == "failed":
        return f"{summary.slide} failed, so there is nothing to export ({summary.reason})"
    if not layers:
        return f"{summary.slide} has no objects, and XML holds only those; see --method regions"
    for name in layers:
        if model := untrusted_model(summary, name):
            return (
                f"{summary.slide} is out of domain for '{model}', so its classes are not exported; "
                "choose other layers with --layer, or first run `wsiseg report --trust-model`"
            )
    return None
