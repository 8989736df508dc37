"""`wsiseg train`."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from wsiseg.progress import showing_progress


def train(
    config: Annotated[Path, Argument(help="A YAML file, as in configs/.")],
    out: Annotated[Path, Option(help="The model folder. The same command resumes into it.")],
) -> None:
    """Train a hybrid ensemble, a tissue detector, a gland classifier or a nuclei refiner."""
    from wsiseg.training.commands import train as run_training

    with showing_progress(logging.INFO) as show:
        card = getattr(run_training(config, out, show), "card", None)
    print(f"Wrote {out}")
    for name, score in card.held_out_scores.items() if card else ():
        print(f"  held-out {name} {score:.3f}")
