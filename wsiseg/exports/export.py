"""Stored results as files that other programs read."""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import get_args

from wsiseg.errors import SlideError, UsageError
from wsiseg.exports.destination import check_targets, target_of, written_whole
from wsiseg.exports.geojson import write_geojson
from wsiseg.exports.h5 import Layout, slide_id, write_h5
from wsiseg.exports.ome_tiff import write_ome_tiff
from wsiseg.exports.ome_zarr import VERSIONS, write_ome_zarr
from wsiseg.exports.paip import export_paip
from wsiseg.exports.selection import choose_layers
from wsiseg.exports.tumour import write_tumour
from wsiseg.exports.xml import write_xml
from wsiseg.results.result import Result, open_results
from wsiseg.results.summary import FORMAT_VERSION

Writer = Callable[[Result, Sequence[str], Path], None]
log = logging.getLogger(__name__)


def export(
    path: str | Path,
    format: str,
    out: str | Path,
    *,
    layers: Sequence[str] | None = None,
    ome_zarr_version: str = "0.4",
    h5_layout: Layout = "clam",
    within: str | None = None,
    overwrite: bool = False,
) -> list[Path]:
    """Write results as files that other programs read.

    Parameters
    ----------
    path
        A slide's folder, or an output folder. Of several slides, one that failed or is out of
        domain is passed over with a logged warning.
    format
        `geojson`, `ome-tiff`, `ome-zarr`, `xml`, `h5` or `paip`.
    out
        For one slide the file, or an existing folder. For several, a folder.
    layers
        In place of the usual ones.
    ome_zarr_version
        `0.4` or `0.5`.
    h5_layout
        `clam`, which is TRIDENT's too, or `stamp`.
    within
        For h5: only the tiles of this class, such as `tumour`.
    overwrite
        Replace an export that exists already.

    Returns
    -------
    list
        What was written.

    Examples
    --------
    >>> export("results", "geojson", "outlines")  # doctest: +SKIP
    """
    if within and format != "h5":
        raise UsageError("--within is for h5")
    if h5_layout not in get_args(Layout):
        raise UsageError(f"unknown h5 layout '{h5_layout}'; choose from clam, stamp")
    layers = [layers] if isinstance(layers, str) else layers
    if format == "paip":
        return export_paip(open_results(path), layers, Path(out), overwrite)
    suffix, write = _format(
        format, ome_zarr_version, partial(write_h5, layout=h5_layout, within=within)
    )
    results = open_results(path)
    jobs = _exportable(results, format, layers)
    try:
        stems = [slide_id(it) if format == "h5" else it.folder.name for it, _ in jobs]
        if len(set(stems)) < len(stems):
            raise UsageError("two slides differ only in their extensions; export them one by one")
        # The tools that read h5 look for a slide's name in a folder, also if there is only one.
        is_of_bags = format == "h5" and Path(out).suffix.lower() not in (".h5", ".hdf5")
        is_folder = len(results) > 1 or is_of_bags
        targets = [target_of(stem + suffix, Path(out), is_folder) for stem in stems]
        check_targets(targets, results, overwrite)
        problems = []
        for (result, names), target in zip(jobs, targets, strict=True):
            try:
                result.require_whole()
                with written_whole(target) as scratch:
                    write(result, names, scratch)
            except (SlideError, UsageError) as error:
                problems.append(f"{result.summary.slide}: {error}")
    except OSError as error:
        raise UsageError(f"cannot export to {out}: {error.strerror or error}") from error
    if problems:
        count = f"{len(problems)} of {len(jobs)} slides were not exported: "
        raise SlideError((count if len(jobs) > 1 else "") + "; ".join(problems))
    return targets


def _format(name: str, ome_zarr_version: str, h5: Writer) -> tuple[str, Writer]:
    formats: dict[str, tuple[str, Writer]] = {
        "geojson": (".geojson", write_geojson),
        "ome-tiff": (".ome.tiff", write_ome_tiff),
        "ome-zarr": (".ome.zarr", partial(write_ome_zarr, version=ome_zarr_version)),
        "xml": (".xml", write_xml),
        "tumour": (".tumour.geojson", write_tumour),
        "h5": (".h5", h5),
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
        if not (refusal := _refusal(result, format, names)):
            jobs.append((result, names))
        elif len(results) == 1:
            raise UsageError(refusal)
        else:
            log.warning(f"passed over: {refusal}")
    if not jobs:
        raise UsageError(f"none of the {len(results)} slides can be exported")
    return jobs


def _refusal(result: Result, format: str, layers: list[str]) -> str | None:
    summary = result.summary
    if summary.status == "failed":
        return f"{summary.slide} failed, so there is nothing to export ({summary.reason})"
    if not layers and format == "h5":
        return f"{summary.slide} has no embedding, and h5 holds only those"
    if format == "tumour" and summary.format_version < FORMAT_VERSION:
        return f"{summary.slide} was measured by an earlier wsiseg; first run `wsiseg report`"
    if not layers and format == "tumour":
        return f"{summary.slide} has no model of tumour"
    if not layers:
        return f"{summary.slide} has no objects, and XML holds only those"
    for name in layers:
        if model := summary.untrusted_model(name):
            return (
                f"{summary.slide} is out of domain for '{model}', so its classes are not exported; "
                "choose other layers with --layer, or first run `wsiseg report --trust-model`"
            )
    return None
