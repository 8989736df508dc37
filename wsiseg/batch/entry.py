"""`segment`. Imports are much of a small run, so the workers' imports begin before its own."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from wsiseg.cluster.local_workers import LocalWorkers
from wsiseg.progress import OnProgress, shown_if_watched

if TYPE_CHECKING:
    from wsiseg.batch.outcome import Outcome
    from wsiseg.geometry import Array
    from wsiseg.methods.base import Method
    from wsiseg.models.folder import Model
    from wsiseg.slides.slide import Slide

type Input = str | Path | Slide | Array
type Runnable = str | Path | Method | type[Method] | Model
PRELOADED = ("wsiseg.pipeline.steps", "wsiseg.models.cpu")


def segment(
    inputs: Input | Sequence[Input],
    out: str | Path,
    *,
    model: Runnable | Sequence[Runnable] | None = None,
    method: Runnable | Sequence[Runnable] | None = None,
    mpp: float | None = None,
    regions: str | Path | None = None,
    workers: int | None = None,
    precision: Literal["fp32", "bf16", "int8"] | None = None,
    device: Literal["auto", "cpu", "cuda"] | None = None,
    overwrite: bool | None = None,
    dry_run: bool | None = None,
    config: str | Path | None = None,
    on_progress: OnProgress | None = None,
    **settings: bool | float | str | Path | Sequence[str] | Mapping[str, Any] | None,
) -> Outcome:
    """Segment slides into layers, figures and reports, resuming any earlier run.

    A slide that fails gets a row that says why. A wrong call raises UsageError, and a full disk
    RunStopped.

    Parameters
    ----------
    inputs
        Slides, folders, lists or URLs; open slides; or (y, x, 3) uint8 arrays, which need `mpp`.
    out
        The output folder.
    model
        A bundled model's name, a model folder, or what `load_model` or `from_torch` returned.
    method
        An installed method's name, a Python file that defines one, or a `Method`.
    mpp
        The slide's own µm/px. With several slides, it only fills in sizes that are missing.
    regions
        Outlines of the tissue or a tumour bed, a mask, or a folder of them.
    workers
        Local processes, by default one a core. With 0 it all runs in this process.
    precision
        By default the fastest that passed its check.
    device
        By default a GPU, if there is one that the models can use.
    overwrite
        Replace layers that were made from another slide, code or settings.
    dry_run
        Check everything, estimate the time, and write nothing.
    config
        A settings file. The other arguments win over it.
    on_progress
        Is given the phase and its share that is done. By default a terminal or notebook shows it.
    **settings
        Any other key of a settings file, such as `tta=True` or `nuclei={"refiner": "bundled"}`.

    Returns
    -------
    Outcome
        With the `results`, and the rows as a `table`.

    Examples
    --------
    >>> outcome = segment("slides", "results", model="colon")  # doctest: +SKIP
    >>> outcome.table[["slide", "status", "tumour_mm2"]]  # doctest: +SKIP
    """
    options = {
        **{"model": model, "method": method, "mpp": mpp, "regions": regions, "workers": workers},
        **{"precision": precision, "device": device, "overwrite": overwrite, "dry_run": dry_run},
        **settings,
    }
    with ExitStack() as stack:
        local = None
        if workers != 0 and not settings.get("scheduler"):
            local = stack.enter_context(closing(LocalWorkers(PRELOADED)))
        from wsiseg.batch.run import run_batch
        from wsiseg.batch.settings import load_settings

        checked = load_settings(Path(config) if config else None, options)
        on_progress = on_progress or stack.enter_context(shown_if_watched())
        return run_batch(inputs, Path(out).resolve(), checked, local, on_progress)
