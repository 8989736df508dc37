"""`wsiseg info`."""

import sys
from typing import Annotated

import typer

from wsiseg.errors import SlideError


def info(slides: Annotated[list[str], typer.Argument(help="Slides, images or URLs.")]) -> None:
    """Show each slide's format, size, levels and pixel size, and where that figure came from."""
    from wsiseg.slides import opening

    failed = False
    for path in slides:
        try:
            found = opening.info(path)
        except SlideError as error:
            print(f"wsiseg: {error}", file=sys.stderr)
            failed = True
            continue
        header = found.header
        pixel_size = f"unknown: {found.problem}; give the true µm/px with --mpp"
        if header.mpp and not found.problem:
            sizes = " x ".join(dict.fromkeys(f"{mpp:.5g}" for mpp in header.mpp))
            pixel_size = f"{sizes} µm/px, from the {header.mpp_source}"
        levels = [f"{level.width} x {level.height}" for level in header.levels]
        print(found.path)
        print(f"  format      {header.format}, {header.imaging}")
        print(f"  size        {levels[0]} px")
        print(f"  levels      {len(levels)}: {', '.join(levels)}")
        print(f"  pixel size  {pixel_size}")
        if header.orientation != 1:
            print(
                f"  orientation {header.orientation}; sizes are as stored, and results are upright"
            )
        if bounds := header.bounds:
            print(
                f"  scanned     {bounds.width} x {bounds.height} px from ({bounds.x}, {bounds.y})"
            )
    raise typer.Exit(failed)
