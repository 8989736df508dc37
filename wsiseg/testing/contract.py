"""Runs a method in ways that must not change its answer, and compares what is stored."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from wsiseg.batch.entry import Runnable, segment
from wsiseg.batch.selection import choose_methods
from wsiseg.batch.settings import load_settings
from wsiseg.progress import OnProgress
from wsiseg.results.result import TISSUE_LAYER, Result
from wsiseg.testing.slides import trial_film, trial_slide

SMALL_BLOCK_PX, LARGE_BLOCK_PX = 256, 4096


def check_method(
    method: Runnable, slide: str | Path | None = None, *, mpp: float | None = None, workers: int = 2
) -> None:
    """Check that a method keeps the engine's contract.

    Its layers, tables and figures must be the same with any block size, on workers, and after an
    interruption. Its layers must reach the slide's edges, and bare glass must give it nothing.

    Parameters
    ----------
    method
        Whatever `segment` takes as a `method`, or a loaded model.
    slide
        A small slide on which it finds something. By default a synthetic one.
    mpp
        That slide's pixel size, if it states none.
    workers
        For the run on workers. With 0 that run is in this process too.

    Raises
    ------
    AssertionError
        Which says what differs, and where.

    Examples
    --------
    >>> import wsiseg
    >>> dark = wsiseg.from_function(lambda rgb: rgb[..., 0] < 150, name="dark", mpp=2)
    >>> check_method(dark, workers=0)
    """
    [built] = choose_methods(load_settings(None, {"method": method, "device": "cpu"})) or [None]
    is_for_films = bool(built and built.accepts == "X-ray")
    working_mpp = (built and built.mpp) or 0.5
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if slide is None:
            slide, mpp = trial_film(folder) if is_for_films else trial_slide(folder, working_mpp)
        runs = _Runs(method, Path(slide), mpp, folder)
        whole = runs.result("in large blocks", LARGE_BLOCK_PX)
        _check_extent(whole, built.name if built else TISSUE_LAYER)
        _compare(whole, runs.interrupted("in small blocks, interrupted and resumed"))
        _compare(whole, runs.result("in small blocks on workers", 3 * SMALL_BLOCK_PX // 2, workers))
        if not is_for_films:
            glass, mpp = trial_slide(folder, working_mpp, has_tissue=False)
            _check_empty(_Runs(method, glass, mpp, folder).result("on glass", LARGE_BLOCK_PX))


class _Interruption(BaseException):
    """As Ctrl-C."""


@dataclass(frozen=True)
class _Runs:
    method: Runnable
    slide: Path
    mpp: float | None
    folder: Path

    def result(
        self,
        how: str,
        block_px: int,
        workers: int = 0,
        on_progress: OnProgress = lambda phase, share: None,
    ) -> Result:
        outcome = segment(
            self.slide,
            self.folder / how,
            method=self.method,
            mpp=self.mpp,
            device="cpu",
            workers=workers,
            block_px=block_px,
            on_progress=on_progress,
        )
        _require(outcome.ok, f"{how}, it failed: {outcome.rows[0]['reason']}")
        [result] = outcome.results.values()
        return result

    def interrupted(self, how: str) -> Result:
        def interrupt(phase: str, share: float) -> None:
            if phase == "segmenting" and share > 0.4:
                raise _Interruption

        with suppress(_Interruption):
            self.result(how, SMALL_BLOCK_PX, on_progress=interrupt)
        return self.result(how, SMALL_BLOCK_PX)


def _require(condition: object, message: str) -> None:
    if not condition:
        raise AssertionError(message)


def _check_extent(result: Result, method: str) -> None:
    own = [
        result.pyramid(name) for name, it in result.summary.layers.items() if it.method == method
    ]
    for pyramid in own:
        covers = pyramid.array().shape[-2:] == pyramid.grid.region.shape
        _require(covers, f"{pyramid.path.name} does not end where the slide does")
    _require(
        any(pyramid.holds_anything(pyramid.grid.region) for pyramid in own),
        "it finds nothing on this slide, so nothing can be compared; give it a `slide`",
    )


def _compare(one: Result, other: Result) -> None:
    how = other.folder.parent.name
    for name in one.summary.layers:
        for level, grid in enumerate(one.pyramid(name).grids):
            first, second = (each.pyramid(name).read(grid.region, level) for each in (one, other))
            places = np.argwhere(first != second)[:, -2:]
            if len(places):
                y_um, x_um = places[0] * grid.mpp
                raise AssertionError(
                    f"{how}, '{name}' differs in {len(places):,} pixels, first at x {x_um:g} µm, "
                    f"y {y_um:g} µm. It may need a wider `margin_um`, or to take what it learns "
                    "from the picture, such as a threshold, in `learn`"
                )
    for name in (*one.object_layers, *one.tile_layers):
        for column, values in one.tables[name].items():
            first, second = values.tolist(), other.tables[name][column].tolist()
            _require(_are_close(first, second), f"{how}, the {column} of '{name}' differs")
    for name, figure in one.summary.figures.items():
        _require(figure == other.summary.figures[name], f"{how}, {name} differs")


def _are_close(first: list[Any], second: list[Any]) -> bool:
    """An object's sums are added up block by block, so their last digits may differ."""
    if len(first) != len(second):
        return False
    return all(
        np.array_equal(a, b) or (isinstance(a, float) and np.isclose(a, b, 1e-4, 1e-4, True))
        for a, b in zip(first, second, strict=True)
    )


def _check_empty(result: Result) -> None:
    for name in result.summary.layers:
        pyramid = result.pyramid(name)
        _require(not pyramid.holds_anything(pyramid.grid.region), f"'{name}' has labels on glass")
    for name, figure in result.summary.figures.items():
        _require(not figure.value, f"on glass, {name} is {figure.value}")
