"""`wsiseg train`."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from wsiseg.cli.progress import showing_log
from wsiseg.errors import UsageError


def train(
    config: Annotated[Path, Argument(help="A YAML file, as in configs/.")],
    out: Annotated[Path, Option(help="The model folder. The same command resumes into it.")],
) -> None:
    """Train a hybrid ensemble, export it to ONNX and quantise it."""
    try:
        from wsiseg.training.train import train as run_training
    except ModuleNotFoundError as error:
        raise UsageError(
            f"training needs wsiseg's `train` extra, and {error.name} is missing"
        ) from error
    with showing_log(logging.INFO):
        model = run_training(config, out)
    scores = ", ".join(f"{name} {score:.3f}" for name, score in model.card.held_out_scores.items())
    print(f"Wrote {out}. On the held-out patients: {scores}")
