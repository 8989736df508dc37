"""Whole-slide pathology segmentation. Each name loads on first use, which keeps start-up short."""

from importlib import import_module
from typing import Any

from wsiseg.offline import stay_offline

stay_offline()

_HOMES = {
    "Region": "geometry",
    "RunStopped": "errors",
    "SlideError": "errors",
    "UsageError": "errors",
    "WsisegError": "errors",
    "demo": "evaluation.demo",
    "evaluate": "evaluation.evaluate",
    "export": "reports.exports.export",
    "find_calcifications": "methods.calcifications.detection",
    "import_model": "models.importing",
    "info": "slides.opening",
    "load_model": "models.folder",
    "open_result": "results.result",
    "open_slide": "slides.opening",
    "quantize_model": "training.quantize",
    "report": "batch.remeasure",
    "segment": "batch.entry",
    "segment_regions": "methods.regions.segmentation",
    "train": "training.choice",
    "view": "reports.viewer.server",
}
__all__ = [*_HOMES]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("wsiseg")
    if name not in _HOMES:
        raise AttributeError(f"module 'wsiseg' has no attribute '{name}'")
    return getattr(import_module(f"wsiseg.{_HOMES[name]}"), name)
