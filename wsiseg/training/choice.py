"""`train`: a config's `method` says what is trained. Without one it is the hybrid ensemble."""

from pathlib import Path
from typing import Any

from wsiseg.batch.entry import OnProgress
from wsiseg.errors import UsageError, needing_extra
from wsiseg.records import read_yaml, suggestion

METHODS = ["glands", "nuclei", "tissue"]


def train(
    config: str | Path,
    out: str | Path,
    on_progress: OnProgress = lambda phase, share: None,
) -> Any:
    """Returns the model, classifier, refiner or detector that it wrote into `out`."""
    with needing_extra("train"):
        from wsiseg.training.ensemble import train_ensemble
        from wsiseg.training.glands import train_glands
        from wsiseg.training.nuclei import train_refiner
        from wsiseg.training.tissue.train import train_detector

    method = read_yaml(Path(config)).get("method")
    if method is None:
        return train_ensemble(config, out, on_progress)
    if method not in METHODS:
        raise UsageError(f"{config}: '{method}' is not trained; {suggestion(str(method), METHODS)}")
    if method == "tissue":
        return train_detector(config, out, on_progress)
    return (train_glands if method == "glands" else train_refiner)(config, out)
