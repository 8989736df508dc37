"""Sends the methods, with their weights, to each worker once. Tasks then only point at them."""

import io
import pickle
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import cloudpickle
from distributed import WorkerPlugin

from wsiseg.errors import UsageError, one_line
from wsiseg.methods.code_hash import own_modules

_unpacking = threading.Lock()


class Shared(WorkerPlugin):
    """Dask also gives it to each worker that joins later."""

    def __init__(self, things: Sequence[object]) -> None:
        self._things: Sequence[object] | None = None
        try:
            self._pickled = _with_their_code(things)
        except Exception as error:  # Each object fails to pickle in a way of its own.
            raise UsageError(
                f"a method cannot be sent to the workers ({one_line(error)}); "
                "run it in this process with workers=0"
            ) from error

    @property
    def things(self) -> Sequence[object]:
        with _unpacking:
            if self._things is None:
                self._things = pickle.loads(self._pickled)
            return self._things


def _with_their_code(things: Sequence[object]) -> bytes:
    with ExitStack() as stack:
        for module in own_modules(things):
            if module.__name__ not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        return bytes(cloudpickle.dumps(things))


def pack(value: object, things: Sequence[object]) -> bytes:
    numbers = {id(thing): number for number, thing in enumerate(things)}
    pickler = cloudpickle.Pickler(stream := io.BytesIO())
    pickler.persistent_id = lambda thing: numbers.get(id(thing))
    pickler.dump(value)
    return stream.getvalue()


def unpack(packed: bytes, things: Sequence[object]) -> Any:
    unpickler = pickle.Unpickler(io.BytesIO(packed))
    unpickler.persistent_load = things.__getitem__  # type: ignore[method-assign]
    return unpickler.load()
