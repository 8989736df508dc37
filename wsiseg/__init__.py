"""Whole-slide pathology segmentation. For research, not for diagnosis.

`segment` runs models and methods on slides, and `open_result` reads what it stored.
`from_function`, `from_torch` and `Method` bring your own. Each name loads on first use.
"""

from importlib import import_module
from typing import Any

import lazy_loader

from wsiseg.offline import stay_offline

stay_offline()

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("wsiseg")
    return _load(name)
