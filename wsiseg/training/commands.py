"""`train` and `quantize_model`. They load torch and its kin only when they are called."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wsiseg.errors import UsageError, needing_extra
from wsiseg.progress import OnProgress
from wsiseg.records import read_yaml, suggestion

if TYPE_CHECKING:
    from wsiseg.models.folder import Model

METHODS = ["cells", "glands", "nuclei", "tissue"]


def train(
    config: str | Path,
    out: str | Path,
    on_progress: OnProgress = lambda phase, share: None,
) -> Any:
    """Train what a file's `method` names, or without one a hybrid ensemble.

    Parameters
    ----------
    config
        A training file.
    out
        The model's folder. The same call resumes into it.
    on_progress
        Is given the phase, and its share that is done.

    Returns
    -------
    object
        The model, classifier, refiner or detector that it wrote.

    Examples
    --------
    >>> train("configs/demo.yaml", "models/demo")  # doctest: +SKIP
    """
    with needing_extra("train"):
        from wsiseg.training.cells.train import train_cells
        from wsiseg.training.ensemble import train_ensemble
        from wsiseg.training.glands import train_glands
        from wsiseg.training.nuclei import train_refiner
        from wsiseg.training.tissue.train import train_detector

    method = read_yaml(Path(config)).get("method")
    if method is None:
        return train_ensemble(config, out, on_progress)
    if method not in METHODS:
        raise UsageError(f"{config}: '{method}' is not trained; {suggestion(str(method), METHODS)}")
    if method in ("cells", "tissue"):
        return (train_cells if method == "cells" else train_detector)(config, out, on_progress)
    return (train_glands if method == "glands" else train_refiner)(config, out)


def quantize_model(
    model: str | Path, calibrate: str | Path | Sequence[str | Path], mpp: float | None = None
) -> Model:
    """Add an int8 graph to a model folder. It becomes the default if it agrees with fp32.

    Parameters
    ----------
    model
        The folder.
    calibrate
        Slides, images, folders or lists of its tissue.
    mpp
        For files that state no pixel size.

    Returns
    -------
    Model
        Its card's `int8_check` says whether the graph passed. If not, and if the processor has
        bfloat16, `bf16_check` says whether that did.

    Examples
    --------
    >>> quantize_model("models/mine", "slides").card.int8_check.passed  # doctest: +SKIP
    """
    with needing_extra("train"):
        from wsiseg.training.quantize import add_int8

    return add_int8(model, calibrate, mpp)
