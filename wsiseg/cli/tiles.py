"""`wsiseg tiles`."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from wsiseg.errors import UsageError
from wsiseg.progress import showing_progress


def tiles(
    inputs: Annotated[list[str], Argument(help="Slides, folders, lists, URLs or results.")],
    tile_mpp: Annotated[float, Option(help="The tiles' µm/px.")],
    size: Annotated[int, Option(help="Their side in pixels.")],
    out: Annotated[Path, Option(help="A folder, which gets a folder for each slide.")],
    stride: Annotated[
        int | None, Option(help="The step between them. By default their side.")
    ] = None,
    mpp: Annotated[float | None, Option(help="The slide's own µm/px, as for `segment`.")] = None,
    format: Annotated[Literal["png", "jpeg"], Option(help="Masks are always PNG.")] = "png",
    within: Annotated[str | None, Option(help="For results: only tiles of this class.")] = None,
    min_share: Annotated[
        float, Option(help="Of a tile that the tissue or class must cover.")
    ] = 0.1,
    layer: Annotated[str | None, Option(help="For results: write masks of this layer.")] = None,
    annotations: Annotated[
        Path | None, Option(help="Write masks of these outlines: GeoJSON, XML or a folder of them.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace earlier tiles.")] = False,
) -> None:
    """Write the tiles that hold tissue as picture files."""
    from wsiseg.batch.tile_files import TileFiles
    from wsiseg.pipeline.tiles import tiles as tiles_of

    if layer and annotations:
        raise UsageError("masks come from --layer or from --annotations, not from both")
    chosen = partial(
        tiles_of,
        mpp=tile_mpp,
        size=size,
        stride=stride,
        within=within,
        mask=layer,
        min_share=min_share,
    )
    failed = False
    with showing_progress() as show:
        for name, count in TileFiles(out, chosen, format, annotations, overwrite).write(
            inputs, mpp, show
        ):
            if isinstance(count, int):
                print(f"{name}: {count:,} tiles in {out / name}")
            else:
                print(f"wsiseg: {name}: {count}", file=sys.stderr)
                failed = True
    raise typer.Exit(failed)
