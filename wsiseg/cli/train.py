"""`wsiseg train`."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from wsiseg.cli.progress import showing_progress
from wsiseg.errors import needing_extra


def train(
    config: Annotated[Path, Argument(help="A YAML file, as in configs/.")],
    out: Annotated[Path, Option(help="The model folder. The same command resumes into it.")],
) -> None:
    """Train a hybrid ensemble, export it to ONNX and quantise it."""
    with needing_extra("train"):
        from wsiseg.training.train import train as run_training
    with showing_progress(logging.INFO) as show:
        model = run_training(config, out, show)
    scores = ", ".join(f"{name} {score:.3f}" for name, score in model.card.held_out_scores.items())
    print(f"Wrote {out}. On the held-out patients: {scores}")
