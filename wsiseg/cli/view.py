"""`wsiseg view`."""

from pathlib import Path
from typing import Annotated

import typer


def view(
    path: Annotated[
        Path, typer.Argument(metavar="DIR", help="An output folder, or one slide's folder.")
    ],
    port: Annotated[int, typer.Option(help="The port to listen on. 0 takes a free one.")] = 0,
) -> None:
    """Zoom through slides and their layers in a browser."""
    from wsiseg.viewer.server import view as serve

    with serve(path, port) as viewer:
        typer.echo(viewer.url)
        typer.echo("Open that address in a browser. Ctrl-C stops the viewer.", err=True)
        viewer.wait()
