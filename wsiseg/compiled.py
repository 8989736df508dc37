"""Compiles the loops that no library runs fast enough."""

from collections.abc import Callable
from typing import Any, cast

import numba

from wsiseg import union_find
from wsiseg.geometry import Array


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """The machine code is kept on disk, wherever there is a folder that can be written."""
    options = {"nogil": True, "error_model": "numpy"}
    try:
        return cast(Function, numba.njit(function, cache=True, **options))
    except RuntimeError:
        return cast(Function, numba.njit(function, **options))


root_of = compiled(union_find.root_of)


@compiled
def unite(parents: Array, one: int, other: int) -> None:
    """Join two sets under their lowest member."""
    one, other = root_of(parents, one), root_of(parents, other)
    parents[max(one, other)] = min(one, other)


@compiled
def number_sets(parents: Array) -> int:
    """Replace each parent by the number of its set, from 0 in order of the lowest members."""
    count = 0
    for member in range(len(parents)):
        if parents[member] == member:
            parents[member] = count
            count += 1
        else:
            parents[member] = parents[parents[member]]
    return count
