"""Identifies a user's function, class or module by its code, and by all the values that it uses.

A pickle alone would not do: it names importable code without holding it, and differs from one
process to the next. Installed libraries count by their name and version.
"""

import dis
import hashlib
import os
import pickle
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from importlib import metadata
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any
from uuid import uuid4

import numpy as np

# Begins the hash of what cannot be pickled. No two such hashes are the same.
UNKNOWN = "unknown-"
LONGEST_PATH = 4096
LIBRARIES = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    *site.getsitepackages(),
    site.getusersitepackages(),
)
# What Python and pydantic keep in a class for themselves.
BOOKKEEPING = {
    *("__module__", "__doc__", "__dict__", "__weakref__", "__firstlineno__", "__slotnames__"),
    *("__static_attributes__", "__annotate_func__", "__annotations_cache__", "__annotations__"),
    *("_abc_impl", "__dataclass_fields__", "__dataclass_params__", "__classdictcell__", "Settings"),
}


def code_hash(*things: object) -> str:
    try:
        (hasher := _Hasher(reads_values=True)).add(things)
    except Exception:  # Each object fails to pickle in a way of its own.
        return UNKNOWN + uuid4().hex
    return hasher.digest.hexdigest()


def own_modules(*things: object) -> list[ModuleType]:
    """The user's modules whose code these use. A worker may lack them, or see them changed."""
    with suppress(Exception):
        (hasher := _Hasher(reads_values=False)).add(things)
    return list(hasher.modules.values())


class _Hasher:
    def __init__(self, reads_values: bool) -> None:
        self.digest, self._reads_values = hashlib.sha256(), reads_values
        self.modules: dict[str, ModuleType] = {}
        self._seen: dict[int, tuple[int, object]] = {}

    def add(self, things: object) -> None:
        pickler = pickle.Pickler(self, protocol=5)
        # Without its memo, a pickle does not depend on which equal values are one object.
        pickler.fast = self._reads_values
        pickler.persistent_id = self.stand_in  # type: ignore[method-assign]
        pickler.dump(things)

    def write(self, data: Any) -> None:
        self.digest.update(data)

    def stand_in(self, thing: Any) -> Any:
        """What is hashed in a thing's place, or None for its own pickle."""
        if isinstance(thing, str | Path):
            return self._content(thing) if self._reads_values else None
        if isinstance(thing, set | frozenset):
            return sorted(thing, key=repr)
        if isinstance(thing, CodeType):
            return [thing.co_code, thing.co_consts, thing.co_names, thing.co_exceptiontable]
        if isinstance(thing, staticmethod | classmethod):
            return [thing.__func__]
        if isinstance(thing, property):
            return [thing.fget]
        if isinstance(thing, cached_property):
            return [thing.func]
        if (torch := sys.modules.get("torch")) and isinstance(thing, torch.Tensor):
            return [self._reads_values and np.asarray(thing.detach().cpu().double())]
        if isinstance(thing, FunctionType | type | ModuleType):
            return self._code(thing)
        # As numba and `functools.cache` wrap a function.
        wrapped = getattr(thing, "__dict__", {}).get("__wrapped__")
        return [wrapped] if isinstance(wrapped, FunctionType) else None

    def _content(self, name: str | Path) -> list[bytes] | None:
        """Text that names a file, such as one of weights, stands for what is in it."""
        if len(str(name)) > LONGEST_PATH or not os.path.isfile(name):  # noqa: PTH113
            return None
        if isinstance(name, str) and not Path(name).suffix:
            return None
        with Path(name).open("rb") as file:
            return [hashlib.file_digest(file, "sha256").digest()]

    def _code(self, thing: Any) -> list[Any]:
        is_module = isinstance(thing, ModuleType)
        name = thing.__name__ if is_module else thing.__module__
        module = sys.modules.get(name)
        own_name = getattr(thing, "__qualname__", "")
        if _is_library(module) and "<locals>" not in own_name:
            version = self._reads_values and _version(name.partition(".")[0])
            return [f"{name}:{own_name} {version}".encode()]
        if id(thing) in self._seen:
            return [self._seen[id(thing)][0]]
        self._seen[id(thing)] = len(self._seen), thing
        if module and not _is_library(module):
            self.modules[name] = module
        if isinstance(thing, FunctionType):
            cells = [cell.cell_contents for cell in thing.__closure__ or ()]
            used = {name: thing.__globals__.get(name) for name in _globals_of(thing.__code__)}
            return [thing.__code__, thing.__defaults__, thing.__kwdefaults__, cells, used]
        if is_module:
            return [{name: it for name, it in vars(thing).items() if not name.startswith("__")}]
        if hasattr(thing, "model_json_schema"):
            return [{name: it for name, it in vars(thing).items() if isinstance(it, FunctionType)}]
        members = {name: it for name, it in vars(thing).items() if name not in BOOKKEEPING}
        return [thing.__bases__, members]


def _globals_of(code: CodeType) -> Iterator[str]:
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield instruction.argval
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _globals_of(constant)


@cache
def _version(package: str) -> list[str]:
    """wsiseg's own changes show in the revisions of its methods."""
    if package == "wsiseg" or package in sys.stdlib_module_names:
        return []
    if stated := vars(sys.modules[package]).get("__version__"):
        return [str(stated)]
    return sorted(map(metadata.version, metadata.packages_distributions().get(package, [])))


def _is_library(module: ModuleType | None) -> bool:
    if module is None or module.__name__ == "__main__":
        return False
    file = vars(module).get("__file__")
    is_wsiseg = module.__name__.partition(".")[0] == "wsiseg"
    return is_wsiseg or file is None or file.startswith(LIBRARIES)
