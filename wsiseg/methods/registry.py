"""Finds methods by name. The built-in ones register as any other package's do."""

import runpy
from contextlib import suppress
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path

from wsiseg.errors import UsageError, one_line
from wsiseg.methods.base import Foreground, Method
from wsiseg.records import suggestion

ENTRY_POINT_GROUP = "wsiseg.methods"
FILE_MODULE = "wsiseg_method_file"
# A class is yet to be given its settings.
Found = Method | type[Method]


@cache
def _registered() -> dict[str, list[EntryPoint]]:
    points = entry_points(group=ENTRY_POINT_GROUP)
    return {name: list(points.select(name=name)) for name in sorted(points.names)}


def method_names() -> list[str]:
    return [Foreground.name, *_registered()]


def is_method_file(name: object) -> bool:
    return isinstance(name, str | Path) and str(name).endswith(".py")


def find_method(name: str | Path) -> Found:
    """An installed method, or the one that a Python file defines. That file is run."""
    if is_method_file(name):
        return _in_file(Path(name))
    if not (points := _registered().get(str(name))):
        raise UsageError(f"there is no method '{name}'; {suggestion(str(name), method_names())}")
    if len({point.value for point in points}) > 1:
        raise UsageError(f"{points[0].value} and {points[1].value} are both the method '{name}'")
    try:
        found: Found = points[0].load()
    except Exception as error:
        raise UsageError(f"the method '{name}' cannot be loaded ({one_line(error)})") from error
    if not is_method(found) or found.name != name:
        raise UsageError(f"{points[0].value} is not a method that is named '{name}'")
    return found


def installed_methods() -> list[Found]:
    """One that cannot be loaded says so only when it is asked for."""
    methods = []
    for name in _registered():
        with suppress(UsageError):
            methods.append(find_method(name))
    return methods


def is_method(thing: object) -> bool:
    is_class = isinstance(thing, type) and issubclass(thing, Method)
    return (is_class or isinstance(thing, Method)) and hasattr(thing, "name")


def _in_file(path: Path) -> Found:
    if not path.is_file():
        raise UsageError(f"{path}: no such file")
    try:
        names = runpy.run_path(str(path), run_name=FILE_MODULE)
    except Exception as error:
        raise UsageError(f"{path} cannot be run ({one_line(error)})") from error
    methods: list[Found] = [it for it in names.values() if is_method(it)]
    objects: list[Found] = [it for it in methods if isinstance(it, Method)]
    found = objects or [it for it in methods if it.__module__ == FILE_MODULE]
    if len(found) != 1:
        raise UsageError(f"{path} must define one method with a name, not {len(found)}")
    return found[0]


def settings_key(method: Found) -> str:
    return method.settings_key or method.name
