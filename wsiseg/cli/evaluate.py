"""`wsiseg evaluate`."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from wsiseg.cli.model import names
from wsiseg.progress import showing_progress


def evaluate(
    benchmark: Annotated[
        str, Argument(help="paip, crag, glas, cwru, monuseg, ebhi, kather, mias, folder or slides.")
    ],
    data: Annotated[
        Path, Argument(help="The data set as it is distributed, or a list of labelled slides.")
    ],
    out: Annotated[Path, Option(help="The folder for the scores.")],
    model: Annotated[str | None, Option(help="A bundled model or a model folder.")] = None,
    method: Annotated[str | None, Option(help="A method that needs no model.")] = None,
    predictions: Annotated[
        Path | None, Option(help="A folder of ready masks, named after the images.")
    ] = None,
    mpp: Annotated[float | None, Option(help="The µm/px of files that state none.")] = None,
    classes: Annotated[
        str, Option(help="For a folder: names by mask value, background first. a,b,...")
    ] = "",
    config: Annotated[
        Path | None,
        Option(
            help="For a folder: a training file that says what its labels mean. "
            "For mias: a settings file."
        ),
    ] = None,
    include_trained: Annotated[
        bool, Option("--include-trained", help="Also score images that the model has seen.")
    ] = False,
    precision: Annotated[str | None, Option(help="fp32, bf16 or int8.")] = None,
    device: Annotated[str | None, Option(help="auto, cpu or cuda.")] = None,
    tta: Annotated[bool, Option("--tta", help="Average over flips and turns.")] = False,
    fast: Annotated[bool, Option("--fast", help="As for `segment`.")] = False,
    workers: Annotated[int | None, Option(help="Local worker processes.")] = None,
) -> None:
    """Score a model, a method or ready predictions under a benchmark's rules."""
    from wsiseg.evaluation.evaluate import evaluate as score

    with showing_progress(logging.INFO, of=("datasets", "evaluation")) as show:
        metrics = score(
            benchmark,
            data,
            out,
            model=model,
            method=method,
            predictions=predictions,
            mpp=mpp,
            classes=names(classes),
            config=config,
            include_trained=include_trained,
            on_progress=show,
            precision=precision,
            device=device,
            tta=tta,
            fast=fast,
            workers=workers,
        )
    print(f"{metrics['scored']} on {metrics['images']} images ({metrics['split']})")
    for name, value in metrics.items():
        if isinstance(value, float):
            interval = metrics["intervals"].get(name)
            count = metrics.get("counts", {}).get(name)
            print(
                f"  {name:34}{value:9.4f}",
                *["({} / {})".format(*count)] if count else [],
                "(95%: {:.3f} to {:.3f})".format(*interval) if interval else "",
            )
    print(f"Pictures: {out / 'index.html'}")
