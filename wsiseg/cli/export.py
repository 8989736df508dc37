"""`wsiseg export`."""

import logging
from pathlib import Path
from typing import Annotated, Literal

import typer

from wsiseg.progress import showing_log


def export(
    path: Annotated[
        Path, typer.Argument(metavar="DIR[/SLIDE]", help="An output folder, or one slide's folder.")
    ],
    format: Annotated[
        str, typer.Option(help="geojson, tumour, ome-tiff, ome-zarr, xml, h5 or paip.")
    ],
    out: Annotated[Path, typer.Option(help="The file to write. For several slides, a folder.")],
    layer: Annotated[
        list[str] | None, typer.Option(help="A layer to export in place of the usual. Repeatable.")
    ] = None,
    ome_zarr_version: Annotated[str, typer.Option(help="0.4 or 0.5.")] = "0.4",
    h5_layout: Annotated[
        Literal["clam", "stamp"], typer.Option(help="clam is TRIDENT's too.")
    ] = "clam",
    within: Annotated[str | None, typer.Option(help="For h5: only tiles of this class.")] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace an export that exists already.")
    ] = False,
) -> None:
    """Write results as files for QuPath, napari and other programs."""
    from wsiseg.exports.export import export as write

    with showing_log(logging.WARNING):
        written = write(
            path,
            format,
            out,
            layers=layer,
            ome_zarr_version=ome_zarr_version,
            h5_layout=h5_layout,
            within=within,
            overwrite=overwrite,
        )
    for each in written:
        typer.echo(typer.format_filename(each))
