"""The `wsiseg` command. Commands import their work when called, so `--help` stays quick."""

import gc
import signal
import sys

import typer

from wsiseg.cli import (
    demo,
    evaluate,
    export,
    info,
    method,
    model,
    report,
    segment,
    tiles,
    train,
    view,
)
from wsiseg.errors import RunStopped, UsageError, WsisegError, one_line

app = typer.Typer(
    help="Segment whole-slide pathology images. For research, not for diagnosis.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    demo.demo,
    info.info,
    segment.segment,
    report.report,
    export.export,
    tiles.tiles,
    view.view,
    train.train,
    evaluate.evaluate,
):
    app.command()(command)
app.add_typer(model.app, name="model")
app.add_typer(method.app, name="method")


def main() -> None:
    # A job queue or a shutdown asks with SIGTERM, and gets the same clean stop as Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    gc.set_threshold(20_000)  # Imports make many objects and no garbage.
    try:
        app()
    except (WsisegError, OSError) as error:
        resumable = (
            "; the same command carries on from here" if isinstance(error, RunStopped) else ""
        )
        print(f"wsiseg: {one_line(error)}{resumable}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)
    finally:
        gc.freeze()  # Python would otherwise search every module for garbage before it exits.
